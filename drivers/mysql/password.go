package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// Lists of hashes run from the newest to the oldest. A target's passwords run the other way.

// inherited reports whether a password stands for whatever an adopted login came with.
func inherited(p drivers.Password) bool { return p == drivers.Password{} }

// usable leaves out the stand-in for no password.
func usable(hashes []hash) []hash {
	return slices.DeleteFunc(slices.Clone(hashes), func(h hash) bool { return h == noPassword(h.plugin) })
}

// find returns, for each password, the live hashes that stand for it.
func (f flavour) find(passwords []drivers.Password, live []hash) [][]hash {
	found, rest := make([][]hash, len(passwords)), usable(live)
	for i, p := range passwords {
		if inherited(p) {
			continue
		}
		if p.Mark == "" {
			p.Mark = f.mark(p.Text)
		}
		if at := slices.IndexFunc(rest, func(h hash) bool { return h.hasMark(p.Mark) }); at >= 0 {
			found[i] = []hash{rest[at]}
			rest = slices.Delete(rest, at, at+1)
		}
	}
	if i := slices.IndexFunc(passwords, inherited); i >= 0 && len(rest) > 0 {
		// A rotation that was cut short leaves a hash of grantd's that no record remembers.
		found[i] = slices.DeleteFunc(slices.Clone(rest), hash.madeByGrantd)
		switch {
		case len(found[i]) == 0:
			found[i] = rest[len(rest)-1:]
		case !f.mariaDB:
			found[i] = found[i][:1]
		}
	}
	return found
}

// hasPasswords reports whether an account has exactly a login's passwords.
func (f flavour) hasPasswords(login *drivers.Login, a *account) bool {
	if len(login.Passwords) == 1 && inherited(login.Passwords[0]) {
		return true
	}
	kept := 0
	for i, found := range f.find(login.Passwords, a.hashes) {
		if len(found) == 0 && login.Passwords[i].Text != "" {
			return false
		}
		kept += len(found)
	}
	return kept == len(usable(a.hashes)) && !a.expired
}

// hashesFor returns the hashes that one of a login's accounts should have. A password that grantd
// cannot hash again is copied from the account itself, or else from the login's other accounts.
func (f flavour) hashesFor(login *drivers.Login, own []hash, others [][]hash) ([]hash, error) {
	found := f.find(login.Passwords, own)
	for _, other := range others {
		// No password at all is never carried to another host.
		other = slices.DeleteFunc(slices.Clone(other), func(h hash) bool { return h.stored == "" })
		for i, copied := range f.find(login.Passwords, other) {
			if len(found[i]) == 0 {
				found[i] = copied
			}
		}
	}

	plugin := f.pluginFor(login, own, slices.Concat(found...))
	var hashes []hash
	for i, p := range slices.Backward(login.Passwords) {
		if p.Text != "" && (len(found[i]) == 0 || found[i][0].plugin != plugin) {
			found[i] = []hash{f.hashPassword(plugin, p.Text)}
		}
		hashes = append(hashes, found[i]...)
	}
	if len(hashes) == 0 {
		return []hash{noPassword(plugin)}, nil
	}
	old, has := hashes[len(hashes)-1], "has no password"
	switch {
	case f.mariaDB || len(hashes) == 1 || old.plugin == plugin && old.stored != "":
		return hashes, nil
	case login.Revoking:
		return hashes[:1], nil
	case old.plugin != plugin:
		has = "uses " + old.plugin
	}
	return nil, fault.New(fault.NoFreeSlot, fmt.Errorf("login %q %s, and MySQL cannot keep that beside a new password: use rotate --revoke", login.Name, has))
}

// pluginFor chooses the plugin for new hashes. MySQL has one for both of an account's passwords, and
// an adopted login's clients may speak no other than the one it came with.
func (f flavour) pluginFor(login *drivers.Login, own, kept []hash) string {
	switch {
	case f.mariaDB:
		return nativePlugin
	case len(kept) > 0 && passwordPlugin(kept[0].plugin):
		return kept[0].plugin
	case login.Adopted && len(own) > 0 && passwordPlugin(own[0].plugin):
		return own[0].plugin
	}
	return cachingPlugin
}

// identified is the clause that gives an account these hashes. MySQL takes only one.
func (f flavour) identified(hashes []hash, spell func(stored string) string) string {
	intro, using := "IDENTIFIED WITH ", " AS "
	if f.mariaDB {
		intro, using = "IDENTIFIED VIA ", " USING "
	}
	ways := make([]string, len(hashes))
	for i, h := range hashes {
		if ways[i] = identifier(h.plugin); h.stored != "" {
			ways[i] += using + spell(h.stored)
		}
	}
	return intro + strings.Join(ways, " OR ")
}

// noHistory takes an account out of the server's password history, which fails a statement that
// names an account twice. A random password has no use for it.
const noHistory = " PASSWORD HISTORY 0 PASSWORD REUSE INTERVAL 0 DAY"

// setHashes is the statement that leaves an account with exactly these hashes, however often it
// runs. A plain RETAIN CURRENT PASSWORD would lose the old password when replayed.
func (f flavour) setHashes(id accountID, hashes []hash, spell func(string) string) string {
	name := f.quote(id)
	switch {
	case f.mariaDB:
		return fmt.Sprintf("ALTER USER %s %s", name, f.identified(hashes, spell))
	case len(hashes) == 1:
		return fmt.Sprintf("ALTER USER %s %s, %[1]s DISCARD OLD PASSWORD"+noHistory, name, f.identified(hashes, spell))
	}
	return fmt.Sprintf("ALTER USER %s %s, %[1]s %[3]s RETAIN CURRENT PASSWORD"+noHistory, name, f.identified(hashes[1:], spell), f.identified(hashes[:1], spell))
}
