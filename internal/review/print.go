package review

import (
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// PrintValidation prints each problem and warning on a line, and then a summary.
func PrintValidation(p *report.Printer, v *Validation) {
	for _, problem := range v.Problems {
		p.Line(report.Cell{Text: problem.Error()})
	}
	for _, warning := range v.Warnings {
		p.Line(report.Cell{Text: "warning: ", Colour: report.Yellow}, report.Cell{Text: warning.Error()})
	}
	checked := text.Count(v.Tenants, "tenant")
	if v.Profiles > 0 {
		checked += " and " + text.Count(v.Profiles, "profile")
	}
	switch {
	case !v.Valid:
		p.Linef(report.Red, "Found %s in %s.", text.Count(len(v.Problems), "problem"), checked)
	case v.Tenants+v.Profiles == 0:
		p.Linef(report.Yellow, "Found no declarations. They are .yaml or .yml files outside hidden folders.")
	case v.Config == "":
		p.Linef(report.Green, "Found no problems in %s. With no config, stores and policies were not checked.", checked)
	default:
		p.Linef(report.Green, "Found no problems in %s.", checked)
	}
}

// line is one line of a diff. Its mark is one that a Markdown diff block colours.
type line struct {
	mark byte
	text string
}

func (l line) String() string { return string(l.mark) + " " + l.text }

// PrintDiff prints a sentence for each change, grouped by tenant.
func PrintDiff(p *report.Printer, d *Diff) {
	colours := map[byte]report.Colour{'+': report.Green, '-': report.Red, '!': report.Yellow}
	block := func(title string, lines []line) {
		p.Line(report.Cell{Text: title, Colour: report.Bold})
		for _, l := range lines {
			p.Line(report.Cell{Text: "  " + l.String(), Colour: colours[l.mark]})
		}
		p.Line()
	}
	if len(d.Problems) > 0 {
		block(filesTitle, problemLines(d.Problems))
	}
	for i := range d.Tenants {
		block(d.Tenants[i].title(), d.Tenants[i].lines())
	}
	p.Line(report.Cell{Text: d.summary()})
}

const filesTitle = "Files and profiles that cannot be used"

func (d *Diff) summary() string {
	counts := map[Event]int{}
	for _, c := range d.Tenants {
		counts[c.Event]++
	}
	var parts []string
	for _, event := range events() {
		if n := counts[event]; n > 0 {
			parts = append(parts, text.Count(n, "tenant")+" "+string(event))
		}
	}
	if len(d.Problems) > 0 {
		parts = append(parts, text.Count(len(d.Problems), "problem")+" in files and profiles")
	}
	if len(parts) == 0 {
		return "Nobody gains or loses anything."
	}
	return strings.Join(parts, ", ") + "."
}

func (c *TenantChange) title() string {
	title := c.Name + ": " + string(c.Event)
	switch {
	case c.Container != tenant.Container{}:
		return fmt.Sprintf("%s (%s on store %q)", title, c.Container, c.Store)
	case c.Store != "":
		return fmt.Sprintf("%s (on store %q)", title, c.Store)
	}
	return title
}

func problemLines(problems tenant.Problems) []line {
	lines := make([]line, len(problems))
	for i, problem := range problems {
		lines[i] = line{'!', problem.Error()}
	}
	return lines
}

func (c *TenantChange) lines() []line {
	lines := problemLines(c.Problems)
	for _, note := range c.Notes {
		lines = append(lines, line{'!', note})
	}
	for _, field := range c.Fields {
		lines = append(lines, line{'~', field.String()})
	}
	gains := " gains "
	if c.Event == Denied || c.Event == Blocked {
		gains = " asks for "
	}
	for _, u := range c.Users {
		if u.Event == Removed && c.Event != Removed && c.Event != Deleted {
			lines = append(lines, line{'-', u.Name + " is removed, and its login is locked"})
		} else if u.Event == Added && len(u.Gained) == 0 {
			lines = append(lines, line{'+', u.Name + " is added, with no privileges"})
		}
		for _, right := range u.Lost {
			lines = append(lines, rightLine('-', u.Name+" loses ", right, "a wider right still gives it"))
		}
		for _, right := range u.Gained {
			lines = append(lines, rightLine('+', u.Name+gains, right, "a wider right already gave it"))
		}
		for _, field := range u.Fields {
			lines = append(lines, line{'~', u.Name + " " + field.String()})
		}
	}
	return lines
}

func rightLine(mark byte, start string, right Right, covered string) line {
	if right.Covered {
		return line{'~', start + right.String() + " (" + covered + ")"}
	}
	return line{mark, start + right.String()}
}
