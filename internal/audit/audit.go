// Package audit answers people's questions from the live servers: whether each tenant is isolated,
// who can reach its data and since when, and what is there that grantd does not manage. It takes no
// lock and writes nothing, so it works beside a running daemon.
package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// Auditor is what the questions are asked of.
type Auditor struct {
	Config  *config.Config
	Drivers map[string]drivers.Driver // by store
	Journal *state.Journal            // nil if there is none; the ledgers then say what grantd owns
}

// store is a session, and the ledger as it was last read. Entries are decoded only when they are
// asked for, which a question about one tenant in thousands depends on.
type store struct {
	drivers.Session
	config   config.Store
	instance *config.Config
	entries  []drivers.Entry
}

// open connects to a store and reads its ledger. The caller closes it.
func (a *Auditor) open(ctx context.Context, name string) (*store, error) {
	driver := a.Drivers[name]
	if driver == nil {
		return nil, fmt.Errorf("there is no store %q in %s, which has %s", name, a.Config.Path, strings.Join(a.storeNames(), ", "))
	}
	session, err := driver.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", name, err)
	}
	s := &store{Session: session, config: a.Config.Stores[name], instance: a.Config}
	if err := s.readLedger(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *store) readLedger(ctx context.Context) (err error) {
	if s.entries, err = s.ReadLedger(ctx, drivers.AllInstances); err != nil {
		return fmt.Errorf("store %s: read ledger: %w", s.config.Name, err)
	}
	return nil
}

func (a *Auditor) storeNames() []string { return slices.Sorted(maps.Keys(a.Config.Stores)) }

// journaled returns the journal's records of one tenant name, or all of them if the name is empty.
func (a *Auditor) journaled(ctx context.Context, name string) ([]state.Record, error) {
	if a.Journal == nil {
		return nil, nil
	}
	return a.Journal.Records(ctx, name)
}

func (a *Auditor) statuses(ctx context.Context, name string) ([]tenant.Status, error) {
	if a.Journal == nil {
		return nil, nil
	}
	return a.Journal.Statuses(ctx, name)
}

// storesOf returns the stores to look on for a tenant: those that the journal names, or else all.
func (a *Auditor) storesOf(name string, journaled []state.Record) []string {
	var names []string
	for _, r := range journaled {
		if r.Tenant == name && r.Phase != tenant.Deleted && !slices.Contains(names, r.Spec.Store) {
			names = append(names, r.Spec.Store)
		}
	}
	if len(names) == 0 {
		return a.storeNames()
	}
	return names
}

// records returns every instance's records on the store, by tenant and without tombstones. Of the
// journal's copy and the ledger's, the higher counter wins. Given names, it reads only the ledger's
// entries that hold text starting with one of them.
func (s *store) records(journaled []state.Record, names ...string) ([]*tenant.Record, error) {
	byID := map[string]*tenant.Record{}
	for _, r := range journaled {
		if r.Spec.Store == s.config.Name {
			byID[r.ID] = r.Record
		}
	}
	needles := make([][]byte, len(names))
	for i, name := range names {
		quoted, _ := json.Marshal(name) //nolint:errchkjson // a string always has a JSON form
		needles[i] = quoted[:len(quoted)-1]
	}
	for _, entry := range s.entries {
		mentioned := len(names) == 0 || slices.ContainsFunc(needles, func(needle []byte) bool { return bytes.Contains(entry.Body, needle) })
		if known := byID[entry.ID]; !mentioned || known != nil && known.Counter >= entry.Counter {
			continue
		}
		r, err := tenant.DecodeRecord(entry.Body)
		if err != nil {
			return nil, fmt.Errorf("store %s: read ledger entry %q: %w", s.config.Name, entry.ID, err)
		}
		if !s.owns(r) || s.instance.Stores[r.Spec.Store].Kind == "" {
			r.Spec.Store = s.config.Name // under another instance's name for the store, or a former one
		}
		byID[r.ID] = r
	}
	maps.DeleteFunc(byID, func(_ string, r *tenant.Record) bool { return r.Phase == tenant.Deleted })
	return slices.SortedFunc(maps.Values(byID), func(a, b *tenant.Record) int {
		return cmp.Or(strings.Compare(a.Tenant, b.Tenant), a.CreatedAt.Compare(b.CreatedAt))
	}), nil
}

// owns reports whether a record is this instance's, under this store's name. One server may be two
// stores, or a clone of another.
func (s *store) owns(r *tenant.Record) bool {
	return r.Instance == s.instance.Name && (r.Spec.Store == s.config.Name || s.instance.Stores[r.Spec.Store].Kind == "")
}

// holder is the tenant, and the user if any, that a login or role belongs to.
type holder struct {
	record *tenant.Record
	user   *tenant.UserRecord
}

// holders indexes records by the logins and roles that are theirs. A name that a record has only
// reserved may be a stranger's.
func holders(records []*tenant.Record) map[string]holder {
	index := map[string]holder{}
	for _, r := range records {
		index[r.OwnerRole] = holder{record: r}
		for i := range r.Users {
			u := &r.Users[i]
			for slot, claimed := range u.Claimed {
				if claimed {
					index[u.Login(slot)], index[u.Names.Role] = holder{r, u}, holder{r, u}
				}
			}
			for _, login := range u.FormerLogins {
				index[login] = holder{r, u}
			}
		}
	}
	delete(index, "")
	return index
}

func unknownTenant(name string) error {
	return fmt.Errorf("no store has a tenant %q of this instance; `grantd status` lists them", name)
}
