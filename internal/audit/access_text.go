package audit

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/text"
)

// PrintAccess prints a row for each login, object and path, with its privileges together.
func PrintAccess(p *report.Printer, a *Access) {
	p.Line(report.Cell{Text: a.Tenant, Colour: report.Bold}, report.Cell{Text: " on " + a.Store + ", " + a.Container.String(), Colour: report.Dim})
	if len(a.Entries) == 0 {
		p.Linef(report.Plain, "No login has access.")
		return
	}
	const privileges = 3 // the column
	var rows [][]report.Cell
	index := map[Entry]int{}
	for _, e := range a.Entries {
		key := e
		key.Privilege = ""
		if i, seen := index[key]; seen {
			rows[i][privileges].Text += ", " + e.Privilege
			continue
		}
		index[key] = len(rows)
		rows = append(rows, []report.Cell{
			loginCell(e), whoseCell(a, e), {Text: e.Object.String()}, {Text: e.Privilege}, {Text: e.Path}, sinceCell(e.Provenance),
		})
	}
	p.Line()
	p.Table([]string{"LOGIN", "USER", "OBJECT", "PRIVILEGES", "PATH", "SINCE"}, rows)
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
	switch from.Origin {
	case Adopted:
		return report.Cell{Text: "before adoption"}
	case Undeclared:
		return report.Cell{Text: "not granted by grantd", Colour: report.Red}
	case Unrecorded:
		return report.Cell{Text: "not in the journal", Colour: report.Dim}
	case Declared, Repaired:
	default:
		return report.Cell{}
	}
	since := from.Since.UTC().Format(time.RFC3339) + ", revision " + text.ShortRevision(from.Revision)
	if from.Author != "" {
		since += " by " + from.Author
	}
	if from.Origin == Repaired {
		since += " (repaired)"
	}
	return report.Cell{Text: since}
}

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
