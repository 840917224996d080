package report

import (
	"strings"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/sync/loop"
)

// Plan is what a pass would do, and where things would then stand.
type Plan struct {
	*Status
	Work []Work `json:"work"`
}

// Work is one tenant's changes for one cause.
type Work struct {
	Tenant     string       `json:"tenant"`
	Store      string       `json:"store"`
	Cause      tenant.Cause `json:"cause"`
	Changes    []Change     `json:"changes"`
	Actions    []string     `json:"actions,omitempty"`
	Statements []string     `json:"statements,omitempty"`
}

// Change is a change, with its privileges merged and its sentence beside it.
type Change struct {
	Sentence string `json:"sentence"`
	fact.Change
}

func readable(changes []fact.Change) []Change {
	merged := []Change{}
	for _, c := range fact.Merge(changes) {
		merged = append(merged, Change{c.String(), c})
	}
	return merged
}

// NewPlan makes the report of a plan, with or without its statements.
func NewPlan(plan *loop.Plan, statements bool) *Plan {
	report := &Plan{Work: []Work{}}
	var tenants []tenant.Status
	for _, t := range plan.Tenants {
		if t.Status.State != "" {
			tenants = append(tenants, t.Status)
		}
		for i, part := range t.Work {
			work := Work{Tenant: t.Status.Name, Store: t.Status.Store, Cause: part.Cause, Changes: readable(part.Changes), Actions: part.Actions}
			if statements && i == len(t.Work)-1 {
				work.Statements = t.Statements
			}
			report.Work = append(report.Work, work)
		}
	}
	report.Status = NewStatus(plan.Source, plan.Stores, tenants)
	return report
}

// Plan prints a sentence for each change, grouped by tenant, and then what needs attention.
func (p *Printer) Plan(plan *Plan) {
	changes, tenants := 0, map[string]bool{}
	for _, work := range plan.Work {
		p.workHeading(work)
		p.changes(work)
		p.Line()
		changes, tenants[work.Tenant] = changes+len(work.Changes)+len(work.Actions), true
	}
	p.faults(plan.Status)
	for _, t := range plan.Tenants {
		if worthShowing(plan.Status, t) {
			p.heading(t.Name, t.Store)
			p.standing(t)
		}
	}
	revision := text.ShortRevision(plan.Revision)
	if changes == 0 {
		p.Linef(Bold, "No changes to make at revision %s: %s.", revision, tally(plan.Status))
	} else {
		p.Linef(Bold, "%s to make for %s at revision %s.", text.Count(changes, "change"), text.Count(len(tenants), "tenant"), revision)
	}
}

func (p *Printer) workHeading(w Work) {
	heading := []Cell{{w.Tenant, Bold}, {" on " + w.Store, Dim}}
	if w.Cause != tenant.CauseDeclared {
		heading = append(heading, Cell{" (" + causeInWords(w.Cause) + ")", Yellow})
	}
	p.Line(heading...)
}

func (p *Printer) changes(w Work) {
	for _, c := range w.Changes {
		if c.Op == fact.Add {
			p.Line(Cell{"  + ", Green}, Cell{Text: c.Sentence})
		} else {
			p.Line(Cell{"  - " + c.Sentence, Red})
		}
	}
	for _, action := range w.Actions {
		p.Line(Cell{"  * ", Yellow}, Cell{Text: action})
	}
	for _, statement := range w.Statements {
		for line := range strings.SplitSeq(statement, "\n") {
			p.Line(Cell{"      " + strings.ReplaceAll(line, "\t", "  "), Dim})
		}
	}
}

func causeInWords(cause tenant.Cause) string {
	if cause == tenant.CauseGraceEnded {
		return "grace ended"
	}
	return string(cause)
}
