package mysql

import (
	"context"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Both servers write the names in a routine's grant to mysql.procs_priv as if their bytes were
// Latin-1. So a grant with any other than ASCII in its routine, database or login works only until
// the table is next loaded, at a restart. Its row then stays, grants nothing and cannot be revoked.

// garble spells as that table does those of the names that it changes. The servers' latin1 is
// Windows-1252 with its gaps filled.
func garble(names []string) []string {
	var garbled []string
	for _, name := range names {
		if len(name) == utf8.RuneCountInString(name) {
			continue
		}
		stored := make([]rune, len(name))
		for i, b := range []byte(name) {
			if stored[i] = charmap.Windows1252.DecodeByte(b); stored[i] == utf8.RuneError {
				stored[i] = rune(b)
			}
		}
		garbled = append(garbled, string(stored))
	}
	return garbled
}

// ungarble returns the name that was meant.
func ungarble(stored string) string {
	var meant []byte
	for _, c := range stored {
		b, ok := charmap.Windows1252.EncodeRune(c)
		if c <= 0xff {
			b, ok = byte(c), true
		}
		if !ok {
			return stored
		}
		meant = append(meant, b)
	}
	if !utf8.Valid(meant) {
		return stored
	}
	return string(meant)
}

// addRoutineGrant sets a garbled row aside, for addGarbled to ask about.
func (c *catalog) addRoutineGrant(stored grant) {
	meant := stored
	meant.holder.user, meant.object.Database, meant.object.Name = ungarble(stored.holder.user), ungarble(stored.object.Database), ungarble(stored.object.Name)
	if meant == stored {
		c.add(stored, true)
	} else {
		c.garbled[meant.holder] = append(c.garbled[meant.holder], meant)
	}
}

// addGarbled adds those garbled grants that are still in force, which only SHOW GRANTS can tell.
func (s *session) addGarbled(ctx context.Context, c *catalog) error {
	for holder, grants := range c.garbled {
		err := s.read(ctx, s.pool, query{"SHOW GRANTS FOR " + c.quote(holder), func(row []string) error {
			for _, g := range grants {
				if strings.Contains(strings.ToLower(row[0]), strings.ToLower(" ON "+c.on(g.object)+" TO "+identifier(holder.user))) {
					c.add(g, true)
				}
			}
			return nil
		}})
		if err != nil && !isCode(err, errNoSuchGrant) { // the row has outlived its account
			return err
		}
	}
	return nil
}
