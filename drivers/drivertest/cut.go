package drivertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// The cut test walks a tenant through its life, one phase a pass. A first walk, left whole, counts
// each pass's requests and notes the rights that it ends in. Walk n then cuts each pass at its nth
// request. At the cut, every login must have all the rights that it has both before and after the
// phase, and none that it has at neither time. The next pass must end where the whole one did.

// phase is one step of a tenant's life.
type phase struct {
	name string
	// begin makes the edit or request that the pass carries out.
	begin func(w *walk)
	// during checks, at the cut and again at the end, what else must hold throughout.
	during func(w *walk)
	// end checks the outcome by logging in.
	end func(w *walk)
}

// walk is one tenant's way through the phases.
type walk struct {
	*Tenant
	stranger stranger
	logins   []string
	before   credential.Credential // the writer's, when the phase began
}

func phases() []phase {
	changed := func(w *walk) string {
		return deletable + swappedStaff + "- {name: clerk, grants: [" + w.h.readGrant(items) + "]}"
	}
	nothing := func(*walk) {}
	deliveredWorks := func(w *walk) { w.h.works("the delivered credential", w.Credential(writer), w.Container) }
	formerWorks := func(w *walk) { w.h.works("the former credential", w.before, w.Container) }
	formerRefused := func(w *walk) { w.h.refused("the former credential", w.before, w.Container) }
	unchanged := func(w *walk) {
		w.expectCredential(writer, w.before)
		w.expectItsRow()
	}
	return []phase{
		{"create", func(w *walk) { w.Declare(deletable + staff) }, nothing, func(w *walk) {
			w.make(items)
			deliveredWorks(w)
			w.h.works(reader, w.Credential(reader), w.Container)
		}},
		{"change", func(w *walk) { w.Declare(changed(w)) }, deliveredWorks, func(w *walk) {
			unchanged(w)
			w.h.works("the new user", w.Credential("clerk"), w.Container)
		}},
		{"rotate", func(w *walk) { w.Rotate(writer) }, func(w *walk) { deliveredWorks(w); formerWorks(w) }, func(w *walk) {
			if w.Credential(writer).Key() == w.before.Key() {
				w.h.t.Error("the credential is the same")
			}
		}},
		{"revoke", func(w *walk) { w.Revoke(writer) }, deliveredWorks, formerRefused},
		{"retire", (*walk).Remove, unchanged, formerRefused},
		{"restore", func(w *walk) { w.Declare(changed(w)) }, unchanged, formerWorks},
		{"delete", func(w *walk) {
			w.Remove()
			w.h.Pass()
			w.h.Advance(Grace)
		}, nothing, func(w *walk) {
			w.expectGone(owner, writer, reader, "clerk")
			if w.h.backend.HasContainer(w.h.t, w.Container) {
				w.h.t.Error("the container is still there")
			}
		}},
	}
}

func newWalk(t *testing.T, b Backend) *walk {
	t.Helper()
	h := New(t, b)
	h.Store.AllowDelete = true
	other := h.stranger()
	w := &walk{Tenant: h.Tenant("acme"), stranger: other, logins: []string{other.login}}
	for _, user := range []string{owner, writer, reader, "clerk"} {
		w.logins = append(w.logins, w.Login(user))
	}
	if twin := w.names(writer).Twin; twin != "" {
		w.logins = append(w.logins, twin)
	}
	return w
}

func (w *walk) begin(p phase) {
	if w.HasCredential(writer) {
		w.before = w.Credential(writer)
	}
	p.begin(w)
}

// rights is what the tenant's logins and a stranger could do in either's container, in words that
// are the same for every walk.
func (w *walk) rights() []string {
	rights := w.h.backend.Rights(w.h.t, w.logins, []tenant.Container{w.Container, w.stranger.container})
	for i, right := range rights {
		rights[i] = strings.ReplaceAll(right, w.h.prefix, "")
	}
	return rights
}

// whole is what one phase does when nothing cuts it.
type whole struct {
	before, after []string // rights
	cuts          map[testenv.Moment]int
}

// cuttable reports whether a request is a place to cut. To lose the reply to a read is, for both
// sides, the same as to lose the request.
func cuttable(moment testenv.Moment, request string) bool {
	return moment == testenv.Before || testenv.Writes(request) || testenv.Commits(request)
}

func moments() []testenv.Moment { return []testenv.Moment{testenv.Before, testenv.After} }

