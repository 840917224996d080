package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"syscall"

	"github.com/grantd/grantd/internal/check"
)

// service is the Unix user that runs the daemon, as a command under sudo sees it.
type service struct {
	uid, gid int
	groups   []int
}

// serviceOf returns the state directory's owner, if this process is root and that is someone else.
func serviceOf(stateDir string) (s service, underSudo bool) {
	info, err := os.Stat(stateDir)
	if err != nil || os.Geteuid() != 0 {
		return s, false
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		s.uid, s.gid = int(stat.Uid), int(stat.Gid)
	}
	if u, err := user.LookupId(strconv.Itoa(s.uid)); err == nil {
		groups, _ := u.GroupIds() // groups that cannot be read give no rights
		for _, group := range groups {
			if gid, err := strconv.Atoi(group); err == nil {
				s.groups = append(s.groups, gid)
			}
		}
	}
	return s, s.uid != 0
}

// hiddenByUnit is what ProtectHome= and PrivateTmp= take from the service.
var hiddenByUnit = regexp.MustCompile(`^/(home|root|run/user|tmp|var/tmp)/`)

// checkReads finds what root can read and the service cannot. Other checks report what is missing.
func (s service) checkReads(paths []string, inUnit bool) (findings []check.Finding) {
	const move = "move it beside the config, and correct its path there"
	name := userName(s.uid)
	err := s.act(func() {
		for _, path := range paths {
			_, statErr := os.Stat(path)
			file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			refusal := fmt.Sprintf("user %s, who runs the service, cannot read %s", name, path)
			switch {
			case errors.Is(statErr, fs.ErrPermission):
				findings = append(findings, check.Fail(refusal+", because a folder above it is closed", move))
			case errors.Is(err, fs.ErrPermission):
				findings = append(findings, check.Fail(refusal, s.letRead(path)))
			case inUnit && hiddenByUnit.MatchString(path):
				findings = append(findings, check.Warn("the systemd unit's sandbox hides "+path, move))
			}
			if err == nil {
				_ = file.Close()
			}
		}
	})
	if err != nil {
		return []check.Finding{check.Warn(fmt.Sprintf("what user %s can read was not checked: %v", name, err), "run grantd doctor as that user")}
	}
	if len(findings) == 0 {
		return []check.Finding{check.Pass(fmt.Sprintf("user %s, who runs the service, can read it and the files that it names", name))}
	}
	return findings
}

func (s service) letRead(path string) string {
	group := strconv.Itoa(s.gid)
	if g, err := user.LookupGroupId(group); err == nil {
		group = g.Name
	}
	return fmt.Sprintf("chgrp -RH %s %s && chmod -R g+rX %[2]s", group, shellWord(path))
}
