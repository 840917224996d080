package tenant

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a place in a file. Line and Column start at 1, and are 0 when unknown.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, max(p.Column, 1))
}

// Origin says where a declaration and each of its fields were typed.
type Origin struct {
	Position
	Fields Fields `json:"fields,omitempty"`
}

// Field is the position of one value. Paths start below spec, as in users[0].access; the others
// start with metadata. With no file it is in its origin's; a profile's user is in the profile's.
type Field struct {
	Path string
	Position
}

// Fields is stored as text, with a line such as "9:21 users[0].access" for each, because as objects
// they were most of what reading a journal costs. Only fields in their origin's own file are stored.
type Fields []Field

// MarshalText leaves out the files' names.
func (fs Fields) MarshalText() (text []byte, _ error) {
	for _, f := range fs {
		if !strings.Contains(f.Path, "\n") {
			text = fmt.Appendf(text, "%d:%d %s\n", f.Line, f.Column, f.Path)
		}
	}
	return text, nil
}

// UnmarshalText reads what MarshalText wrote.
func (fs *Fields) UnmarshalText(text []byte) error {
	*fs = make(Fields, 0, bytes.Count(text, []byte("\n")))
	for entry := range strings.Lines(string(text)) {
		place, path, _ := strings.Cut(strings.TrimSuffix(entry, "\n"), " ")
		line, column, _ := strings.Cut(place, ":")
		f := Field{Path: path}
		var lineErr, columnErr error
		f.Line, lineErr = strconv.Atoi(line)
		f.Column, columnErr = strconv.Atoi(column)
		if err := cmp.Or(lineErr, columnErr); err != nil {
			return err
		}
		*fs = append(*fs, f)
	}
	return nil
}

// At returns the position of a field, or else of the nearest typed field that encloses it.
func (o Origin) At(path string) Position {
	for path != "" {
		for _, f := range o.Fields {
			if f.Path == path {
				f.File = cmp.Or(f.File, o.File)
				return f.Position
			}
		}
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return o.Position
}

// Problem is a fault in a file: where it is, what is wrong, and how to mend it.
type Problem struct {
	Position
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

func (p Problem) Error() string {
	if p.Field == "" {
		return fmt.Sprintf("%s: %s", p.Position, p.Message)
	}
	return fmt.Sprintf("%s: %s: %s", p.Position, p.Field, p.Message)
}

// Problem places a message at one of the tenant's fields.
func (t *Tenant) Problem(field, message string) Problem {
	return Problem{Position: t.Origin.At(field), Field: field, Message: message}
}

// Problems is every fault that one run found. As an error it has a line for each.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}
