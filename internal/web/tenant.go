package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
)

const historyLength = 30

type tenantPage struct {
	tenant.Status
	Grid    grid
	History []report.Event
	Older   bool // there is more history than is shown
}

func (s Site) tenant(r *http.Request) (string, tenantPage, error) {
	ctx, name := r.Context(), r.URL.Query().Get("name")
	if name == "" {
		return "", tenantPage{}, &report.UnknownTenantError{}
	}
	status, err := report.ReadStatus(ctx, s.Journal, name)
	if err != nil {
		return "", tenantPage{}, err
	}
	history, err := report.ReadHistory(ctx, s.Journal, name, historyLength+1)
	if err != nil {
		return "", tenantPage{}, err
	}
	records, err := s.Journal.Records(ctx, name)
	if err != nil {
		return "", tenantPage{}, err
	}
	p := tenantPage{
		Status:  status.Tenants[0],
		History: history.Events[:min(len(history.Events), historyLength)],
		Older:   len(history.Events) > historyLength,
	}
	// If its store was edited, the tenant is blocked and its only live record is on the old one.
	for _, record := range records {
		if record.Phase.Live() && (p.Grid.Users == nil || record.Spec.Store == p.Store) {
			p.Grid = newGrid(record.Record)
		}
	}
	return name, p, nil
}

// grid is who may do what, as last applied: a column for each user, and a row for each object.
type grid struct {
	Users []column
	Rows  []row
}

type column struct {
	Name   string
	Locked bool
}

type row struct {
	object
	Cells []cell
}

type object struct{ Kind, Name string }

type cell struct {
	Preset     tenant.Access
	Privileges []string
	// Inherited is what the user has on the whole container, which covers this object too.
	Inherited string
}

func newGrid(record *tenant.Record) grid {
	var g grid
	whole := containerObject(record.Container)
	cells := map[object][]cell{whole: make([]cell, len(record.Users))}
	var parts []object
	at := func(o object, user int) *cell {
		if cells[o] == nil {
			cells[o], parts = make([]cell, len(record.Users)), append(parts, o)
		}
		return &cells[o][user]
	}
	for i, user := range record.Users {
		g.Users = append(g.Users, column{user.Declared.Name, user.Phase != tenant.Active || record.Phase != tenant.Active})
		at(whole, i).Preset = user.Declared.Access
		for _, grant := range user.Declared.Grants {
			c := at(cmp.Or(grantObject(grant), whole), i)
			for _, privilege := range grant.Privileges {
				if len(grant.Columns) > 0 {
					privilege += " (" + strings.Join(grant.Columns, ", ") + ")"
				}
				c.Privileges = append(c.Privileges, privilege)
			}
		}
	}
	slices.SortFunc(parts, func(a, b object) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	g.Rows = []row{{whole, cells[whole]}}
	for _, part := range parts {
		for i, all := range cells[whole] {
			cells[part][i].Inherited = strings.TrimPrefix(strings.Join(append([]string{string(all.Preset)}, all.Privileges...), ", "), ", ")
		}
		g.Rows = append(g.Rows, row{part, cells[part]})
	}
	server := row{object: object{Kind: "server"}}
	for _, user := range record.Users {
		server.Cells = append(server.Cells, cell{Privileges: user.Declared.ServerPrivileges})
	}
	if slices.ContainsFunc(server.Cells, func(c cell) bool { return len(c.Privileges) > 0 }) {
		g.Rows = append(g.Rows, server)
	}
	return g
}

func containerObject(c tenant.Container) object {
	switch {
	case c.Prefix != "":
		return object{"all of prefix", c.Prefix}
	case c.Schema != "":
		return object{"all of schema", c.Schema}
	}
	return object{"all of database", c.Database}
}

// grantObject is zero for a grant on the whole container.
func grantObject(g tenant.Grant) object {
	for _, o := range []object{{"table", g.Table}, {"sequence", g.Sequence}, {"routine", g.Routine}, {"prefix", g.Prefix}} {
		if o.Name != "" {
			if g.Schema != "" {
				o.Name = g.Schema + "." + o.Name
			}
			return o
		}
	}
	if g.Schema != "" {
		return object{"schema", g.Schema}
	}
	return object{}
}
