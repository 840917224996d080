package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
)

func (s *sink) Doctor(context.Context) []check.Finding {
	self := strconv.Itoa(s.private().uid)
	if u, err := user.LookupId(self); err == nil {
		self = u.Username
	}
	err := s.makeRoot()
	if err == nil {
		err = s.probe(s.private())
	}
	if err == nil && !s.private().grantd.mayWrite(s.dir) {
		err = fmt.Errorf("it does not belong to %s, who owns the state directory", self)
	}
	if err != nil {
		mend := fmt.Sprintf("install -d -o %s -m 0711 %s", self, quote(s.dir))
		if errors.Is(err, syscall.EROFS) {
			mend += "; under systemd, also add ReadWritePaths=" + quote(s.dir) + " with systemctl edit grantd"
		}
		return []check.Finding{check.Fail(fmt.Sprintf("credentials cannot be written to %s: %v", s.dir, err), mend)}
	}
	findings := []check.Finding{check.Pass("credentials can be written to " + s.dir)}
	for _, rule := range s.rules {
		findings = append(findings, s.checkOwner(rule, self))
	}
	return findings
}

// probe writes, reads and removes an empty file.
func (s *sink) probe(a access) error {
	path := filepath.Join(s.dir, hiddenName("doctor"))
	err := writeFile(path, "", a)
	if err == nil {
		_, _, err = readFile(path)
	}
	return cmp.Or(err, os.Remove(path))
}

func (s *sink) checkOwner(rule config.FileOwner, self string) check.Finding {
	reader := "group " + rule.Group
	mend := fmt.Sprintf("usermod -aG %s %s, and restart grantd", rule.Group, self)
	if rule.User != "" {
		reader = "user " + rule.User
		mend = "name only a group, and make grantd a member of it; or give grantd CAP_CHOWN and CAP_DAC_READ_SEARCH"
	}
	a, err := s.owners.Load().resolve(rule)
	if err != nil {
		mend = "groupadd --system " + rule.Group
		if _, ok := errors.AsType[user.UnknownUserError](err); ok {
			mend = "useradd --system " + rule.User
		}
		return check.Fail(err.Error(), mend)
	}
	if err := s.probe(a); err != nil {
		return check.Fail(fmt.Sprintf("credentials for %q cannot be given to %s: %v", rule.Match, reader, err), mend)
	}
	if closed := s.closedFolder(a); closed != "" {
		return check.Fail(
			fmt.Sprintf("%s cannot reach the credentials for %q, because %s is closed to it", reader, rule.Match, closed),
			"chmod go+x "+quote(closed))
	}
	// Root may give a file to any group, so its probe says nothing of the service.
	if a.grantd.borrowed && rule.User == "" && !isMember(a.grantd, a.gid) {
		return check.Warn(fmt.Sprintf("%s is not listed in %s, and can give files only to its own groups", self, reader), mend)
	}
	return check.Pass(fmt.Sprintf("%s can read the credentials for %q", reader, rule.Match))
}

// mayWrite says of a borrowed account what root's own probe cannot.
func (a account) mayWrite(dir string) bool {
	info, err := os.Stat(dir)
	if !a.borrowed || err != nil {
		return err == nil
	}
	uid, gid := ownerOf(info)
	return uid == a.uid || info.Mode()&0o003 == 0o003 || info.Mode()&0o030 == 0o030 && isMember(a, gid)
}

func isMember(a account, gid int) bool {
	var groups []string
	if u, err := user.LookupId(strconv.Itoa(a.uid)); err == nil {
		groups, _ = u.GroupIds() // groups that cannot be read show no membership
	}
	return a.gid == gid || slices.Contains(groups, strconv.Itoa(gid))
}

// closedFolder returns a folder on the way to the credentials that the reader cannot pass, if any.
func (s *sink) closedFolder(a access) string {
	dir, err := filepath.EvalSymlinks(s.dir)
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return dir
		}
		uid, gid := ownerOf(info)
		owns := a.gid == anyGroup && (uid == a.uid || a.uid == 0)
		bit := os.FileMode(0o001)
		if gid == a.gid {
			bit = 0o010
		}
		if !owns && info.Mode()&bit == 0 {
			return dir
		}
	}
	return ""
}
