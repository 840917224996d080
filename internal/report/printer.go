package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// Colour is a terminal's code for a style of text.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Dim    Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Cell is some text in one colour.
type Cell struct {
	Text   string
	Colour Colour
}

// Printer writes reports as text: in colour on a terminal, and plain in a pipe. It escapes whatever a
// terminal would act on. Nothing is written until Flush, which reports any error.
type Printer struct {
	out    *bufio.Writer
	colour bool
	now    time.Time
}

// IsTerminal reports whether a writer is a terminal that understands escape codes.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// NewPrinter returns a printer for a writer.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{out: bufio.NewWriterSize(w, 64<<10), colour: IsTerminal(w) && os.Getenv("NO_COLOR") == "", now: time.Now()}
}

// Flush writes what has been printed.
func (p *Printer) Flush() error { return p.out.Flush() }

// Line prints cells side by side.
func (p *Printer) Line(cells ...Cell) {
	for _, cell := range cells {
		printable := text.Printable(cell.Text)
		if p.colour && cell.Colour != Plain {
			printable = "\x1b[" + string(cell.Colour) + "m" + printable + "\x1b[0m"
		}
		_, _ = p.out.WriteString(printable) // the buffer keeps its error for Flush
	}
	_ = p.out.WriteByte('\n')
}

// Linef prints one line in one colour.
func (p *Printer) Linef(colour Colour, format string, args ...any) {
	p.Line(Cell{fmt.Sprintf(format, args...), colour})
}

// Message prints a label and then a message, whose further lines are indented.
func (p *Printer) Message(indent string, label Cell, message string) {
	for i, line := range strings.Split(message, "\n") {
		if i == 0 {
			p.Line(Cell{Text: indent}, label, Cell{Text: line})
		} else {
			p.Line(Cell{Text: indent + "  " + line})
		}
	}
}

// Table prints rows under a header, in aligned columns.
func (p *Printer) Table(header []string, rows [][]Cell) {
	all := append(make([][]Cell, 1, len(rows)+1), rows...)
	for _, title := range header {
		all[0] = append(all[0], Cell{title, Dim})
	}
	widths := make([]int, len(header))
	width := func(c Cell) int { return utf8.RuneCountInString(text.Printable(c.Text)) }
	for _, row := range all {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, row := range all {
		for len(row) > 0 && row[len(row)-1].Text == "" {
			row = row[:len(row)-1]
		}
		var line []Cell
		for i, cell := range row {
			if line = append(line, cell); i < len(row)-1 {
				line = append(line, Cell{Text: strings.Repeat(" ", widths[i]-width(cell)+2)})
			}
		}
		p.Line(line...)
	}
}

// WriteJSON writes a report for scripts.
func WriteJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// Relative says how far a time is from now, as in "3h ago" or "in 12d". A zero time is "".
func Relative(at, now time.Time) string {
	if at.IsZero() {
		return ""
	}
	distance := at.Sub(now).Abs()
	amount := fmt.Sprintf("%.0fs", distance.Seconds())
	switch {
	case distance >= 48*time.Hour:
		amount = fmt.Sprintf("%.0fd", distance.Hours()/24)
	case distance >= 90*time.Minute:
		amount = fmt.Sprintf("%.0fh", distance.Hours())
	case distance >= 90*time.Second:
		amount = fmt.Sprintf("%.0fm", distance.Minutes())
	}
	if at.After(now) {
		return "in " + amount
	}
	return amount + " ago"
}

func stateCell(state tenant.State) Cell {
	colour := Yellow
	switch {
	case state.Troubled():
		colour = Red
	case state == tenant.StateReady:
		colour = Green
	case state == tenant.StateRetired:
		colour = Dim
	}
	return Cell{string(state), colour}
}
