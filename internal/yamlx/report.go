package yamlx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// maxProblems bounds the work and the output that one hopeless document can cause.
const maxProblems = 100

var errNUL = errors.New("holds a NUL character; remove it")

// Report is where a document's values are, and what is wrong with them.
type Report struct {
	tenant.Origin
	Problems tenant.Problems

	settled map[string]bool // the paths that did not decode
}

// Addf reports a fault in a decoded value. It says nothing of a value that did not decode or is
// inside one, since that would only be the same fault in other words.
func (r *Report) Addf(field, format string, args ...any) {
	for path := field; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if r.settled[path] {
			return
		}
	}
	if !r.full() {
		r.add(tenant.Problem{Position: r.At(field), Field: field, Message: fmt.Sprintf(format, args...)})
	}
}

// Typed reports whether the document has a field, with or without a value.
func (r *Report) Typed(field string) bool {
	return slices.ContainsFunc(r.Fields, func(f tenant.Field) bool { return f.Path == field })
}

// Sorted returns the problems in the order of the text.
func (r *Report) Sorted() tenant.Problems {
	Sort(r.Problems)
	return r.Problems
}

// Sort orders problems by file, line and column.
func Sort(problems tenant.Problems) {
	slices.SortStableFunc(problems, func(a, b tenant.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

func (r *Report) full() bool { return len(r.Problems) >= maxProblems }

func (r *Report) add(problem tenant.Problem) {
	if !r.full() {
		problem.Field = text.Printable(problem.Field)
		r.Problems = append(r.Problems, problem)
	}
}

func (r *Report) settle(path string) {
	if r.settled == nil {
		r.settled = map[string]bool{}
	}
	if !r.full() {
		r.settled[path] = true
	}
}
