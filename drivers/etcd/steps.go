package etcd

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// action is a sort of step. They are taken in this order, so that a cut between any two leaves no
// login with more than it had or was to get, or with less than it was to keep.
type action int

const (
	// Whoever is to lose one of the tenant's roles does so before that role gains anything.
	deleteUser action = iota
	unbindFirst

	addRole
	addUser
	widen
	// Other ranges go before one is narrowed, because they can hide it from etcd: see narrow.
	revoke
	narrow
	setPassword
	bind
	// An adopted login leaves its old roles only once it has its new one.
	unbindLast

	deleteRole
	// Keys go when nobody is left who could write more.
	deleteKeys
)

// step is one change as etcd takes it. Each action uses the fields that it needs.
type step struct {
	action action
	login  drivers.Login
	role   string
	span   span
	access access // all that the role is to have on the span afterwards
}

// stepsFor turns changes into steps, and leaves out those that another step makes needless.
func stepsFor(w drivers.Work) []step {
	roles := rolesOf(w.Target)
	changed := make(map[fact.Change]bool, len(w.Changes))
	for _, c := range w.Changes {
		changed[c] = true
	}
	has := func(op fact.Op, kind fact.Kind, subject string) bool {
		return changed[fact.Change{Op: op, Fact: fact.Fact{Kind: kind, Subject: subject}}]
	}

	steps := slices.DeleteFunc(permissionSteps(w), func(s step) bool { return has(fact.Remove, fact.Role, s.role) })
	for _, c := range w.Changes {
		own := w.Target.Login(c.Subject)
		login := *cmp.Or(own, &drivers.Login{Name: c.Subject})
		add, deleted := c.Op == fact.Add, has(fact.Remove, fact.Login, c.Subject)
		switch {
		case c.Kind == fact.Role && add:
			steps = append(steps, step{action: addRole, role: c.Subject})
		case c.Kind == fact.Role:
			steps = append(steps, step{action: deleteRole, role: c.Subject})
		case c.Kind == fact.Login && add:
			steps = append(steps, step{action: addUser, login: login})
		case c.Kind == fact.Login:
			steps = append(steps, step{action: deleteUser, login: login})
		case c.Kind == fact.Password && add && passwordOf(login) != "" && !has(fact.Add, fact.Login, c.Subject):
			steps = append(steps, step{action: setPassword, login: login})
		case c.Kind == fact.Open && add:
			steps = append(steps, step{action: bind, login: login, role: login.Names.Role})
		case c.Kind == fact.Open && !deleted:
			steps = append(steps, step{action: unbindFirst, login: login, role: login.Names.Role})
		case c.Kind == fact.Membership && !add && !deleted:
			when := unbindFirst
			if own != nil && login.State == drivers.Open && !slices.Contains(roles, c.Name) {
				when = unbindLast
			}
			steps = append(steps, step{action: when, login: login, role: c.Name})
		case c.Kind == fact.Container && !add:
			steps = append(steps, step{action: deleteKeys, span: spanOf(c.Object)})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.action, b.action) })
	return steps
}

// permissionSteps merges the changes to each span, since etcd keeps read and write in one entry.
func permissionSteps(w drivers.Work) []step {
	live, added, removed := byRole{}, byRole{}, byRole{}
	for _, f := range w.Live {
		live.note(f)
	}
	for _, c := range w.Changes {
		if c.Op == fact.Add {
			added.note(c.Fact)
		} else {
			removed.note(c.Fact)
		}
	}

	var steps []step
	for _, role := range slices.Sorted(maps.Keys(added)) {
		for _, s := range added[role].spans() {
			steps = append(steps, step{action: widen, role: role, span: s, access: live[role][s] | added[role][s]})
		}
	}
	for _, role := range slices.Sorted(maps.Keys(removed)) {
		for _, s := range removed[role].spans() {
			if kept := (live[role][s] | added[role][s]) &^ removed[role][s]; kept != 0 {
				steps = append(steps, step{action: narrow, role: role, span: s, access: kept})
			} else {
				steps = append(steps, step{action: revoke, role: role, span: s})
			}
		}
	}
	return steps
}

// byRole gathers Privilege facts.
type byRole map[string]permissions

func (b byRole) note(f fact.Fact) {
	if f.Kind != fact.Privilege {
		return
	}
	if b[f.Subject] == nil {
		b[f.Subject] = permissions{}
	}
	b[f.Subject][spanOf(f.Object)] |= accessNamed(f.Name)
}

// Statements implements drivers.Session. etcd has no statements, so it shows etcdctl commands.
func (s *session) Statements(w drivers.Work) []string {
	var commands []string
	for _, step := range stepsFor(w) {
		commands = append(commands, step.String())
	}
	return commands
}

func (s step) String() string {
	switch s.action {
	case addRole:
		return etcdctl("role add", s.role)
	case deleteRole:
		return etcdctl("role delete", s.role)
	case addUser:
		if s.login.User.Auth == tenant.Certificate {
			return etcdctl("user add", s.login.Name, "--no-password")
		}
		return etcdctl("user add", s.login.Name, "--new-user-password", "<password>")
	case deleteUser:
		return etcdctl("user delete", s.login.Name)
	case setPassword:
		return etcdctl("user passwd", s.login.Name)
	case bind:
		return etcdctl("user grant-role", s.login.Name, s.role)
	case unbindFirst, unbindLast:
		return etcdctl("user revoke-role", s.login.Name, s.role)
	case widen, narrow:
		return etcdctl("role grant-permission", append([]string{s.role, s.access.String()}, s.span.arguments()...)...)
	case revoke:
		return etcdctl("role revoke-permission", append([]string{s.role}, s.span.arguments()...)...)
	default:
		return etcdctl("del", s.span.arguments()...)
	}
}

func (s span) arguments() []string {
	switch {
	case s.isPrefix():
		return []string{s.key, "--prefix"}
	case s.end == "":
		return []string{s.key}
	case s.end == noEnd:
		return []string{s.key, "--from-key"}
	}
	return []string{s.key, s.end}
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// etcdctl writes a command that is safe to show, and to paste into a shell.
func etcdctl(command string, arguments ...string) string {
	words := []string{"etcdctl", command}
	for _, word := range arguments {
		if text.Printable(word) != word {
			word = "$'" + strings.ReplaceAll(strings.TrimSuffix(strconv.Quote(word)[1:], `"`), "'", `\'`) + "'"
		} else if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
