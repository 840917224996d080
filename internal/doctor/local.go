package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
)

// leastSpace is about what the journal of a few thousand tenants takes.
const leastSpace = 64 << 20

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return strconv.Itoa(uid)
}

func shellWord(s string) string {
	if !strings.ContainsAny(s, " \t\n|&;<>()$`\\\"'*?[#~") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// StateDir checks that the journal can be kept, without making it.
func StateDir(dir string) Check {
	return Check{"state directory", func(ctx context.Context) []check.Finding {
		nearest := dir
		info, err := os.Stat(nearest)
		for errors.Is(err, fs.ErrNotExist) {
			nearest = filepath.Dir(nearest)
			info, err = os.Stat(nearest)
		}
		switch {
		case errors.Is(err, syscall.ENOTDIR), err == nil && !info.IsDir():
			return []check.Finding{check.Fail(dir+" is a file, or lies below one", "set stateDir to a folder")}
		case err == nil:
			err = unix.Faccessat(unix.AT_FDCWD, nearest, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
		}
		if err != nil {
			return []check.Finding{check.Fail(fmt.Sprintf("%s cannot be written: %v", dir, err),
				fmt.Sprintf("run this as the user that runs grantd; if that is %[1]s: install -d -o %[1]s -m 0711 %s", userName(os.Geteuid()), shellWord(dir)))}
		}
		return slices.Concat([]check.Finding{checkSpace(dir, nearest)}, checkOwners(dir, info), checkJournal(ctx, dir))
	}}
}

func checkSpace(dir, existing string) check.Finding {
	var disk unix.Statfs_t
	if err := unix.Statfs(existing, &disk); err != nil {
		return check.Fail(fmt.Sprintf("the free space under %s cannot be read: %v", dir, err), "")
	}
	free := disk.Bavail * uint64(disk.Bsize)
	message := fmt.Sprintf("%s can be written, with %d MiB free", dir, free>>20)
	switch {
	case free < 1<<20:
		return check.Fail("the disk under "+dir+" is full", "free some space, or move stateDir")
	case free < leastSpace:
		return check.Warn(message, "free some space, or move stateDir")
	}
	return check.Pass(message)
}

func ownerOf(info fs.FileInfo) int {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return 0
}

// checkOwners finds files, such as those of a backup that root restored, that the folder's owner could not open.
func checkOwners(dir string, folder fs.FileInfo) []check.Finding {
	entries, _ := os.ReadDir(dir) // a folder that is not there yet has none
	for _, entry := range entries {
		info, err := entry.Info()
		if owner := ownerOf(folder); err == nil && info.Mode().IsRegular() && owner != 0 && ownerOf(info) != owner && info.Mode()&0o060 != 0o060 {
			path := filepath.Join(dir, entry.Name())
			return []check.Finding{check.Fail(fmt.Sprintf("%s does not belong to %s, who owns the folder", path, userName(owner)),
				fmt.Sprintf("find %s -maxdepth 1 -type f -exec chown %s {} +", shellWord(dir), userName(owner)))}
		}
	}
	return nil
}

func checkJournal(ctx context.Context, dir string) []check.Finding {
	journal, err := state.Open(ctx, dir)
	if errors.Is(err, state.ErrNoJournal) {
		return []check.Finding{check.Pass("there is no journal yet; the first pass makes it")}
	}
	var records []state.Record
	if err == nil {
		records, err = journal.Records(ctx, "")
		err = errors.Join(err, journal.Close())
	}
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	message := "the journal reads, and has " + text.Count(len(records), "record")
	if holder, err := state.Holder(dir); err == nil && holder != "" {
		message += "; it is in use by " + holder
	}
	return []check.Finding{check.Pass(message)}
}
