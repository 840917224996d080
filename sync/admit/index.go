package admit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/source/manifest"
)

// index holds the declarations of each name in the order of their places. More than one is a
// fault. A list is replaced, never modified, because entries keep it.
type index map[string][]*manifest.Declaration

// change says, by name, which declarations came (true) and went (false).
type change map[string]map[*manifest.Declaration]bool

func (c change) note(declarations []manifest.Declaration, came bool) {
	for i := range declarations {
		name := declarations[i].Tenant.Name
		if c[name] == nil {
			c[name] = map[*manifest.Declaration]bool{}
		}
		c[name][&declarations[i]] = came
	}
}

func (x index) apply(c change) {
	for name, moved := range c {
		var list []*manifest.Declaration
		for _, d := range x[name] {
			if _, went := moved[d]; !went {
				list = append(list, d)
			}
		}
		for d, came := range moved {
			if came {
				list = append(list, d)
			}
		}
		slices.SortFunc(list, func(a, b *manifest.Declaration) int {
			return cmp.Or(cmp.Compare(a.Tenant.Origin.File, b.Tenant.Origin.File), cmp.Compare(a.Tenant.Origin.Line, b.Tenant.Origin.Line))
		})
		if x[name] = list; len(list) == 0 {
			delete(x, name)
		}
	}
}

// faults returns what is wrong with the declarations of one name.
func faults(what string, declared []*manifest.Declaration) tenant.Problems {
	first := declared[0]
	problems := slices.Clone(first.Problems)
	for _, d := range declared[1:] {
		problems = append(problems, d.Tenant.Problem("metadata.name", fmt.Sprintf(
			"%s %q is already declared at %s; rename or remove one", what, d.Tenant.Name, first.Tenant.Origin.At("metadata.name"))))
		problems = append(problems, d.Problems...)
	}
	return problems
}
