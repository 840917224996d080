package report

import (
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/check"
)

// Finding prints the result of a check, and its mend below it.
func (p *Printer) Finding(f check.Finding) {
	colour := map[check.Result]Colour{check.Passed: Green, check.Warning: Yellow, check.Failed: Red}[f.Result]
	label := Cell{fmt.Sprintf("  %-9s", f.Result), colour}
	margin := Cell{Text: strings.Repeat(" ", len(label.Text))}
	for line := range strings.SplitSeq(f.Message, "\n") {
		p.Line(label, Cell{Text: line})
		label = margin
	}
	if f.Mend != "" {
		p.Message(margin.Text, Cell{"mend: ", Dim}, f.Mend)
	}
}
