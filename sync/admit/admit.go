package admit

import (
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source/manifest"
)

// Resolver names a declaration on one store, as drivers.Driver does. It is called from several
// goroutines at once.
type Resolver interface {
	Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems)
}

// Admitter judges one revision after another under one config. It remembers the last, so that its
// work follows the size of the change. One call runs at a time.
type Admitter struct {
	judge judge

	files    map[*manifest.File]bool
	tenants  index
	profiles index
	entries  map[string]*entry
	claims   map[tenant.Resource][]holder
	result   *Result
}

// entry is what is remembered of one tenant.
type entry struct {
	// The verdict follows from these alone: each declaration of the name, and of its profile's.
	declared, profile []*manifest.Declaration

	verdict Declaration // without collisions
	clashes map[tenant.Resource][]Collision
	gone    bool // it was replaced or removed, and its claims are void
}

// New makes an Admitter. Resolvers are by store name, and rules may be nil. With a nil config it
// judges only what would be wrong under any config, and guesses at names.
func New(cfg *config.Config, resolvers map[string]Resolver, rules *policies.Rules) (*Admitter, error) {
	j := judge{config: cfg, resolvers: resolvers, rules: rules, selector: labels.Everything()}
	if cfg != nil {
		var err error
		if j.selector, err = labels.Parse(cfg.Selector); err != nil {
			return nil, fmt.Errorf("read selector: %w", err)
		}
		for name := range cfg.Stores {
			if resolvers[name] == nil {
				return nil, fmt.Errorf("store %q has no driver", name)
			}
		}
	}
	return &Admitter{
		judge: j, tenants: index{}, profiles: index{}, entries: map[string]*entry{},
		claims: map[tenant.Resource][]holder{}, result: &Result{Declarations: map[string]*Declaration{}},
	}, nil
}

// Admit judges a revision's files, which must not be modified afterwards.
func (a *Admitter) Admit(files []*manifest.File) *Result {
	names := a.reindex(files)
	var stale, fresh []*entry
	result := &Result{Declarations: maps.Clone(a.result.Declarations), Loose: a.profileProblems()}
	for name := range names {
		old, next := a.entries[name], a.entryFor(name)
		if old != nil && next != nil && reflect.DeepEqual(old.declared, next.declared) && reflect.DeepEqual(old.profile, next.profile) {
			continue // only its neighbours in the file changed
		}
		if old != nil {
			old.gone, stale = true, append(stale, old)
			delete(a.entries, name)
			delete(result.Declarations, name)
		}
		if next != nil {
			a.entries[name], fresh = next, append(fresh, next)
		}
	}
	a.judgeAll(fresh)
	for _, e := range slices.Concat(fresh, a.reclaim(stale, fresh)) {
		result.Declarations[e.verdict.Tenant.Name] = e.declaration()
	}
	for _, file := range files {
		if file.Ours {
			result.Unreadable = append(result.Unreadable, file.Unreadable...)
		}
	}
	a.result = result
	return result
}

// reindex notes the files that came and went, and returns the tenants that they may affect.
func (a *Admitter) reindex(files []*manifest.File) map[string]bool {
	current := make(map[*manifest.File]bool, len(files))
	for _, file := range files {
		current[file] = true
	}
	tenants, profiles := change{}, change{}
	for file := range a.files {
		if !current[file] {
			tenants.note(file.Tenants, false)
			profiles.note(file.Profiles, false)
		}
	}
	for file := range current {
		if !a.files[file] {
			tenants.note(file.Tenants, true)
			profiles.note(file.Profiles, true)
		}
	}
	a.files = current
	a.tenants.apply(tenants)
	a.profiles.apply(profiles)

	names := make(map[string]bool, len(tenants))
	for name := range tenants {
		names[name] = true
	}
	if len(profiles) > 0 {
		for name, e := range a.entries {
			if profiles[e.declared[0].Tenant.Spec.Profile] != nil {
				names[name] = true
			}
		}
	}
	return names
}

func (a *Admitter) entryFor(name string) *entry {
	declared := a.tenants[name]
	if len(declared) == 0 {
		return nil
	}
	return &entry{declared: declared, profile: a.profiles[declared[0].Tenant.Spec.Profile]}
}

func (a *Admitter) judgeAll(entries []*entry) {
	var workers sync.WaitGroup
	for share := range slices.Chunk(entries, len(entries)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			for _, e := range share {
				e.verdict = a.judge.verdict(e.declared, e.profile)
			}
		})
	}
	workers.Wait()
}

func (a *Admitter) profileProblems() tenant.Problems {
	var problems tenant.Problems
	for _, declared := range a.profiles {
		problems = append(problems, faults("profile", declared)...)
	}
	yamlx.Sort(problems)
	return problems
}
