package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
)

// Verification is what verify found.
type Verification struct {
	Result check.Result `json:"result"`
	// Errors say why a store's tenants could not be verified.
	Errors  []string  `json:"errors,omitempty"`
	Tenants []Verdict `json:"tenants"` // by name
}

// Verdict is what verify found for one tenant on one store.
type Verdict struct {
	Name   string       `json:"name"`
	Store  string       `json:"store"`
	Result check.Result `json:"result"`
	Logins int          `json:"logins"` // that were tried
	Passed int          `json:"passed"` // checks
	// Findings hold the checks that passed only if this one tenant was asked about.
	Findings []Finding `json:"findings"`
}

// Finding is one check, of a user or else of the whole tenant.
type Finding struct {
	User string `json:"user,omitempty"`
	check.Finding
}

func newVerdict(name, store string) Verdict {
	return Verdict{Name: name, Store: store, Result: check.Passed, Findings: []Finding{}}
}

func (v *Verdict) add(user string, findings ...check.Finding) {
	for _, f := range findings {
		if v.Result = check.Worse(v.Result, f.Result); f.Result == check.Passed {
			v.Passed++
		}
		v.Findings = append(v.Findings, Finding{User: user, Finding: f})
	}
}

// Verify checks one tenant, or all if the name is empty. It calls progress with the number of
// tenants taken on and finished, from several goroutines.
func (a *Auditor) Verify(ctx context.Context, sink credential.Sink, name string, progress func(taken, finished int)) (*Verification, error) {
	journaled, err := a.journaled(ctx, name)
	if err != nil {
		return nil, err
	}
	names := a.storesOf(name, journaled)
	verdicts, errs := make([][]Verdict, len(names)), make([]error, len(names))
	var stores sync.WaitGroup
	for i, storeName := range names {
		stores.Go(func() {
			var s *store
			if s, errs[i] = a.open(ctx, storeName); errs[i] == nil {
				defer s.Close()
				v := verifier{auditor: a, store: s, sink: sink, only: name, progress: progress}
				verdicts[i], errs[i] = v.run(ctx)
			}
		})
	}
	if stores.Wait(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	statuses, err := a.statuses(ctx, name)
	if err != nil {
		return nil, err
	}
	result := &Verification{Result: check.Passed, Tenants: withStatuses(slices.Concat(verdicts...), statuses)}
	if name != "" && len(result.Tenants) == 0 {
		return nil, cmp.Or(errors.Join(errs...), unknownTenant(name))
	}
	for _, err := range errs {
		if err != nil {
			result.Result, result.Errors = check.Failed, append(result.Errors, err.Error())
		}
	}
	for _, v := range result.Tenants {
		result.Result = check.Worse(result.Result, v.Result)
	}
	return result, nil
}

// withStatuses adds what the last pass said: a tenant that is failed, blocked or held is not as it
// is declared, however sound its last applied declaration is.
func withStatuses(verdicts []Verdict, statuses []tenant.Status) []Verdict {
	type key struct{ name, store string }
	index := make(map[key]int, len(verdicts))
	for i, v := range verdicts {
		index[key{v.Name, v.Store}] = i
	}
	for _, status := range statuses {
		i, verified := index[key{status.Name, status.Store}]
		standing := strings.TrimSuffix(fmt.Sprintf("it is %s: %s", status.State, status.Message), ": ")
		finding := check.Fail(standing, "")
		switch {
		case status.State.Troubled():
		case verified:
			continue
		default:
			finding = check.Warn("it was not verified; at the last pass "+strings.Replace(standing, "it is", "it was", 1), "")
		}
		if !verified {
			i, verdicts = len(verdicts), append(verdicts, newVerdict(status.Name, status.Store))
		}
		verdicts[i].add("", finding)
	}
	slices.SortStableFunc(verdicts, func(a, b Verdict) int { return strings.Compare(a.Name, b.Name) })
	return append([]Verdict{}, verdicts...)
}
