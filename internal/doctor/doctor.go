// Package doctor checks each connection and permission that grantd needs, and says how to mend each lack.
package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/text"
)

// DefaultDeadline is how long a check may take, unless a person says otherwise.
const DefaultDeadline = 30 * time.Second

// Check looks at one subject, such as the source or a store.
type Check struct {
	Subject string
	Run     func(ctx context.Context) []check.Finding
}

// Report is what the checks found.
type Report struct {
	Result   check.Result `json:"result"`
	Sections []Section    `json:"checks"`
}

// Section is what was found of one subject.
type Section struct {
	Subject  string          `json:"subject"`
	Result   check.Result    `json:"result"`
	Findings []check.Finding `json:"findings"`
}

// Run makes the checks side by side. One that is not done by the deadline has failed.
func Run(ctx context.Context, deadline time.Duration, checks []Check) *Report {
	r := &Report{Result: check.Passed, Sections: make([]Section, len(checks))}
	var running sync.WaitGroup
	for i, c := range checks {
		running.Go(func() { r.Sections[i] = c.within(ctx, deadline) })
	}
	running.Wait()
	for _, section := range r.Sections {
		r.Result = check.Worse(r.Result, section.Result)
	}
	return r
}

// within does not wait for a check that outlasts its context, as one on a dead network disk would.
func (c Check) within(ctx context.Context, deadline time.Duration) Section {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	done := make(chan []check.Finding, 1)
	go func() { done <- c.Run(ctx) }()
	section := Section{Subject: c.Subject, Result: check.Passed}
	select {
	case section.Findings = <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		section.Findings = []check.Finding{check.Fail(fmt.Sprintf("there was no answer within %s", deadline),
			"check its address and the firewalls on the way; if it is only slow, run grantd doctor with a longer --timeout")}
	}
	for _, f := range section.Findings {
		section.Result = check.Worse(section.Result, f.Result)
	}
	return section
}

// Log makes the checks side by side, and logs each one's lacks as soon as it ends.
func Log(ctx context.Context, log *slog.Logger, checks []Check) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, c := range checks {
		running.Go(func() {
			section := c.within(ctx, DefaultDeadline)
			if ctx.Err() != nil {
				return
			}
			levels := map[check.Result]slog.Level{check.Passed: slog.LevelDebug, check.Warning: slog.LevelWarn, check.Failed: slog.LevelError}
			for _, f := range section.Findings {
				log.Log(ctx, levels[f.Result], "start-up check", "subject", c.Subject, "result", f.Result, "finding", f.Message, "mend", f.Mend)
			}
			if section.Result != check.Failed {
				log.Info("start-up checks passed", "subject", c.Subject)
			}
		})
	}
}

// Print prints each subject's findings, and then the totals.
func Print(p *report.Printer, r *Report) {
	counts := map[check.Result]int{}
	for _, section := range r.Sections {
		p.Linef(report.Bold, "%s", section.Subject)
		for _, f := range section.Findings {
			counts[f.Result]++
			p.Finding(f)
		}
		p.Line()
	}
	p.Linef(report.Bold, "%s passed, %s, %d failed.",
		text.Count(counts[check.Passed], "check"), text.Count(counts[check.Warning], "warning"), counts[check.Failed])
}

// Found is a check whose findings are already known.
func Found(subject string, findings ...check.Finding) Check {
	return Check{subject, func(context.Context) []check.Finding { return findings }}
}
