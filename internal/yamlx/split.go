// Package yamlx decodes YAML strictly into Go types. It keeps the position of every value, reports
// every fault in one run, and describes the same types as a JSON Schema.
package yamlx

import (
	"bytes"
	"iter"
)

// Chunk is the text from one document marker to the next. Chunks parse on their own, so that a large
// file is read in parallel and one document's syntax error hides no other document.
type Chunk struct {
	File string
	Text []byte

	linesBefore int
	marks       int // characters that may begin a value, which bound the size of the parsed tree
}

// Line returns the number of the chunk's first line.
func (c Chunk) Line() int { return c.linesBefore + 1 }

// Split cuts UTF-8 text into chunks, leaving out those that hold only comments. YAML reserves a
// line that starts with "---" as a marker even inside a scalar, so this needs no parser.
func Split(file string, text []byte) iter.Seq[Chunk] {
	// Files that were joined with cat each bring their own byte-order mark, which YAML allows.
	if mark := []byte("\ufeff"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, append([]byte("\n"), mark...), []byte("\n"))
	}
	return func(yield func(Chunk) bool) {
		chunk := Chunk{File: file}
		start, offset, lines := 0, 0, 0
		hasContent, inDirectives := false, false
		for line := range bytes.Lines(text) {
			marker, directive := isMarker(line), line[0] == '%'
			if (marker || directive) && !inDirectives {
				if chunk.Text = text[start:offset]; hasContent && !yield(chunk) {
					return
				}
				chunk, start, hasContent = Chunk{File: file, linesBefore: lines}, offset, false
			}
			offset += len(line)
			lines++
			if marker {
				line = line[len("---"):]
			}
			inDirectives = directive || inDirectives && !marker
			if isContent(line) {
				hasContent = true
				chunk.marks += countMarks(line)
			}
		}
		if chunk.Text = text[start:]; hasContent {
			yield(chunk)
		}
	}
}

func isMarker(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("---"))
	return ok && (len(rest) == 0 || rest[0] == '\n' || rest[0] == '\r' || rest[0] == ' ' || rest[0] == '\t')
}

// isContent reports whether a line may hold more than a comment. The parser also ends a comment at
// a lone carriage return and at Unicode's line separators.
func isContent(line []byte) bool {
	line = bytes.Trim(line, " \t\r\n")
	return len(line) > 0 && (line[0] != '#' || bytes.ContainsAny(line, "\r\u0085\u2028\u2029"))
}

func countMarks(line []byte) int {
	marks := 0
	for _, b := range line {
		switch b {
		case ',', ':', '-', '[', '{', '?':
			marks++
		}
	}
	return marks
}
