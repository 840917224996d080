package review

import (
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/text"
)

// maxMarkdown leaves room below the 65,536 characters that GitHub allows a comment.
const maxMarkdown = 60_000

// Markdown writes the diff as a comment for a pull request. All text from declarations is inside
// fenced blocks, one escaped line at a time and never at a line's start, so it can add no link,
// mention or markup of its own.
func (d *Diff) Markdown() string {
	m := &markdown{}
	fmt.Fprintf(m, "## Access changes\n\n%s\n", d.summary())
	const attention = "Removals, deletions and refusals"
	if len(d.Problems) > 0 {
		m.block(attention, filesTitle, problemLines(d.Problems))
	}
	for i := range d.Tenants {
		c, section := &d.Tenants[i], "Other changes"
		if c.Attention {
			section = attention
		}
		m.block(section, c.title(), c.lines())
	}
	m.closeSection()
	if m.omitted > 0 {
		fmt.Fprintf(m, "\n**This comment is too long, and leaves out %s.** Run `grantd diff` to see all of it.\n", text.Count(m.omitted, "line"))
	}
	return m.String()
}

type markdown struct {
	strings.Builder
	section string
	omitted int
}

func (m *markdown) block(section, title string, lines []line) {
	if m.omitted == 0 && m.section != section {
		m.closeSection()
		m.section = section
		fmt.Fprintf(m, "\n### %s\n\n```diff\n", section)
	} else if m.omitted == 0 {
		m.WriteString("\n")
	}
	m.line("@@ " + title + " @@")
	for _, l := range lines {
		m.line(l.String())
	}
}

func (m *markdown) line(s string) {
	if s = text.Printable(s); m.omitted > 0 || m.Len()+len(s) > maxMarkdown {
		m.omitted++
		return
	}
	m.WriteString(s + "\n")
}

func (m *markdown) closeSection() {
	if m.section != "" {
		m.WriteString("```\n")
	}
}
