package state

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/grantd/grantd/internal/secret"
)

// Each sample is the dump of a journal that a release of its format wrote, on all three kinds of store.
func TestAJournalOfEachFormatOpensWhole(t *testing.T) {
	for version := 1; version <= format; version++ {
		dump, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.sql", version))
		must(t, err)
		dir, ctx := t.TempDir(), t.Context()
		db, err := sql.Open("sqlite", filepath.Join(dir, journalFile))
		must(t, err)
		_, err = db.ExecContext(ctx, string(dump))
		must(t, err)
		stored := map[string][]json.RawMessage{}
		for _, table := range []string{"source", "files", "records", "statuses", "stores", "events", "requests"} {
			stored[table], err = collect(ctx, db, func(rows *sql.Rows) (body json.RawMessage, err error) {
				err = rows.Scan((*[]byte)(&body))
				return body, err
			}, "SELECT body FROM "+table)
			must(t, err)
		}
		must(t, db.Close())

		j := create(t, dir)
		source, err := j.Source(ctx)
		holdsAll(t, stored["source"], []Source{source}, err)
		files, err := j.Files(ctx)
		holdsAll(t, stored["files"], files, err)
		statuses, err := j.Statuses(ctx, "")
		holdsAll(t, stored["statuses"], statuses, err)
		stores, err := j.Stores(ctx)
		holdsAll(t, stored["stores"], stores, err)
		events, err := j.History(ctx, "", 0)
		holdsAll(t, stored["events"], events, err)
		requests, err := j.Requests(ctx, 0)
		holdsAll(t, stored["requests"], requests, err)
		records, err := j.Records(ctx, "") // the ledgers hold the same bodies
		holdsAll(t, stored["records"], records, err)

		delivered := secret.Key{Password: "g7_3UFFM272R6XB4CDC66BUKDJJQN"} // of a server that is long gone
		if !slices.ContainsFunc(records, func(r Record) bool { return r.User("app").Slots[0].Fingerprint == delivered.Fingerprint() }) {
			t.Errorf("format %d: a delivered password no longer matches its record", version)
		}
	}
}

// holdsAll fails unless each stored body is whole in one of the values that were read.
func holdsAll[T any](t *testing.T, stored []json.RawMessage, values []T, err error) {
	t.Helper()
	if must(t, err); len(stored) == 0 || len(values) != len(stored) {
		t.Fatalf("%d values of %T are read from %d rows", len(values), values, len(stored))
	}
	encoded, err := json.Marshal(values)
	must(t, err)
	var read []any
	must(t, json.Unmarshal(encoded, &read))
	for _, body := range stored {
		var want any
		must(t, json.Unmarshal(body, &want))
		if !slices.ContainsFunc(read, func(got any) bool { return includes(got, want) }) {
			t.Errorf("this is not read whole: %s", body)
		}
	}
}

// includes compares decoded JSON, and lets got have fields that want lacks.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && includes(fields[name], value)
		}
		return ok
	case []any:
		items, ok := got.([]any)
		return ok && slices.EqualFunc(items, want, includes)
	}
	return reflect.DeepEqual(got, want)
}
