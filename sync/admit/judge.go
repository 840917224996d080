package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source/manifest"
)

// judge decides all that depends on one tenant alone.
type judge struct {
	config    *config.Config // may be nil
	resolvers map[string]Resolver
	rules     *policies.Rules
	selector  labels.Selector
}

func (j judge) verdict(declared, profile []*manifest.Declaration) Declaration {
	d := Declaration{Tenant: declared[0].Tenant}
	if d.Unselected = !slices.ContainsFunc(declared, j.maySelect); d.Unselected {
		return d
	}
	d.Invalid = faults("tenant", declared)
	if d.Tenant.Spec.Profile != "" {
		var problems tenant.Problems
		d.Tenant, problems = expand(d.Tenant, profile)
		d.Invalid = append(d.Invalid, problems...)
	}
	store, resolver, problems := j.storeOf(d.Tenant)
	if d.Invalid = append(d.Invalid, problems...); len(d.Invalid) > 0 {
		return d
	}
	names, problems := resolver.Resolve(d.Tenant)
	secrets, misplaced := j.secrets(d.Tenant)
	if d.Invalid = slices.Concat(problems, misplaced); len(d.Invalid) > 0 {
		return d
	}
	for i, secret := range secrets {
		names.Users[i].Secret = secret
	}
	d.Names = names
	d.Denied = j.rules.Check(policies.Subject{Tenant: d.Tenant, Names: names, Store: store})
	return d
}

// maySelect reports whether a declaration matches the selector, or has labels that cannot be
// trusted. A fault at the top of a document may be a misplaced labels key.
func (j judge) maySelect(d *manifest.Declaration) bool {
	return j.selector.Matches(labels.Set(d.Tenant.Labels)) || slices.ContainsFunc(d.Problems, func(p tenant.Problem) bool {
		return p.Field == "" || strings.HasPrefix(p.Field, "metadata")
	})
}

func (j judge) storeOf(t *tenant.Tenant) (*config.Store, Resolver, tenant.Problems) {
	if j.config == nil || t.Spec.Store == "" {
		return nil, anyStore{}, nil
	}
	store, known := j.config.Stores[t.Spec.Store]
	if !known {
		names := slices.Sorted(maps.Keys(j.config.Stores))
		return nil, nil, tenant.Problems{t.Problem("store", fmt.Sprintf("%s is not one of the config's stores: %s%s",
			yamlx.Quote(t.Spec.Store), strings.Join(names, ", "), yamlx.Suggest(t.Spec.Store, names)))}
	}
	return &store, j.resolvers[t.Spec.Store], nil
}

// secrets returns each user's Secret, or none if credentials are files. With no config it returns
// only those that were typed.
func (j judge) secrets(t *tenant.Tenant) (secrets []tenant.SecretRef, problems tenant.Problems) {
	for i, user := range t.Spec.Users {
		ref, typed := user.Secret, user.Secret != tenant.SecretRef{}
		switch {
		case j.config == nil:
		case j.config.Credentials.Kubernetes != nil:
			namespaces := j.config.Credentials.Kubernetes.Namespaces
			if ref.Namespace = cmp.Or(ref.Namespace, namespaces[0]); !slices.Contains(namespaces, ref.Namespace) {
				problems = append(problems, t.Problem(yamlx.Item("users", i)+".secret.namespace", fmt.Sprintf(
					"%q is not one of the config's credentials.kubernetes.namespaces: %s", ref.Namespace, strings.Join(namespaces, ", "))))
			}
		case typed:
			problems = append(problems, t.Problem(yamlx.Item("users", i)+".secret",
				"credentials are delivered as files here; remove it, or set credentials.kubernetes in the config"))
			continue
		default:
			continue
		}
		if ref.Name == "" && ref.Namespace != "" {
			ref.Name = t.Name + "-" + strings.ReplaceAll(user.Name, "_", "-")
		}
		secrets = append(secrets, ref)
	}
	return secrets, problems
}
