package admit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/source/manifest"
)

// expand returns the tenant with its profile's users after its own.
func expand(t *tenant.Tenant, declared []*manifest.Declaration) (*tenant.Tenant, tenant.Problems) {
	if len(declared) == 0 {
		return t, tenant.Problems{t.Problem("profile", fmt.Sprintf(
			"no Profile is named %s; correct the name, or declare it within the source's paths", yamlx.Quote(t.Spec.Profile)))}
	}
	if len(declared) > 1 || len(declared[0].Problems) > 0 {
		first := faults("profile", declared[:min(len(declared), 2)])[0]
		return t, tenant.Problems{t.Problem("profile", fmt.Sprintf("profile %q is invalid: %s", t.Spec.Profile, first.Error()))}
	}
	profile, own := declared[0].Tenant, len(t.Spec.Users)
	var problems tenant.Problems
	for i, user := range t.Spec.Users {
		if j := slices.IndexFunc(profile.Spec.Users, func(u tenant.User) bool { return u.Name == user.Name }); j >= 0 {
			problems = append(problems, t.Problem(yamlx.Item("users", i)+".name", fmt.Sprintf(
				"user %q is already declared by profile %q at %s; rename or remove one",
				user.Name, profile.Name, profile.Origin.At(yamlx.Item("users", j)+".name"))))
		}
	}
	expanded := *t
	expanded.Spec.Users = profile.Spec.Users
	if own > 0 {
		expanded.Spec.Users = slices.Concat(t.Spec.Users, profile.Spec.Users)
	}
	fields := append(make([]tenant.Field, 0, len(t.Origin.Fields)+len(profile.Origin.Fields)), t.Origin.Fields...)
	for _, field := range profile.Origin.Fields {
		if index, rest, ok := splitUser(field.Path); ok {
			if own > 0 {
				field.Path = yamlx.Item("users", own+index) + rest
			}
			field.File = profile.Origin.File
			fields = append(fields, field)
		}
	}
	expanded.Origin.Fields = fields
	return &expanded, problems
}

// splitUser takes users[2].access apart.
func splitUser(path string) (index int, rest string, ok bool) {
	path, ok = strings.CutPrefix(path, "users[")
	number, rest, _ := strings.Cut(path, "]")
	index, err := strconv.Atoi(number)
	return index, rest, ok && err == nil
}
