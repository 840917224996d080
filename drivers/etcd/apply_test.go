package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestAnyHalfMadeTenantIsCompletedThoughItsNamePrefixAndLoginAllDiffer(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		// A permission needs the role, and a binding needs both the role and the user.
		for _, made := range []string{"", "r", "u", "ru", "rp", "rpu", "rub", "rpub"} {
			target := r.declare(tenant.Spec{
				Prefix: "/custom/" + testenv.Name("p"),
				Users:  []tenant.User{{Name: "app", Access: tenant.ReadWrite, Login: testenv.Name("login")}},
			})
			login, prefix := target.Logins[0], target.Container.Prefix
			for _, part := range made {
				switch part {
				case 'r':
					h.must(h.etcd.RoleAdd(h.ctx, login.Names.Role))
				case 'p':
					h.grant(login.Names.Role, readWrite, under(prefix))
				case 'u':
					h.addUser(login.Name, keyOf(login).Password.Reveal())
				case 'b':
					h.bind(login.Name, login.Names.Role)
				}
			}
			r.converge(target)
			r.logIn(login).expect(t, map[string]string{
				prefix + "k": "rw", strings.TrimSuffix(prefix, "/") + "x/k": "", "/" + target.Tenant + "/k": "",
			})
		}
	})
}

func TestWorkThatWasDoneAlreadyCountsAsDone(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", tenant.ReadOnly, grant("inbox", "write")))
		twice := func() {
			work := workFor(target, r.survey(target))
			must(t, errors.Join(r.session.Apply(t.Context(), []drivers.Work{work, work})...))
		}
		twice()
		r.logIn(target.Logins[0]).expect(t, map[string]string{target.Container.Prefix + "inbox/k": "rw"})
		target.Logins[0].State, target.Logins[0].User.Grants = drivers.Locked, nil
		twice()
		target.Logins[0].State = drivers.Gone
		twice()
		if _, exists := h.roles(target.Logins[0].Name); exists {
			t.Error("the login is still there")
		}
	})
}

func TestGrantsReachTheirOwnPrefixesOnly(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		p := "/" + testenv.Name("p") + "/"
		target := r.declare(tenant.Spec{Prefix: p, Users: []tenant.User{
			user("app", "", grant("config", "read"), grant(p+"inbox/", "write"), grant("État été/", "read", "write")),
			user("drop", "", grant("", "write")),
		}})
		r.converge(target)
		r.logIn(target.Logins[0]).expect(t, map[string]string{
			p + "config/a": "r", p + "configs/a": "", p + "inbox/a": "w", p + "État été/a": "rw", p + "a": "",
		})
		r.logIn(target.Logins[1]).expect(t, map[string]string{p + "a": "w", "_grantd/a": ""})
	})
}

func reading(c *client, prefix string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.get(ctx, prefix, clientv3.WithPrefix())
		return err
	}
}

func TestNoReadIsDeniedWhileAGrantIsWidenedNarrowedOrMoved(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		target := r.tenant(user("app", "", grant("a", "read"), grant("b", "read")))
		p, login := target.Container.Prefix, &target.Logins[0]
		r.converge(target)
		c := r.logIn(*login)
		meanwhile(t, reading(c, p+"a/"), func() {
			for _, step := range []struct {
				user tenant.User
				a, b string
			}{
				{user("app", "", grant("a", "read", "write"), grant("b", "read")), "rw", "r"},
				{user("app", "", grant("a", "read")), "r", ""},
				{user("app", tenant.ReadWrite), "rw", "rw"},
				{user("app", "", grant("a", "read"), grant("", "write")), "rw", "w"},
				{user("app", tenant.ReadOnly, grant("a", "write")), "rw", "r"},
			} {
				login.User.Access, login.User.Grants = step.user.Access, step.user.Grants
				r.converge(target)
				c.expect(t, map[string]string{p + "a/k": step.a, p + "b/k": step.b})
			}
		})
	})
}

func TestNarrowingOneOfTwoRangesWithTheSameFirstKeyTakesEffect(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", tenant.ReadOnly))
		p, role := target.Container.Prefix, target.Logins[0].Names.Role
		// Behind the shorter range, each grant of the prefix becomes an entry of its own.
		h.addRole(role, read, keys{p, p + "m"})
		h.grant(role, readWrite, under(p))
		h.grant(role, readWrite, under(p))
		if n := len(h.permissions(role)); n != 3 {
			t.Fatalf("the role has %d entries, want 3", n)
		}
		h.addUser(target.Logins[0].Name, keyOf(target.Logins[0]).Password.Reveal(), role)

		c := r.logIn(target.Logins[0])
		meanwhile(t, reading(c, p), func() { r.converge(target) })
		c.expect(t, map[string]string{p: "r", p + "a": "r", p + "z": "r"})
	})
}

