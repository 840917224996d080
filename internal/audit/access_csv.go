package audit

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/grantd/grantd/internal/text"
)

// formula finds where a spreadsheet would start one. In many locales a semicolon also starts a cell.
var formula = regexp.MustCompile(`(^|;)([\s\p{Z}"]*[-=+@＝＋－＠])`)

// WriteCSV writes a row for each privilege. Tenants choose their objects' names, so a cell that a
// spreadsheet would run gets an apostrophe before it.
func (a *Access) WriteCSV(w io.Writer) error {
	rows := [][]string{{
		"tenant", "store", "login", "host", "managed", "instance", "login_tenant", "user", "locked",
		"type", "database", "schema", "name", "column", "detail", "privilege", "path", "origin", "revision", "author", "since",
	}}
	for _, e := range a.Entries {
		since, o := "", e.Object
		if !e.Since.IsZero() {
			since = e.Since.UTC().Format(time.RFC3339)
		}
		row := []string{
			a.Tenant, a.Store, e.Login, e.Host, strconv.FormatBool(e.Managed), e.Instance, e.Tenant, e.User, strconv.FormatBool(e.Locked),
			string(o.Type), o.Database, o.Schema, o.Name, o.Column, o.Detail, e.Privilege, e.Path, string(e.Origin), e.Revision, e.Author, since,
		}
		for i, cell := range row {
			row[i] = formula.ReplaceAllString(text.Printable(cell), "$1'$2")
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
