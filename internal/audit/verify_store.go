package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

const (
	// surveyedAtOnce bounds the memory that a large store takes.
	surveyedAtOnce = 200
	// triedAtOnce bounds the tenants that are logged in to at once. Each login costs the server a slow hash.
	triedAtOnce = 4
	// A failure may only be a pass in mid-flight, so such a tenant is looked at again, after a pause.
	looks     = 4
	lookPause = 300 * time.Millisecond
)

// verifier verifies one store's tenants. A survey of each shows any grant between two of them, at a
// cost that logging in to every pair would square; the logins then prove that the server agrees.
type verifier struct {
	*store
	auditor  *Auditor
	sink     credential.Sink
	only     string // the tenant that was asked about, if any
	progress func(taken, finished int)

	subjects  []*tenant.Record
	unsettled map[string]bool // by ID: a pass is at work on it
	holders   map[string]holder
	ring      []tenant.Container // that exist, in order
}

func (v *verifier) run(ctx context.Context) ([]Verdict, error) {
	if err := v.readRecords(ctx); err != nil {
		return nil, err
	}
	records := v.subjects
	verdicts := make([]Verdict, len(records))
	todo := make([]int, len(records))
	for i := range todo {
		todo[i] = i
	}
	for look := 1; len(todo) > 0; look++ {
		v.progress(len(todo), 0)
		for chunk := range slices.Chunk(todo, surveyedAtOnce) {
			if err := v.verifyChunk(ctx, chunk, records, verdicts); err != nil {
				return nil, err
			}
		}
		todo = slices.DeleteFunc(todo, func(i int) bool { return verdicts[i].Result != check.Failed })
		if len(todo) == 0 || look == looks {
			break
		}
		var err error
		if todo, err = v.changing(ctx, todo, records); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

// changing returns those of the failed tenants that a pass has been at work on, and gives them their
// newest records.
func (v *verifier) changing(ctx context.Context, failed []int, records []*tenant.Record) ([]int, error) {
	writer, _ := state.Holder(v.instance.StateDir) // where that cannot be told, the counters still show a change
	if writer != "" {
		select {
		case <-ctx.Done():
		case <-time.After(lookPause):
		}
	}
	wasUnsettled := v.unsettled
	if err := v.readLedger(ctx); err != nil {
		return nil, err
	}
	if err := v.readRecords(ctx); err != nil {
		return nil, err
	}
	v.sink.Refresh()
	newest := map[string]*tenant.Record{}
	for _, r := range v.subjects {
		newest[r.ID] = r
	}
	return slices.DeleteFunc(failed, func(i int) bool {
		r := newest[records[i].ID]
		if r == nil || r.Counter == records[i].Counter && (writer == "" || !wasUnsettled[r.ID]) {
			return true
		}
		records[i] = r
		return false
	}), nil
}

func (v *verifier) readRecords(ctx context.Context) error {
	journaled, err := v.auditor.journaled(ctx, v.only)
	if err != nil {
		return err
	}
	records, err := v.records(journaled)
	if err != nil {
		return err
	}
	v.subjects, v.ring, v.unsettled, v.holders = nil, nil, map[string]bool{}, holders(records)
	for _, r := range journaled {
		v.unsettled[r.ID] = r.Unsettled
	}
	for _, r := range records {
		if v.owns(r) && (v.only == "" || r.Tenant == v.only) {
			v.subjects = append(v.subjects, r)
		}
		if r.Built && r.Phase != tenant.Deleting {
			v.ring = append(v.ring, r.Container)
		}
	}
	slices.SortFunc(v.ring, compareContainers)
	return nil
}

func compareContainers(a, b tenant.Container) int {
	return slices.Compare([]string{a.Database, a.Schema, a.Prefix}, []string{b.Database, b.Schema, b.Prefix})
}

// neighbours returns the containers on either side of one. Those share its database if any do, and
// have the names that a wildcard or a loose prefix would reach first.
func (v *verifier) neighbours(c tenant.Container) (found []tenant.Container) {
	at, _ := slices.BinarySearchFunc(v.ring, c, compareContainers)
	for i := at - 1; i <= at+1 && len(v.ring) > 0; i++ {
		if other := v.ring[(i+len(v.ring))%len(v.ring)]; other != c && !slices.Contains(found, other) {
			found = append(found, other)
		}
	}
	return found
}

// verifyChunk gives a verdict to the records at some indexes.
func (v *verifier) verifyChunk(ctx context.Context, chunk []int, records []*tenant.Record, verdicts []Verdict) error {
	targets := make([]drivers.Target, len(chunk))
	var refs []credential.Ref
	for j, i := range chunk {
		targets[j] = plan.TargetOf(records[i])
		for _, u := range activeUsers(records[i]) {
			refs = append(refs, credential.RefOf(records[i], u))
		}
	}
	delivered := v.sink.Read(ctx, refs)
	surveys, err := v.Survey(ctx, targets)
	if err != nil {
		return fmt.Errorf("store %s: %w", v.config.Name, err)
	}
	var trials errgroup.Group
	trials.SetLimit(triedAtOnce)
	for j, i := range chunk {
		t := trial{verifier: v, record: records[i], target: targets[j], Verdict: newVerdict(records[i].Tenant, v.config.Name)}
		count := len(activeUsers(t.record))
		own := delivered[:count]
		delivered = delivered[count:]
		trials.Go(func() error {
			t.run(ctx, surveys[j], own)
			if verdicts[i] = t.Verdict; v.only == "" {
				verdicts[i].Findings = append([]Finding{}, slices.DeleteFunc(t.Findings, func(f Finding) bool { return f.Result == check.Passed })...)
			}
			v.progress(0, 1)
			return ctx.Err()
		})
	}
	return trials.Wait()
}

func activeUsers(r *tenant.Record) (users []*tenant.UserRecord) {
	for i := range r.Users {
		if r.Phase == tenant.Active && r.Users[i].Phase == tenant.Active {
			users = append(users, &r.Users[i])
		}
	}
	return users
}

// words returns the parts of a sentence that may be names.
func words(sentence string) []string {
	quoted := strings.Split(sentence, `"`)
	return append(quoted, strings.FieldsFunc(sentence, func(r rune) bool { return strings.ContainsRune(" \"'`@,:;", r) })...)
}
