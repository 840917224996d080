package web

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

const pageSize = 100

type overview struct {
	*report.Status
	Attention int // tenants whose state is troubled
	States    []stateCount
	StoreList []storeRow

	Filter         filter
	Rows           []tenantRow
	Matches        int
	First, Last    int
	Previous, Next string // links; empty at either end
}

type stateCount struct {
	State        tenant.State
	Count        int
	Start, Width float64 // of its part of the bar, in percent
}

type storeRow struct {
	state.StoreStatus
	Count int
}

type tenantRow struct{ *tenant.Status }

// RenewsAt is the soonest of the users' renewals.
func (t tenantRow) RenewsAt() (soonest time.Time) {
	for _, user := range t.Users {
		if !user.RenewsAt.IsZero() && (soonest.IsZero() || user.RenewsAt.Before(soonest)) {
			soonest = user.RenewsAt
		}
	}
	return soonest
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

// matches takes the query's words in lower case, and wants each of them somewhere.
func (f filter) matches(t *tenant.Status, words []string) bool {
	if f.State != "" && t.State != f.State || f.Store != "" && t.Store != f.Store {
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
	number, _ := strconv.Atoi(query.Get("page"))
	o.list(number)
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
		o.States = append(o.States, stateCount{State: s, Count: counts[s], Start: start, Width: width})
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
func (o *overview) list(number int) {
	var matches []*tenant.Status
	words := strings.Fields(strings.ToLower(o.Filter.Query))
	for i := range o.Tenants {
		if o.Filter.matches(&o.Tenants[i], words) {
			matches = append(matches, &o.Tenants[i])
		}
	}
	slices.SortStableFunc(matches, func(a, b *tenant.Status) int { return cmp.Compare(report.Urgency(a.State), report.Urgency(b.State)) })
	pages := (len(matches) + pageSize - 1) / pageSize
	number = max(1, min(number, pages))
	o.Matches, o.First, o.Last = len(matches), (number-1)*pageSize+1, min(number*pageSize, len(matches))
	for _, t := range matches[o.First-1 : o.Last] {
		o.Rows = append(o.Rows, tenantRow{t})
	}
	if number > 1 {
		o.Previous = o.Filter.link(number - 1)
	}
	if number < pages {
		o.Next = o.Filter.link(number + 1)
	}
}
