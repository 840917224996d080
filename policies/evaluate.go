package policies

import (
	"cmp"
	"fmt"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/internal/yamlx"
)

// The views are what rules see: the declaration with its profile expanded, its names resolved and
// its defaults filled in, so that leaving a field out gets past no rule.
type (
	storeView struct {
		Name string `cel:"name"`
		Kind string `cel:"kind"`
	}
	tenantView struct {
		Name           string            `cel:"name"`
		Labels         map[string]string `cel:"labels"`
		Store          string            `cel:"store"`
		Database       string            `cel:"database"`
		Schema         string            `cel:"schema"`
		Prefix         string            `cel:"prefix"`
		Profile        string            `cel:"profile"`
		DeletionPolicy string            `cel:"deletionPolicy"`
		Adopt          bool              `cel:"adopt"`
		Paused         bool              `cel:"paused"`
		Extensions     []string          `cel:"extensions"`
		Settings       map[string]string `cel:"settings"`
		Users          []userView        `cel:"users"`
	}
	userView struct {
		Name             string       `cel:"name"`
		Login            string       `cel:"login"`
		Access           string       `cel:"access"`
		Grants           []grantView  `cel:"grants"`
		Auth             string       `cel:"auth"`
		Entra            entraView    `cel:"entra"`
		Rotation         rotationView `cel:"rotation"`
		ServerPrivileges []string     `cel:"serverPrivileges"`
		Hosts            []string     `cel:"hosts"`
		ConnectionLimit  int          `cel:"connectionLimit"`
		Secret           secretView   `cel:"secret"`
	}
	grantView struct {
		Schema     string   `cel:"schema"`
		Table      string   `cel:"table"`
		Columns    []string `cel:"columns"`
		Sequence   string   `cel:"sequence"`
		Routine    string   `cel:"routine"`
		Prefix     string   `cel:"prefix"`
		Privileges []string `cel:"privileges"`
	}
	entraView struct {
		Name     string `cel:"name"`
		ObjectID string `cel:"objectId"`
		Type     string `cel:"type"`
	}
	rotationView struct {
		Every       time.Duration `cel:"every"`
		Overlap     time.Duration `cel:"overlap"`
		ExpireAfter time.Duration `cel:"expireAfter"`
	}
	secretView struct {
		Namespace string `cel:"namespace"`
		Name      string `cel:"name"`
	}
)

// never is an unset schedule. As zero, it would pass a rule such as every <= duration('720h').
const never = time.Duration(1<<63 - 1)

func viewOf(s Subject) (*tenantView, *storeView) {
	spec, container := s.Tenant.Spec, s.Names.Container
	store := &storeView{Name: spec.Store}
	if s.Store != nil {
		store.Kind = string(s.Store.Kind)
	}
	view := &tenantView{
		Name: s.Tenant.Name, Labels: s.Tenant.Labels, Store: spec.Store, Profile: spec.Profile,
		Database: container.Database, Schema: container.Schema, Prefix: container.Prefix,
		DeletionPolicy: string(cmp.Or(spec.DeletionPolicy, tenant.Retain)), Adopt: spec.Adopt, Paused: spec.Paused,
		Extensions: spec.Extensions, Settings: spec.Settings, Users: make([]userView, len(spec.Users)),
	}
	for i, user := range spec.Users {
		names, every := s.Names.Users[i], user.Rotation.Every.Std()
		u := userView{
			Name: user.Name, Login: names.Login, Access: string(user.Access), Auth: string(user.Auth.OrDefault()),
			ServerPrivileges: user.ServerPrivileges, Hosts: user.Hosts, ConnectionLimit: user.ConnectionLimit,
			Secret: secretView(names.Secret),
			Rotation: rotationView{
				Every:       cmp.Or(every, never),
				Overlap:     cmp.Or(user.Rotation.Overlap.Std(), every, 24*time.Hour),
				ExpireAfter: cmp.Or(user.Rotation.ExpireAfter.Std(), never),
			},
		}
		if user.Auth == tenant.EntraID {
			u.Entra = entraView{user.Entra.Name, user.Entra.ObjectID, string(cmp.Or(user.Entra.Type, tenant.EntraUser))}
		}
		if len(u.Hosts) == 0 && store.Kind == string(tenant.MySQL) {
			u.Hosts = []string{"%"}
		}
		for _, grant := range user.Grants {
			u.Grants = append(u.Grants, grantView(grant))
		}
		view.Users[i] = u
	}
	return view, store
}

// variables is the interpreter.Activation of one question to one rule.
type variables struct {
	tenant *tenantView
	store  *storeView
	user   *userView
	grant  *grantView
}

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "tenant":
		return v.tenant, true
	case "store":
		return v.store, true
	case "user":
		return v.user, v.user != nil
	case "grant":
		return v.grant, v.grant != nil
	}
	return nil, false
}

func (*variables) Parent() interpreter.Activation { return nil }

func (r *Rules) evaluate(s Subject) tenant.Problems {
	if len(r.rules) == 0 {
		return nil
	}
	var denied tenant.Problems
	v := &variables{}
	v.tenant, v.store = viewOf(s)
	ask := func(each scope, field string) {
		for i := range r.rules {
			if rule := &r.rules[i]; cmp.Or(rule.Each, eachTenant) == each {
				if message := rule.denial(v); message != "" {
					denied = append(denied, s.Tenant.Problem(field, message))
				}
			}
		}
	}
	ask(eachTenant, "")
	for i := range v.tenant.Users {
		v.user = &v.tenant.Users[i]
		ask(eachUser, yamlx.Item("users", i))
		for j := range v.user.Grants {
			v.grant = &v.user.Grants[j]
			ask(eachGrant, yamlx.Item(yamlx.Item("users", i)+".grants", j))
		}
	}
	return denied
}

// denial returns why the rule refuses, or nothing. A rule that cannot be worked out refuses.
func (r *rule) denial(v *variables) string {
	var answer ref.Val
	var err error
	if r.when != nil {
		if answer, _, err = r.when.Eval(v); err == nil && answer != types.True {
			return ""
		}
	}
	if err == nil {
		if answer, _, err = r.require.Eval(v); err == nil && answer == types.True {
			return ""
		}
	}
	denial := fmt.Sprintf("denied by rule %s (%s:%d): %s", yamlx.Quote(r.Name), r.at.File, r.at.Line, r.Message)
	if err != nil {
		denial += " (the rule could not be worked out: " + text.Printable(err.Error()) + ")"
	}
	return denial
}
