// Package review reports on declarations with no server and no secret: what is wrong with them, and
// who gains or loses what between two revisions.
package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
	"github.com/grantd/grantd/sync/admit"
)

// Reviewer judges declarations as a daemon with this config would. The zero value has no config,
// and judges what would be wrong under any.
type Reviewer struct {
	Config    *config.Config
	Resolvers map[string]admit.Resolver
	Rules     *policies.Rules
}

// Validation is all that is wrong with a revision.
type Validation struct {
	Valid    bool            `json:"valid"`
	Config   string          `json:"config"` // empty if none was used
	Tenants  int             `json:"tenants"`
	Profiles int             `json:"profiles"`
	Problems tenant.Problems `json:"problems"`
	Warnings tenant.Problems `json:"warnings"`
}

// Validate checks a revision's files. An error is a refusal of the whole revision.
func (r Reviewer) Validate(sources []source.File) (*Validation, error) {
	files, err := manifest.Read(nil, &source.Revision{Files: sources})
	if err != nil {
		return nil, err
	}
	result, err := r.admit(files)
	if err != nil {
		return nil, err
	}
	v := &Validation{Tenants: len(result.Declarations), Warnings: tenant.Problems{}}
	v.Problems = append(tenant.Problems{}, slices.Concat(result.Unreadable, result.Loose)...)
	for _, file := range files {
		v.Profiles += len(file.Profiles)
	}
	var anywhere *admit.Result
	for _, name := range slices.Sorted(maps.Keys(result.Declarations)) {
		d := result.Declarations[name]
		if d.Unselected {
			// It is another instance's, whose stores and rules are unknown. A typo is still a typo.
			if anywhere == nil {
				if anywhere, err = (Reviewer{}).admit(files); err != nil {
					return nil, err
				}
			}
			v.Problems = append(v.Problems, anywhere.Declarations[name].Invalid...)
			continue
		}
		v.Problems = append(v.Problems, problemsOf(d)...)
		if d.Tenant.Spec.DeletionPolicy == tenant.Delete && len(d.Invalid) == 0 && !r.mayDelete(d.Tenant) {
			v.Warnings = append(v.Warnings, d.Tenant.Problem("deletionPolicy", fmt.Sprintf(
				"store %q does not set allowDelete, so the data would be retained", d.Tenant.Spec.Store)))
		}
	}
	if r.Config != nil {
		v.Config = r.Config.Path
	}
	yamlx.Sort(v.Problems)
	v.Valid = len(v.Problems) == 0
	return v, nil
}

func (r Reviewer) admit(files []*manifest.File) (*admit.Result, error) {
	admitter, err := admit.New(r.Config, r.Resolvers, r.Rules)
	if err != nil {
		return nil, err
	}
	return admitter.Admit(files), nil
}

// mayDelete reports whether the tenant's store deletes data, or for all that is known may.
func (r Reviewer) mayDelete(t *tenant.Tenant) bool {
	return r.Config == nil || r.Config.Stores[t.Spec.Store].AllowDelete
}

// problemsOf lists all that blocks a declaration. One that points into a profile names the tenant.
func problemsOf(d *admit.Declaration) tenant.Problems {
	problems := slices.Concat(d.Invalid, d.Denied)
	for i, p := range problems {
		if d.Tenant.Spec.Profile != "" && strings.HasPrefix(p.Field, "users[") {
			problems[i].Message += fmt.Sprintf(" (in tenant %q)", d.Tenant.Name)
		}
	}
	// A login brings its twin and its role with it, and one message for the three is enough.
	for _, c := range d.Collisions {
		if n := len(problems); n == 0 || problems[n-1].Position != c.Problem.Position || problems[n-1].Field != c.Problem.Field {
			problems = append(problems, c.Problem)
		}
	}
	return problems
}
