package report

import (
	"fmt"
	"io"
	"sync"
)

// Progress keeps a count of tenants on the last line of a terminal. Elsewhere it shows nothing. Its
// methods may run at once.
type Progress struct {
	terminal io.Writer // nil if it is none
	verb     string

	mu              sync.Mutex
	taken, finished int
}

// NewProgress returns a count that starts with a verb, such as "Applying".
func NewProgress(w io.Writer, verb string) *Progress {
	if !IsTerminal(w) {
		w = nil
	}
	return &Progress{terminal: w, verb: verb}
}

// Add counts tenants that have been taken on, and ones that are finished.
func (p *Progress) Add(taken, finished int) {
	p.Above(func() { p.taken, p.finished = p.taken+taken, p.finished+finished })
}

// Above clears the count while write runs, so that its output stays above it.
func (p *Progress) Above(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil {
		write()
		return
	}
	_, _ = fmt.Fprint(p.terminal, "\r\x1b[K") // progress is a courtesy, so its errors are not the command's
	if write(); p.finished < p.taken {
		_, _ = fmt.Fprintf(p.terminal, "%s: %d of %d tenants", p.verb, p.finished, p.taken)
	}
}

// Done clears the count.
func (p *Progress) Done() { p.Above(func() { p.finished = p.taken }) }
