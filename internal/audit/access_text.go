package audit

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// shown bounds the objects that one row names, and the logins that get rows for what PUBLIC has.
const shown = 5

var none = report.Cell{Text: "-", Colour: report.Dim}

// row is what one login has, by one path and since one time, on objects of one sort.
type row struct {
	Entry   // with its privileges joined, and only its object's type
	objects []string
}

// PrintAccess prints a table, and below it the author of each revision that the table names.
func PrintAccess(p *report.Printer, a *Access) {
	p.Line(report.Cell{Text: a.Tenant, Colour: report.Bold}, report.Cell{Text: " on " + a.Store + ", " + a.Container.String(), Colour: report.Dim})
	if len(a.Entries) == 0 {
		p.Linef(report.Plain, "No login has access.")
		return
	}
	var table, authors [][]report.Cell
	entries, counts := countPublic(a.Entries)
	credited, shortened := map[string]bool{}, len(counts) > 0
	for _, r := range rowsOf(entries, a.Container) {
		table = append(table, []report.Cell{loginCell(r.Entry), whoseCell(a, r.Entry), {Text: r.Path}, sinceCell(r.Provenance), {Text: r.String()}})
		shortened = shortened || len(r.objects) > shown
		if r.Author != "" && !credited[r.Revision] {
			credited[r.Revision] = true
			authors = append(authors, []report.Cell{{Text: text.ShortRevision(r.Revision)}, {Text: r.Author}})
		}
	}
	for _, r := range rowsOf(counts, a.Container) {
		table = append(table, []report.Cell{{Text: r.Login, Colour: report.Yellow}, none, {Text: r.Path}, none, {Text: r.String()}})
	}
	p.Line()
	p.Table([]string{"LOGIN", "USER", "PATH", "SINCE (UTC)", "ACCESS"}, table)
	if len(authors) > 0 {
		p.Line()
		p.Table([]string{"REVISION", "AUTHOR"}, authors)
	}
	if shortened {
		p.Line()
		p.Linef(report.Dim, "-o csv and -o json list each login and object that is only counted here.")
	}
}

// countPublic takes out the entries that many logins have through PUBLIC, and returns one for each
// such privilege, whose login is their number.
func countPublic(entries []Entry) (rest, counts []Entry) {
	common := func(e Entry) Entry { return Entry{Object: e.Object, Privilege: e.Privilege, Path: e.Path} }
	logins := map[Entry]int{}
	for _, e := range entries {
		if e.Path == fact.Public {
			logins[common(e)]++
		}
	}
	listed := map[Entry]bool{}
	for _, e := range entries {
		switch key := common(e); {
		case logins[key] <= shown:
			rest = append(rest, e)
		case !listed[key]:
			listed[key] = true
			key.Login = text.Count(logins[key], "login")
			counts = append(counts, key)
		}
	}
	return rest, counts
}

// rowsOf joins the privileges on each object, and then the objects that have the same privileges.
func rowsOf(entries []Entry, in tenant.Container) []row {
	var joined []Entry
	index := map[Entry]int{}
	for _, e := range entries {
		key := e
		key.Privilege = ""
		if i, seen := index[key]; seen {
			joined[i].Privilege += ", " + e.Privilege
		} else {
			index[key], joined = len(joined), append(joined, e)
		}
	}
	var rows []row
	clear(index)
	for _, e := range joined {
		name := shortName(e.Object, in)
		if e.Object.Column != "" {
			e.Object.Type = "column"
		}
		e.Object = fact.Object{Type: e.Object.Type}
		i, seen := index[e]
		if !seen {
			i, index[e], rows = len(rows), len(rows), append(rows, row{Entry: e})
		}
		rows[i].objects = append(rows[i].objects, name)
	}
	return rows
}

// String reads as in "select, insert on tables invoices, orders".
func (r row) String() string {
	sort := string(r.Object.Type)
	switch {
	case len(r.objects) == 1:
	case r.Object.Type == fact.Prefix:
		sort += "es"
	default:
		sort += "s"
	}
	return r.Privilege + " on " + sort + " " + text.List(r.objects, shown)
}

var plainName = regexp.MustCompile(`^[\pL\pN_/$-]+$`)

// shortName spells an object as the tenant's own users would, with quotes only where a name needs them.
func shortName(o fact.Object, in tenant.Container) string {
	parts := []string{o.Schema, o.Name, o.Column}
	switch {
	case o.Name == "":
		parts = []string{cmp.Or(o.Schema, o.Database)}
	case o.Schema == cmp.Or(in.Schema, "public"):
		parts = parts[1:]
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	for i, part := range parts {
		if !plainName.MatchString(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	name := strings.Join(parts, ".")
	if o.Detail != "" && o.Name != "" {
		name += "(" + o.Detail + ")"
	}
	return name
}

func loginCell(e Entry) report.Cell {
	cell := report.Cell{Text: e.Login}
	if e.Host != "" && e.Host != "%" {
		cell.Text += "@" + e.Host
	}
	if e.Locked {
		cell = report.Cell{Text: cell.Text + " (locked)", Colour: report.Dim}
	}
	return cell
}

func whoseCell(a *Access, e Entry) report.Cell {
	switch {
	case !e.Managed:
		return report.Cell{Text: "not managed", Colour: report.Yellow}
	case e.Tenant != a.Tenant:
		return report.Cell{Text: e.Tenant + "/" + cmp.Or(e.User, "-"), Colour: report.Red}
	}
	return report.Cell{Text: cmp.Or(e.User, "-")}
}

func sinceCell(from Provenance) report.Cell {
	since := from.Since.UTC().Format(time.DateTime) + " " + text.ShortRevision(from.Revision)
	switch from.Origin {
	case Declared:
		return report.Cell{Text: since}
	case Repaired:
		return report.Cell{Text: since + " (repaired)"}
	case Adopted:
		return report.Cell{Text: "before adoption"}
	case Undeclared:
		return report.Cell{Text: "not granted by grantd", Colour: report.Red}
	case Unrecorded:
		return report.Cell{Text: "not in the journal", Colour: report.Dim}
	}
	return none
}
