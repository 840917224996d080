package source_test

import (
	"testing"

	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/internal/sourcetest"
)

func TestBadPathsAndGlobsAreNamed(t *testing.T) {
	_, err := source.NewScope([]string{"a/../../b"}, nil)
	sourcetest.Says(t, err, `source.paths: "a/../../b" is not inside`)
	_, err = source.NewScope(nil, []string{"[a"})
	sourcetest.Says(t, err, `source.exclude: "[a" is not a valid glob`)
}

func TestBudgetTakesExactlyTheLimit(t *testing.T) {
	var budget source.Budget
	sourcetest.Must(t, budget.AddBytes("a.yaml", source.MaxRevisionSize))
	sourcetest.Says(t, budget.AddBytes("b.yaml", 1), "b.yaml takes the revision past the limit of 256 MiB")
}
