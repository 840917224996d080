package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
)

// staged is a credential that is written under hidden names, and not yet in place.
type staged struct {
	folder  *folder
	user    string
	env     string   // the hidden name of the new .env file
	certs   string   // of the new folder of certificates, if there are any
	link    string   // of a link to that folder
	written []string // every path that must reach the disk before a rename
}

// Write syncs twice for the whole batch: before the renames, so that no name ever points at lost
// content, and after them, so that the caller may retire the old password.
func (s *sink) Write(ctx context.Context, deliveries []credential.Delivery) []error {
	refs := make([]credential.Ref, len(deliveries))
	for i, d := range deliveries {
		refs[i] = d.Ref
	}
	rootErr := s.makeRoot()
	all := make([]staged, len(deliveries))
	errs := s.each(ctx, refs, func(i int, f *folder) error {
		if rootErr != nil {
			return rootErr
		}
		want, err := s.owners.Load().of(refs[i])
		if err != nil {
			return err
		}
		all[i] = staged{folder: f, user: refs[i].User}
		return all[i].write(deliveries[i].Credential, want)
	})
	syncBatch(errs, func(i int) []string { return all[i].written })
	for i := range all {
		if errs[i] == nil {
			errs[i] = all[i].commit()
		}
		if errs[i] != nil {
			all[i].discard()
		}
	}
	syncBatch(errs, func(i int) []string { return []string{all[i].folder.path, s.dir} })
	for i := range all {
		if errs[i] == nil {
			errs[i] = all[i].folder.remove(all[i].folder.hidden[all[i].user]...)
		}
		if errs[i] != nil {
			errs[i] = fmt.Errorf("write credential: %w", errs[i])
		}
	}
	return errs
}

// makeRoot creates the credentials folder. One that exists is the operator's, so it is only ever
// opened for passing through, and only if the config names owners.
func (s *sink) makeRoot() error {
	a := s.private()
	a.shared = len(s.rules) > 0
	info, err := os.Stat(s.dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return a.grantd.makeFolders(s.dir, a.folderMode())
	case err == nil && a.shared && info.Mode()&0o011 != 0o011:
		if uid, _ := ownerOf(info); uid == a.uid {
			return os.Chmod(s.dir, info.Mode()|0o011)
		}
	}
	return err
}

// makeFolders is a durable os.MkdirAll that ignores the umask.
func (a account) makeFolders(path string, mode fs.FileMode) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := a.makeFolders(parent, mode); err != nil {
			return err
		}
	}
	if err := a.makeFolder(path, mode); err != nil {
		return err
	}
	return syncPath(parent, (*os.File).Sync)
}

func (a account) makeFolder(path string, mode fs.FileMode) error {
	err := os.Mkdir(path, mode)
	if err == nil {
		err = a.own(path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, mode)
}

func (st *staged) write(c credential.Credential, want access) error {
	env, err := formatEnv(c.Env)
	if err != nil {
		return err
	}
	f := st.folder
	if own, exists := f.names[st.user]; exists && !own && len(c.Files) > 0 {
		return fault.New(fault.Conflict, fmt.Errorf("%s is not grantd's, and is where the certificates go; move it away", f.join(st.user)))
	}
	if f.info == nil || !want.fitsFolder(f.info) {
		if err := f.prepare(want); err != nil {
			return err
		}
	}
	st.env = hiddenName(st.user)
	if err := st.writeFile(f.join(st.env), env, want); err != nil || len(c.Files) == 0 {
		return err
	}
	st.certs, st.link = hiddenName(st.user), hiddenName(st.user)
	if err := want.grantd.makeFolder(f.join(st.certs), want.folderMode()); err != nil {
		return err
	}
	for name, content := range c.Files {
		if err := st.writeFile(filepath.Join(f.path, st.certs, name), content, want); err != nil {
			return err
		}
	}
	st.written = append(st.written, f.join(st.certs), f.path)
	if err := os.Symlink(st.certs, f.join(st.link)); err != nil {
		return err
	}
	return want.grantd.own(f.join(st.link))
}

// prepare creates the folder or mends its mode. It never closes a way through, which another
// user's application may depend on.
func (f *folder) prepare(want access) (err error) {
	mode := want.folderMode()
	if f.info != nil && f.info.Mode()&0o011 != 0 {
		mode |= 0o011
	}
	if err := want.grantd.makeFolder(f.path, mode); err != nil {
		return err
	}
	f.info, err = os.Stat(f.path)
	return err
}

func (st *staged) writeFile(path, content string, want access) error {
	st.written = append(st.written, path)
	return writeFile(path, content, want)
}

// writeFile hands a new file over before it holds anything, so that no other group sees a secret.
func writeFile(path, content string, want access) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := want.grantd.own(path); err != nil {
		return err
	}
	if want.shared {
		// The group first and the user last: only a file's owner may change its mode.
		if err := errors.Join(file.Chown(-1, want.gid), file.Chmod(want.fileMode()), file.Chown(want.uid, -1)); err != nil {
			return fmt.Errorf("give the file to its reader (grantd doctor says how): %w", err)
		}
	}
	_, err = file.WriteString(content)
	return err
}

// commit puts the certificates in place first, so that the .env file never names a missing one.
func (st *staged) commit() error {
	f := st.folder
	if st.certs != "" {
		// A rename cannot replace a real folder, such as a backup restored without its links.
		if info, err := os.Lstat(f.join(st.user)); err == nil && info.IsDir() {
			aside := hiddenName(st.user)
			if err := os.Rename(f.join(st.user), f.join(aside)); err != nil {
				return err
			}
			f.hidden[st.user] = append(f.hidden[st.user], aside)
		}
		if err := os.Rename(f.join(st.link), f.join(st.user)); err != nil {
			return err
		}
	}
	stale := st.certs == "" && f.names[st.user]
	st.certs = "" // in use now, so never to be discarded
	if err := os.Rename(f.join(st.env), f.join(st.user+envSuffix)); err != nil || !stale {
		return err
	}
	return f.remove(st.user)
}

// discard gives back the space of a failed write. What it cannot remove, the next write does.
func (st *staged) discard() {
	for _, name := range []string{st.env, st.certs, st.link} {
		if name != "" {
			_ = st.folder.remove(name)
		}
	}
}

func (f *folder) remove(names ...string) error {
	for _, name := range names {
		if err := os.RemoveAll(f.join(name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) Remove(ctx context.Context, refs []credential.Ref) []error {
	changed := make([][]string, len(refs))
	errs := s.each(ctx, refs, func(i int, f *folder) error {
		if f.info == nil {
			return nil
		}
		user := refs[i].User
		names := []string{user + envSuffix}
		if f.names[user] {
			names = append(names, user)
		}
		if err := f.remove(append(names, f.hidden[user]...)...); err != nil {
			return err
		}
		changed[i] = []string{f.path, s.dir}
		// This fails, as it should, while the folder holds anything else.
		_ = syscall.Rmdir(f.path)
		return nil
	})
	syncBatch(errs, func(i int) []string { return changed[i] })
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("remove credential: %w", err)
		}
	}
	return errs
}
