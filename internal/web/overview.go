package web

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

const pageSize = 100

type overview struct {
	*report.Status
	Attention int // tenants whose state is troubled
	States    []barPart
	StoreList []storeRow

	Filter         filter
	Found          int                  // by the search and the store, in any state
	FoundIn        map[tenant.State]int // the same, by state
	Rows           []*tenant.Status
	Matches        int
	First, Last    int
	Previous, Next string // links; empty at either end
}

type barPart struct {
	State        tenant.State
	Start, Width float64 // in percent
}

type storeRow struct {
	state.StoreStatus
	Count int
}

// filter is the query string.
type filter struct {
	Query string
	State tenant.State
	Store string
}

// WithState returns a link to the same search in another state, or in all.
func (f filter) WithState(s tenant.State) string {
	f.State = s
	return f.link(1)
}

func (f filter) link(page int) string {
	values := url.Values{"q": {f.Query}, "state": {string(f.State)}, "store": {f.Store}}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" })
	if page > 1 {
		values.Set("page", strconv.Itoa(page))
	}
	return "./?" + values.Encode()
}

// finds takes the query's words in lower case, and wants each of them somewhere. It ignores the state.
func (f filter) finds(t *tenant.Status, words []string) bool {
	if f.Store != "" && t.Store != f.Store {
		return false
	}
	if len(words) == 0 {
		return true
	}
	fields := []string{t.Name, t.Store, string(t.State), string(t.Reason), t.Message, t.File, t.Container.Database, t.Container.Name()}
	for _, user := range t.Users {
		fields = append(fields, user.Name, user.Login)
	}
	all := strings.ToLower(strings.Join(fields, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
}

func (s Site) overview(r *http.Request) (string, overview, error) {
	status, err := report.ReadStatus(r.Context(), s.Journal, "")
	if err != nil {
		return "", overview{}, err
	}
	query := r.URL.Query()
	o := overview{Status: status, Filter: filter{Query: query.Get("q"), State: tenant.State(query.Get("state")), Store: query.Get("store")}}
	o.countStates()
	o.countStores()
	page, _ := strconv.Atoi(query.Get("page"))
	o.list(page)
	return "Tenants", o, nil
}

func (o *overview) countStates() {
	// Each state gets a sliver beside its share, so that one failure among thousands is seen.
	const sliver = 1.0
	counts, start := o.Counts(), 0.0
	for _, s := range tenant.States() {
		if counts[s] == 0 {
			continue
		}
		width := sliver + (100-sliver*float64(len(counts)))*float64(counts[s])/float64(len(o.Tenants))
		o.States = append(o.States, barPart{State: s, Start: start, Width: width})
		if start += width; s.Troubled() {
			o.Attention += counts[s]
		}
	}
}

func (o *overview) countStores() {
	counts := map[string]int{}
	for i := range o.Tenants {
		counts[o.Tenants[i].Store]++
	}
	for _, store := range o.Stores {
		o.StoreList = append(o.StoreList, storeRow{store, counts[store.Name]})
	}
}

// list fills in one page of the matching tenants, problems first.
func (o *overview) list(page int) {
	var matches []*tenant.Status
	words := strings.Fields(strings.ToLower(o.Filter.Query))
	o.FoundIn = map[tenant.State]int{}
	for i := range o.Tenants {
		t := &o.Tenants[i]
		if !o.Filter.finds(t, words) {
			continue
		}
		o.Found++
		if o.FoundIn[t.State]++; o.Filter.State == "" || t.State == o.Filter.State {
			matches = append(matches, t)
		}
	}
	slices.SortStableFunc(matches, func(a, b *tenant.Status) int { return cmp.Compare(report.Urgency(a.State), report.Urgency(b.State)) })
	pages := (len(matches) + pageSize - 1) / pageSize
	page = max(1, min(page, pages))
	o.Matches, o.First, o.Last = len(matches), (page-1)*pageSize+1, min(page*pageSize, len(matches))
	o.Rows = matches[o.First-1 : o.Last]
	if page > 1 {
		o.Previous = o.Filter.link(page - 1)
	}
	if page < pages {
		o.Next = o.Filter.link(page + 1)
	}
}
