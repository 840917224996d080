package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// Status prints the revision, the stores, and a row for each tenant, problems first.
func (p *Printer) Status(s *Status) {
	p.revision(s)
	p.sourceFaults(s)
	var stores [][]Cell
	for _, store := range s.Stores {
		standing := Cell{"ok", Green}
		if store.Reason != "" {
			standing = Cell{"failed", Red}
		}
		stores = append(stores, []Cell{
			{Text: store.Name}, {Text: string(store.Kind)}, standing,
			{Text: cmp.Or(Relative(store.SweptAt, p.now), "never")}, {Text: oneLine(store.Message)},
		})
	}
	p.Line()
	p.Table([]string{"STORE", "KIND", "STATE", "SWEPT", ""}, stores)

	tenants := slices.Clone(s.Tenants)
	slices.SortStableFunc(tenants, func(a, b tenant.Status) int { return cmp.Compare(Urgency(a.State), Urgency(b.State)) })
	var rows [][]Cell
	for _, t := range tenants {
		detail := oneLine(t.Message)
		if detail == "" && len(t.Notes) > 0 {
			detail = "note: " + text.List(t.Notes, 1)
		}
		rows = append(rows, []Cell{{Text: t.Name}, {Text: t.Store}, stateCell(t.State), {Text: cmp.Or(Relative(NextRenewal(t), p.now), "-")}, {Text: detail}})
	}
	if len(rows) > 0 {
		p.Line()
		p.Table([]string{"TENANT", "STORE", "STATE", "RENEWS", ""}, rows)
	}
	p.Line()
	p.Linef(Plain, "%s.", tally(s))
}

func oneLine(message string) string { return strings.ReplaceAll(message, "\n", "; ") }

// Tenant prints all that a status says of its only tenant.
func (p *Printer) Tenant(s *Status) {
	t := s.Tenants[0]
	p.revision(s)
	p.sourceFaults(s)
	p.Line()
	p.heading(t.Name, t.Store)
	if t.Container != (tenant.Container{}) {
		p.Linef(Plain, "  %s", t.Container)
	}
	if t.File != "" {
		p.Linef(Plain, "  declared in %s", t.File)
	}
	p.standing(t)
	var rows [][]Cell
	for _, u := range t.Users {
		note := ""
		switch {
		case u.Retired && u.RemovedAt.After(p.now):
			note = "retired, and removed " + Relative(u.RemovedAt, p.now)
		case u.Retired:
			note = "retired"
		case !u.OverlapEndsAt.IsZero():
			note = "its previous credential ends " + Relative(u.OverlapEndsAt, p.now)
		}
		rows = append(rows, []Cell{
			{Text: u.Name},
			{Text: u.Login},
			{Text: cmp.Or(string(u.Access), "-")},
			{Text: string(u.Auth)},
			{Text: cmp.Or(Relative(u.DeliveredAt, p.now), "-")},
			{Text: cmp.Or(Relative(u.RenewsAt, p.now), "never")},
			{Text: cmp.Or(Relative(u.ExpiresAt, p.now), "never")},
			{Text: note},
		})
	}
	if len(rows) > 0 {
		p.Line()
		p.Table([]string{"USER", "LOGIN", "ACCESS", "AUTH", "DELIVERED", "RENEWS", "EXPIRES", ""}, rows)
	}
}

// Summary prints what needs attention after a pass, and counts the tenants.
func (p *Printer) Summary(s *Status) {
	p.faults(s)
	for _, t := range s.Tenants {
		if worthShowing(s, t) {
			p.heading(t.Name, t.Store)
			p.standing(t)
		}
	}
	p.Linef(Bold, "Revision %s: %s.", text.ShortRevision(s.Revision), tally(s))
}

// worthShowing leaves out tenants that are as they should be, and those that only share their store's failure.
func worthShowing(s *Status, t tenant.Status) bool {
	for _, store := range s.Stores {
		if store.Name == t.Store && store.Reason != "" && store.Message == t.Message {
			return false
		}
	}
	return len(t.Notes) > 0 || t.State != tenant.StateReady && t.State != tenant.StateRetired
}

func (p *Printer) revision(s *Status) {
	if s.Revision == "" {
		p.Linef(Bold, "No revision has been fetched yet")
		return
	}
	line := []Cell{{"Revision " + text.ShortRevision(s.Revision), Bold}}
	if s.Source.Author != "" {
		line = append(line, Cell{Text: " by " + s.Source.Author})
	}
	p.Line(append(line, Cell{Text: ", fetched " + Relative(s.Source.FetchedAt, p.now)})...)
}

func (p *Printer) sourceFaults(s *Status) {
	if s.Source.Error != "" {
		message := s.Source.Error
		if s.Revision != "" {
			message += "\nthe last good revision stays in force; it was fetched " + Relative(s.Source.FetchedAt, p.now)
		}
		p.Message("", Cell{"source failed: ", Red}, message)
	}
	for _, problem := range s.Source.Problems {
		p.Message("", Cell{"error: ", Red}, problem)
	}
}

func (p *Printer) faults(s *Status) {
	p.sourceFaults(s)
	for _, store := range s.Stores {
		if store.Reason != "" {
			p.Message("", Cell{fmt.Sprintf("store %s failed (%s): ", store.Name, store.Reason), Red}, store.Message)
		}
	}
}

func (p *Printer) heading(name, store string) {
	if store != "" {
		store = " on " + store
	}
	p.Line(Cell{name, Bold}, Cell{store, Dim})
}

func (p *Printer) standing(t tenant.Status) {
	label := stateCell(t.State)
	if t.Reason != "" {
		label.Text += " (" + string(t.Reason) + ")"
	}
	if t.Message != "" {
		label.Text += ": "
	}
	p.Message("  ", label, t.Message)
	for _, note := range t.Notes {
		p.Message("  ", Cell{"note: ", Yellow}, note)
	}
}

// tally counts tenants, as in "3 tenants, 1 blocked, 2 ready".
func tally(s *Status) string {
	parts, counts := []string{text.Count(len(s.Tenants), "tenant")}, s.Counts()
	for _, state := range tenant.States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}
