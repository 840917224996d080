package yamlx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

const (
	// maxMarks keeps one document's tree near 100 MiB, whatever its shape.
	maxMarks = 250_000
	// Aliases may add aliasesPerByte values for each byte of a document, up to maxAliased.
	aliasesPerByte = 20
	maxAliased     = 500_000
	// bytesPerValue makes a long string count as many values.
	bytesPerValue = 32
)

// Document is one parsed document, or a part of one.
type Document struct {
	// Aliased is the number of values that its aliases stand for.
	Aliased int

	file        string
	linesBefore int
	node        *yaml.Node
}

// Parse returns the chunk's documents that are not empty, up to the first syntax error.
func (c Chunk) Parse() ([]Document, tenant.Problems) {
	start := tenant.Position{File: c.File, Line: c.Line(), Column: 1}
	if c.marks > maxMarks {
		return nil, tenant.Problems{{Position: start, Message: fmt.Sprintf(
			"the document is past the limit of about %d values; split it", maxMarks)}}
	}
	// The parser takes only version 1.1. The versions differ in how they convert text, which Decode never does.
	loader, err := yaml.NewLoader(bytes.NewReader(bytes.TrimPrefix(c.Text, []byte("%YAML 1.2"))))
	var documents []Document
	for err == nil {
		var node yaml.Node
		if err = loader.Load(&node); err != nil || len(node.Content) == 0 || isNull(node.Content[0]) {
			continue
		}
		document := Document{file: c.File, linesBefore: c.linesBefore, node: node.Content[0]}
		aliases := expansion{limit: min(aliasesPerByte*len(c.Text), maxAliased)}
		if aliases.measure(document.node); aliases.added > aliases.limit {
			return documents, tenant.Problems{{Position: document.Position(), Message: fmt.Sprintf(
				"aliases make the document grow by more than %d values; nest fewer of them, and none inside itself", aliases.limit)}}
		}
		document.Aliased = aliases.added
		documents = append(documents, document)
	}
	if errors.Is(err, io.EOF) {
		return documents, nil
	}
	return documents, tenant.Problems{c.syntaxProblem(err)}
}

// ParseFile returns every document of a file as it was saved.
func ParseFile(file string, data []byte) ([]Document, tenant.Problems) {
	data, err := text.Decode(data)
	if err != nil {
		return nil, tenant.Problems{{Position: tenant.Position{File: file}, Message: err.Error()}}
	}
	var documents []Document
	var problems tenant.Problems
	for chunk := range Split(file, data) {
		parsed, faults := chunk.Parse()
		documents, problems = append(documents, parsed...), append(problems, faults...)
	}
	return documents, problems
}

func (c Chunk) syntaxProblem(err error) tenant.Problem {
	at := tenant.Position{File: c.File, Line: c.Line(), Column: 1}
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return tenant.Problem{Position: at, Message: "not valid YAML: " + text.Printable(err.Error())}
	}
	if fault.Stage == yaml.ReaderStage {
		at.Line += bytes.Count(c.Text[:max(bytes.IndexFunc(c.Text, notText), 0)], []byte("\n"))
		return tenant.Problem{Position: at, Message: "not valid text: " + fault.Message + "; save the file as UTF-8"}
	}
	at.Line, at.Column = c.linesBefore+max(fault.Mark.Line, 1), fault.Mark.Column
	if strings.HasPrefix(fault.Message, "unknown anchor") { // whose name may be the end of an unquoted password
		return tenant.Problem{Position: at, Message: "not valid YAML: unknown anchor; " +
			"an anchor must come first in the same document, and text that starts with * needs quotes"}
	}
	message := "not valid YAML: " + text.Printable(fault.Message)
	if from := fault.ContextMark.Line; fault.ContextMsg != "" && from > 0 && from != fault.Mark.Line {
		message += fmt.Sprintf(" (%s that starts on line %d)", fault.ContextMsg, c.linesBefore+from)
	}
	if mend := c.syntaxMend(fault.Message, fault.Mark.Line); mend != "" {
		message += "; " + mend
	}
	return tenant.Problem{Position: at, Message: message}
}

func notText(r rune) bool {
	return r == utf8.RuneError || r == 0x7f || r < ' ' && r != '\t' && r != '\r' && r != '\n'
}

func (c Chunk) line(number int) string {
	for line := range bytes.Lines(c.Text) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}

// syntaxMend names the usual cause of the parser's terse complaints.
func (c Chunk) syntaxMend(message string, number int) string {
	line, next := c.line(number), c.line(number+1)
	beforeSpace, _, hasSpace := bytes.Cut(c.Text, []byte("\u00a0"))
	tabbed := func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " -"), "\t") }
	switch {
	case tabbed(line) || strings.Contains(message, "tab ") && tabbed(next):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(line, "<<<<<<<") || strings.HasPrefix(line, "=======") || strings.HasPrefix(next, "======="):
		return "resolve the merge conflict"
	case strings.HasPrefix(strings.TrimSpace(line), "```"):
		return "remove the ``` lines around the text"
	case hasSpace: // the parser takes it for a letter, and may stumble only lines later
		return fmt.Sprintf("if line %d was pasted, replace its no-break spaces with plain ones", c.Line()+bytes.Count(beforeSpace, []byte("\n")))
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "alphabetic or numeric"):
		return "put the value in quotes"
	case strings.Contains(message, "expected ','"):
		return "close the bracket, or quote a value that holds one of {}[],"
	case strings.Contains(message, "expected key"), strings.Contains(message, "not allowed in this context"),
		strings.Contains(message, "expected '-'"), strings.Contains(message, "expected ':'"):
		return "check the indentation and the colons"
	}
	return ""
}

// expansion measures what aliases add to a document without expanding them.
type expansion struct {
	limit int
	added int
	sizes map[*yaml.Node]int // of the anchors that have ended
}

func (e *expansion) measure(node *yaml.Node) int {
	if node.Kind == yaml.AliasNode {
		size, ended := e.sizes[node.Alias]
		if !ended {
			size = e.limit + 1 // the alias is inside its own anchor
		}
		e.added = min(e.added+size, e.limit+1)
		return size
	}
	size := 1 + len(node.Value)/bytesPerValue
	for _, child := range node.Content {
		size = min(size+e.measure(child), e.limit+1)
	}
	if node.Anchor != "" {
		if e.sizes == nil {
			e.sizes = map[*yaml.Node]int{}
		}
		e.sizes[node] = size
	}
	return size
}
