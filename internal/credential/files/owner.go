package files

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
)

// anyGroup is also how chown spells "leave the group".
const anyGroup = -1

// account is the Unix user that grantd runs as. For root it is the owner of the state directory, or of
// the nearest folder above it, so that a command under sudo leaves nothing that the service cannot open.
type account struct {
	uid, gid int
	borrowed bool // by root
}

func accountFor(dir string) account {
	if os.Geteuid() != 0 {
		return account{uid: os.Geteuid(), gid: anyGroup}
	}
	for dir = filepath.Clean(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil {
			uid, gid := ownerOf(info)
			return account{uid: uid, gid: gid, borrowed: uid != 0}
		}
	}
	return account{gid: anyGroup}
}

// own gives the account something that this process has just made.
func (a account) own(path string) error {
	if !a.borrowed {
		return nil
	}
	return os.Lchown(path, a.uid, a.gid)
}

// access says who may read a credential.
type access struct {
	grantd   account
	uid, gid int
	shared   bool // with anyone but grantd
}

func (a access) fileMode() fs.FileMode {
	if a.gid != anyGroup {
		return 0o640
	}
	return 0o600
}

// folderMode lets others pass through but not list. Folders stay grantd's, so that an application
// can plant no link for grantd to follow.
func (a access) folderMode() fs.FileMode {
	if a.shared {
		return 0o711
	}
	return 0o700
}

func (a access) matches(info fs.FileInfo) bool {
	uid, gid := ownerOf(info)
	return info.Mode() == a.fileMode() && uid == a.uid && (a.gid == anyGroup || gid == a.gid)
}

// fitsFolder reports whether the reader can pass through a tenant's folder, which other users'
// credentials share, and nobody else can list or change it.
func (a access) fitsFolder(info fs.FileInfo) bool {
	return info.Mode().Perm() == 0o711 || info.Mode().Perm() == a.folderMode()
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := statOf(info)
	return int(stat.Uid), int(stat.Gid)
}

func statOf(info fs.FileInfo) *syscall.Stat_t {
	return info.Sys().(*syscall.Stat_t) //nolint:forcetypeassert // so it is on every Unix
}

// owners turns the config's rules into numbers. One serves a single pass, since an application's
// Unix user may be made after grantd starts.
type owners struct {
	rules    []config.FileOwner
	private  func() access            // for a credential that no rule matches
	resolved []func() (access, error) // for each rule
}

func newOwners(stateDir string, rules []config.FileOwner) *owners {
	o := &owners{rules: rules, private: sync.OnceValue(func() access {
		self := accountFor(stateDir)
		return access{grantd: self, uid: self.uid, gid: anyGroup}
	})}
	for _, rule := range rules {
		o.resolved = append(o.resolved, sync.OnceValues(func() (access, error) { return o.resolve(rule) }))
	}
	return o
}

func (o *owners) of(ref credential.Ref) (access, error) {
	for i, rule := range o.rules {
		if doublestar.MatchUnvalidated(rule.Match, ref.Tenant+"/"+ref.User) {
			return o.resolved[i]()
		}
	}
	return o.private(), nil
}

func (o *owners) resolve(rule config.FileOwner) (access, error) {
	a := o.private()
	a.shared = rule.User != "" || rule.Group != ""
	var err error
	if rule.User != "" {
		a.uid, err = lookupID(rule.User, user.Lookup, func(u *user.User) string { return u.Uid })
	}
	if rule.Group != "" && err == nil {
		a.gid, err = lookupID(rule.Group, user.LookupGroup, func(g *user.Group) string { return g.Gid })
	}
	if err != nil {
		return access{}, fmt.Errorf("credentials.owners for %q: %w; create it, or give its number", rule.Match, err)
	}
	return a, nil
}

func lookupID[T any](name string, lookup func(string) (T, error), id func(T) string) (int, error) {
	if number, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(number), nil
	}
	found, err := lookup(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(id(found))
}
