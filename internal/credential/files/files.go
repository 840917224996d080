// Package files delivers credentials as files.
//
// A tenant's folder holds, for a user called app:
//
//	app.env       the keys
//	app           a link to a hidden folder of certificates, so that one rename changes them all
//	.app.RANDOM   that folder; any other such name is being written, or is left over from a crash
package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
)

const envSuffix = ".env"

type sink struct {
	dir    string
	state  string // the state directory
	rules  []config.FileOwner
	owners atomic.Pointer[owners]
}

// New returns a sink that keeps credentials below c.Dir. It does no I/O.
func New(c config.Credentials) credential.Sink {
	s := &sink{dir: c.Dir, state: c.StateDir, rules: c.Owners}
	s.Refresh()
	return s
}

func (s *sink) Refresh() { s.owners.Store(newOwners(s.state, s.rules)) }

func (s *sink) private() access { return s.owners.Load().private() }

func (s *sink) Path(ref credential.Ref, file string) string {
	return filepath.Join(s.dir, ref.Tenant, ref.User, file)
}

// folder is one tenant's folder, as it was when it was listed.
type folder struct {
	path   string
	info   fs.FileInfo         // nil if it is missing
	names  map[string]bool     // of its visible entries: true for what grantd may have made, false for others'
	hidden map[string][]string // by user
	err    error
}

func (f *folder) join(name string) string { return filepath.Join(f.path, name) }

// hiddenName returns a new name for something of this user's.
func hiddenName(user string) string { return "." + user + "." + rand.Text() }

func listFolder(path string) *folder {
	f := &folder{path: path, names: map[string]bool{}, hidden: map[string][]string{}}
	// A link here could lead a command that runs as root to any folder on the machine.
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			f.err = err
		}
		return f
	}
	defer dir.Close()
	entries, listErr := dir.ReadDir(0)
	f.info, err = dir.Stat()
	f.err = errors.Join(listErr, err)
	for _, entry := range entries {
		name := entry.Name()
		if user, ok := hiddenUser(name); ok {
			f.hidden[user] = append(f.hidden[user], name)
		} else {
			f.names[name] = strings.HasSuffix(name, envSuffix) || entry.Type() == fs.ModeSymlink ||
				entry.IsDir() && holdsOnlyCertificates(f.join(name))
		}
	}
	return f
}

// holdsOnlyCertificates recognises what a backup that follows links makes of a user's link. One that cannot
// be listed counts too, so that Read reports it and does not take its key for missing.
func holdsOnlyCertificates(path string) bool {
	entries, err := os.ReadDir(path)
	return err != nil || !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !slices.Contains([]string{credential.CertFile, credential.KeyFile, credential.CAFile}, entry.Name())
	})
}

// hiddenUser recognises what hiddenName made, and not, say, an editor's .app.env.swp.
func hiddenUser(name string) (user string, ok bool) {
	rest, ok := strings.CutPrefix(name, ".")
	user, random, _ := strings.Cut(rest, ".")
	return user, ok && len(random) >= 26 && strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// each calls do for every ref with its tenant's folder, which is listed once. Tenants run side by
// side, and one tenant's refs in order.
func (s *sink) each(ctx context.Context, refs []credential.Ref, do func(i int, f *folder) error) []error {
	errs := make([]error, len(refs))
	byTenant := map[string][]int{}
	for i, ref := range refs {
		if ref.Tenant == "" || ref.User == "" || strings.ContainsAny(ref.Tenant+ref.User, "/.") {
			errs[i] = fmt.Errorf("%q cannot name a credential's file", ref.Tenant+"/"+ref.User)
			continue
		}
		byTenant[ref.Tenant] = append(byTenant[ref.Tenant], i)
	}
	work := make(chan string, len(byTenant))
	for name := range byTenant {
		work <- name
	}
	close(work)
	var group sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(byTenant), 8) {
		group.Go(func() {
			for name := range work {
				f := &folder{err: ctx.Err()}
				if f.err == nil {
					f = listFolder(filepath.Join(s.dir, name))
				}
				for _, i := range byTenant[name] {
					if errs[i] = f.err; f.err == nil {
						errs[i] = do(i, f)
					}
				}
			}
		})
	}
	group.Wait()
	return errs
}
