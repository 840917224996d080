package audit

import (
	"strings"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/text"
)

// PrintVerification prints each tenant that has findings, and then the totals.
func PrintVerification(p *report.Printer, v *Verification) {
	var logins, passed int
	results := map[check.Result]int{}
	for _, t := range v.Tenants {
		logins, passed = logins+t.Logins, passed+t.Passed
		if results[t.Result]++; len(t.Findings) == 0 {
			continue
		}
		p.Line(report.Cell{Text: t.Name, Colour: report.Bold}, report.Cell{Text: strings.TrimSuffix(" on "+t.Store, " on "), Colour: report.Dim})
		for _, f := range t.Findings {
			if f.User != "" {
				f.Message = "user " + f.User + ": " + f.Message
			}
			p.Finding(f.Finding)
		}
		p.Line()
	}
	for _, err := range v.Errors {
		p.Message("", report.Cell{Text: "not verified: ", Colour: report.Red}, err)
	}
	p.Linef(report.Bold, "%s: %d ok, %d with warnings, %d failed. %s tried, and %s passed.",
		text.Count(len(v.Tenants), "tenant"), results[check.Passed], results[check.Warning], results[check.Failed],
		text.Count(logins, "login"), text.Count(passed, "check"))
}
