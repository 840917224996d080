package plan_test

import (
	"time"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/plan"
)

const grace = 72 * time.Hour

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// declare returns a valid declaration of a database tenant on a store whose users have twins.
func declare(name string, users ...tenant.User) *admit.Declaration {
	d := &admit.Declaration{
		Tenant: &tenant.Tenant{Name: name, Spec: tenant.Spec{Store: "main", Users: users}},
		Names:  tenant.Names{Container: tenant.Container{Database: name}},
	}
	for _, u := range users {
		d.Names.Users = append(d.Names.Users, tenant.UserNames{Login: name + "_" + u.Name, Twin: name + "_" + u.Name + ".2"})
	}
	return d
}

func revisionOf(declarations ...*admit.Declaration) *plan.Revision {
	r := &plan.Revision{ID: "r1", Source: "source", Result: &admit.Result{Declarations: map[string]*admit.Declaration{}}}
	for _, d := range declarations {
		r.Declarations[d.Tenant.Name] = d
	}
	return r
}

func input(name string, record *tenant.Record, now time.Time, declarations ...*admit.Declaration) plan.Input {
	in := plan.Input{
		Tenant: name, Instance: "prod", Grace: grace, Now: now, NewID: name + now.String(),
		Revision: revisionOf(declarations...), Record: record, Claims: new(plan.Claims),
	}
	in.Store.Name = "main"
	in.Claims.Replace(nil, record)
	return in
}

// applied returns the record that a declaration leaves.
func applied(d *admit.Declaration) *tenant.Record {
	return newLife(d).record
}