func TestSendingAPasswordThatIsInPlaceEndsNoToken(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		target := r.tenant(user("app", tenant.ReadWrite))
		r.converge(target)
		c := r.logIn(target.Logins[0])
		target.Logins[0].SendPassword = true
		if changes, err := r.apply(target); changes != 1 || err != nil {
			t.Fatalf("got %d changes and %v, want the password's", changes, err)
		}
		c.expect(t, map[string]string{target.Container.Prefix + "k": "rw"})
	})
}

func TestLoginRemadeByHandWithoutAPasswordGetsItsPasswordBack(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", tenant.ReadWrite))
		login := &target.Logins[0]
		r.converge(target)
		h.must(h.etcd.UserDelete(h.ctx, login.Name))
		h.addUser(login.Name, "", login.Names.Role)
		if err := r.driver.Probe(t.Context(), drivers.Credential{Login: login.Name, Key: keyOf(*login)}); !errors.Is(err, drivers.ErrKeyRefused) {
			t.Fatalf("got %v, want a refused key", err)
		}

		login.SendPassword = true
		_, err := r.apply(target)
		must(t, err)
		login.SendPassword = false
		r.converge(target)
		r.logIn(*login).expect(t, map[string]string{target.Container.Prefix + "k": "rw"})
	})
}

func TestLoginWhosePasswordIsLostDoesNotTakeAnEmptyOne(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		target := r.tenant(user("app", tenant.ReadWrite))
		target.Logins[0].Passwords[0].Text = ""
		r.converge(target)
		if err := r.driver.Probe(t.Context(), drivers.Credential{Login: target.Logins[0].Name}); !errors.Is(err, drivers.ErrKeyRefused) {
			t.Fatalf("got %v, want a refused key", err)
		}
	})
}

func TestDeletionTakesEveryKeyOfTheTenantAndNoOther(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", tenant.ReadWrite))
		p := target.Container.Prefix
		r.converge(target)
		for batch := range 81 { // more than one deletion's worth
			puts := make([]clientv3.Op, 128)
			for i := range puts {
				puts[i] = clientv3.OpPut(fmt.Sprintf("%s%d/%d", p, batch, i), "")
			}
			h.must(h.etcd.Txn(h.ctx).Then(puts...).Commit())
		}
		stem := strings.TrimSuffix(p, "/")
		for _, key := range []string{p, p + "\xff", stem, stem + "0", stem + "-eu/k"} {
			h.put(key)
		}

		target.Drop, target.Logins[0].State = true, drivers.Gone
		r.converge(target)
		if own, others := h.count(p), h.count(stem); own != 0 || others != 3 {
			t.Errorf("%d keys of the tenant and %d of others are left, want 0 and 3", own, others)
		}
	})
}

func TestStrangersRolesAreReportedAndNeverAltered(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		top := "/" + testenv.Name("p")
		target := r.declare(tenant.Spec{Prefix: top + "/shop/", Users: []tenant.User{user("app", tenant.ReadOnly)}})
		ranges := map[string]keys{
			"above": under(top + "/"), "slashless": under(top + "/sh"), "below": under(top + "/shop/a/b/"),
			"key": {from: top + "/shop/a"}, "across": {top + "/a", top + "/shop/b"},
			"beside": under(top + "/shops/"), "up-to": {top + "/a", top + "/shop/"},
		}
		for name, k := range ranges {
			h.addRole(top+name, read, k)
		}
		h.addUser(top+"backup", "password", top+"above")

		r.converge(target)
		notes := strings.Join(r.survey(target).Notes, "\n")
		for name := range ranges {
			if got, want := strings.Contains(notes, top+name), name != "beside" && name != "up-to"; got != want {
				t.Errorf("role %s is reported: %t, want %t, in:\n%s", name, got, want, notes)
			}
			if len(h.permissions(top+name)) != 1 {
				t.Errorf("role %s was altered", name)
			}
		}
		if want := fmt.Sprintf(`role "%[1]sabove", held by "%[1]sbackup", can read prefix "%[1]s/"`, top); !strings.Contains(notes, want) {
			t.Errorf("no note says %s, in:\n%s", want, notes)
		}
	})
}

func TestStatementsShowTheStepsAndNoPassword(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		target := r.declare(tenant.Spec{Prefix: "/it's mine", Users: []tenant.User{{Name: "app", Login: "me", Access: tenant.Owner}}})
		work := workFor(target, r.survey(target))
		work.Changes = append(work.Changes, fact.Change{Op: fact.Remove, Fact: fact.Fact{Kind: fact.Membership, Subject: "me", Name: "a\x1b'b"}})
		want := []string{
			"etcdctl role add me.role",
			"etcdctl user add me --new-user-password '<password>'",
			`etcdctl role grant-permission me.role readwrite '/it'\''s mine/' --prefix`,
			"etcdctl user grant-role me me.role",
			`etcdctl user revoke-role me $'a\x1b\'b'`,
		}
		if got := r.session.Statements(work); !slices.Equal(got, want) {
			t.Errorf("got\n%s", strings.Join(got, "\n"))
		}
	})
}
