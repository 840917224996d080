package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/text"
)

// namesShown bounds the tenants or users that one line names.
const namesShown = 8

// paragraph is the findings that some tenants of one store have in common.
type paragraph struct {
	Verdict
	tenants []string
}

// PrintVerification prints the findings and then the totals. Failures come last, where a terminal leaves them in view.
func PrintVerification(p *report.Printer, v *Verification) {
	var logins, passed int
	results := map[check.Result]int{}
	for _, t := range v.Tenants {
		logins, passed = logins+t.Logins, passed+t.Passed
		results[t.Result]++
	}
	for _, shared := range paragraphs(v.Tenants) {
		p.Line(report.Cell{Text: text.List(shared.tenants, namesShown), Colour: report.Bold},
			report.Cell{Text: strings.TrimSuffix(" on "+shared.Store, " on "), Colour: report.Dim})
		findings := joinUsers(shared.Findings)
		for i, f := range findings {
			if i+1 < len(findings) && findings[i+1].Mend == f.Mend {
				f.Mend = "" // it follows the last of those that it mends
			}
			p.Finding(f)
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

func bySeverity(a, b check.Result) int {
	order := []check.Result{check.Passed, check.Warning, check.Failed}
	return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
}

// paragraphs puts tenants with the same findings together, since one global grant is found on them all.
func paragraphs(verdicts []Verdict) (all []paragraph) {
	index := map[string]int{}
	for _, v := range verdicts {
		if len(v.Findings) == 0 {
			continue
		}
		key := fmt.Sprintf("%q %q", v.Store, v.Findings)
		i, seen := index[key]
		if !seen {
			i, index[key], all = len(all), len(all), append(all, paragraph{Verdict: v})
		}
		all[i].tenants = append(all[i].tenants, v.Name)
	}
	slices.SortStableFunc(all, func(a, b paragraph) int { return bySeverity(a.Result, b.Result) })
	return all
}

// joinUsers says each thing once, after the names of the users that it is true of.
func joinUsers(findings []Finding) (joined []check.Finding) {
	users := map[check.Finding][]string{}
	for _, f := range findings {
		if users[f.Finding] == nil {
			joined = append(joined, f.Finding)
		}
		users[f.Finding] = append(users[f.Finding], f.User)
	}
	for i, f := range joined {
		if names := slices.DeleteFunc(users[f], func(name string) bool { return name == "" }); len(names) > 0 {
			joined[i].Message = text.List(names, namesShown) + ": " + f.Message
		}
	}
	slices.SortStableFunc(joined, func(a, b check.Finding) int { return bySeverity(a.Result, b.Result) })
	return joined
}