func walkWhole(t *testing.T, b Backend) []whole {
	t.Helper()
	w := newWalk(t, b)
	defer w.h.Stop()
	var wholes []whole
	for _, p := range phases() {
		w.begin(p)
		seen := whole{before: w.rights(), cuts: map[testenv.Moment]int{}}
		w.h.Proxy.Reset()
		w.h.Pass()
		requests := w.h.Proxy.Requests()
		for _, moment := range moments() {
			seen.cuts[moment] = len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !cuttable(moment, r) }))
		}
		if seen.cuts[testenv.After] == 0 {
			t.Fatalf("%s: the proxy saw no write among %.60q", p.name, requests)
		}
		t.Logf("%s: %v", p.name, seen.cuts)
		w.finish(p)
		seen.after = w.rights()
		wholes = append(wholes, seen)
	}
	return wholes
}

// finish checks a phase whose last pass has run.
func (w *walk) finish(p phase) {
	w.h.t.Helper()
	must(w.h.t, w.h.Failures())
	w.h.ExpectEmptyPlan()
	p.during(w)
	p.end(w)
}

// walksPerServer keeps each walk from reading the records of all the walks before it.
const walksPerServer = 32

func cutEverywhere(t *testing.T, s servers) {
	wholes := walkWhole(t, s.forTest(t))
	var cuts []cut
	for i, moment := range moments() {
		for n := 1; slices.ContainsFunc(wholes, func(w whole) bool { return w.cuts[moment] >= n }); n++ {
			cuts = append(cuts, cut{moment: moment, n: n, kills: (i+n)%2 == 0})
		}
	}
	if !Thorough() {
		cuts = sample(cuts)
	}
	for batch := range slices.Chunk(cuts, walksPerServer) {
		if t.Failed() {
			return
		}
		t.Run("from "+batch[0].String(), func(t *testing.T) {
			s := s
			if len(cuts) > walksPerServer && !s.shared.Traits().ReadsWholeStore {
				s.shared = s.private(t)
			}
			for _, c := range batch {
				t.Run(c.String(), func(t *testing.T) {
					t.Parallel()
					c.walk(t, s.forTest(t), wholes)
				})
			}
		})
	}
}

// sample picks a few cuts, evenly spread. Each is made in every phase.
func sample(cuts []cut) []cut {
	const size = 4
	picked := make([]cut, min(size, len(cuts)))
	for i := range picked {
		picked[i] = cuts[(2*i+1)*len(cuts)/(2*len(picked))]
	}
	return picked
}

// cut is where a walk's passes are cut, and whether the process dies or only loses its connections.
type cut struct {
	moment testenv.Moment
	n      int
	kills  bool
}

func (c cut) String() string { return fmt.Sprint(c.moment, " ", c.n) }

// walk goes as far as the last phase that has enough requests for the cut.
func (c cut) walk(t *testing.T, b Backend, wholes []whole) {
	w := newWalk(t, b)
	for i, p := range phases() {
		if slices.ContainsFunc(wholes[i:], func(w whole) bool { return w.cuts[c.moment] >= c.n }) {
			w.cutShort(p, wholes[i], c)
		}
	}
}

func (w *walk) cutShort(p phase, whole whole, c cut) {
	h, t := w.h, w.h.t
	t.Helper()
	where, nth := p.name+", whole", testenv.Nth(c.n)
	w.begin(p)
	happened := h.Proxy.CutAt(c.moment, func(request string) bool {
		if !cuttable(c.moment, request) || !nth(request) {
			return false
		}
		where = fmt.Sprintf("%s, cut %s %.200q (killed: %t)", p.name, c.moment, request, c.kills)
		return true
	})
	defer func() {
		if t.Failed() {
			t.Fatalf("in %s", where)
		}
	}()
	ctx, kill := context.WithCancel(t.Context())
	ended := h.startPass(ctx)
	defer func() {
		kill()
		<-ended
	}()

	select {
	case <-ended:
	case <-happened:
	}
	if h.Proxy.Broken() {
		<-happened
		if c.kills {
			kill()
		}
		w.expectBetween(whole)
		p.during(w)
		w.resume(c, ended)
	}
	h.Proxy.Heal()
	w.finish(p)
	expectSameRights(t, "at the end", whole.after, w.rights())
}

func (w *walk) expectBetween(whole whole) {
	t := w.h.t
	t.Helper()
	rights := w.rights()
	if excess := without(without(rights, whole.before), whole.after); len(excess) > 0 {
		t.Errorf("rights that neither declaration allows: %q", excess)
	}
	kept := without(whole.before, without(whole.before, whole.after))
	if lost := without(kept, rights); len(lost) > 0 {
		t.Errorf("lost rights that both declarations allow: %q", lost)
	}
}

// resume mends the link and runs the next pass.
func (w *walk) resume(c cut, ended <-chan struct{}) {
	h := w.h
	h.t.Helper()
	if c.kills {
		<-ended
		h.Stop()
	}
	h.Proxy.Heal()
	<-ended
	h.Pass()
	// A process that lives on may learn only in that pass that its other connections are dead.
	if !c.kills && h.Failures() != nil {
		h.Pass()
	}
}
