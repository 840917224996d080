package mysql

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // mysql_native_password is defined by it, and the passwords are 130 random bits
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"

	"github.com/grantd/grantd/internal/secret"
)

// The authentication plugins that grantd knows.
const (
	cachingPlugin = "caching_sha2_password"
	sha256Plugin  = "sha256_password"
	nativePlugin  = "mysql_native_password"
	awsPlugin     = "AWSAuthenticationPlugin"
	entraPlugin   = "aad_auth"
)

const (
	cachingPrefix = "$A$005$" // the rounds, in thousands
	sha256Prefix  = "$5$"
	cryptRounds   = 5000
	saltLength    = 20
	saltPrefix    = "gd."
	cryptLength   = 43
	nativeLength  = 40
	cryptAlphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// hash is one way to log in to an account: a plugin, and what it has stored.
type hash struct{ plugin, stored string }

// recentCrypts keeps the slow part of hashes by their salts, because a new password is hashed for
// its mark and soon again for its account.
type recentCrypts struct {
	mu     sync.Mutex
	bySalt map[string]string
}

func (r *recentCrypts) of(password []byte, salt string) string {
	const most = 4096
	r.mu.Lock()
	crypt, known := r.bySalt[salt]
	r.mu.Unlock()
	if known {
		return crypt
	}
	crypt = shaCrypt(password, []byte(salt))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bySalt == nil || len(r.bySalt) >= most {
		r.bySalt = map[string]string{}
	}
	r.bySalt[salt] = crypt
	return crypt
}

// hashPassword always gives one password the same hash, so that a survey can know it again by its
// mark. Deriving the salt loses nothing, because no two of grantd's passwords are alike.
func (f flavour) hashPassword(plugin string, password secret.Text) hash {
	text := []byte(password.Reveal())
	if plugin == nativePlugin {
		once := sha1.Sum(text)     //nolint:gosec // see the import
		twice := sha1.Sum(once[:]) //nolint:gosec // see the import
		return hash{plugin, "*" + hex.EncodeToString(twice[:])}
	}
	salt := (saltPrefix + digest("salt\x00"+password.Reveal()))[:saltLength]
	return saltedHash(plugin, salt, f.crypts.of(text, salt))
}

func saltedHash(plugin, salt, crypt string) hash {
	if plugin == sha256Plugin {
		return hash{plugin, sha256Prefix + salt + "$" + crypt}
	}
	return hash{plugin, cachingPrefix + salt + crypt}
}

// noPassword is a hash of the right shape that no password has. An empty one would let anybody in.
func noPassword(plugin string) hash {
	if plugin == nativePlugin {
		return hash{plugin, "*" + strings.Repeat("f", nativeLength)}
	}
	return saltedHash(plugin, saltPrefix+strings.Repeat("0", saltLength-len(saltPrefix)), strings.Repeat(".", cryptLength))
}

func passwordPlugin(plugin string) bool {
	return plugin == cachingPlugin || plugin == sha256Plugin || plugin == nativePlugin
}

// core is the part of a hash that depends on the password. The two salted plugins share it.
func (h hash) core() string {
	switch h.plugin {
	case cachingPlugin:
		return strings.TrimPrefix(h.stored, cachingPrefix)
	case sha256Plugin:
		return strings.Replace(strings.TrimPrefix(h.stored, sha256Prefix), "$", "", 1)
	case nativePlugin:
		return strings.ToLower(h.stored)
	}
	return ""
}

// madeByGrantd tells grantd's hashes from the server's own, which have random salts or capitals.
func (h hash) madeByGrantd() bool {
	if h.plugin == nativePlugin {
		return h.stored != "" && h.stored == h.core()
	}
	return strings.HasPrefix(h.core(), saltPrefix)
}

// Mark digests a password's hash under each plugin that an account may use.
func (s *session) Mark(password secret.Text) string { return s.flavour.mark(password) }

func (f flavour) mark(password secret.Text) string {
	mark := digest(f.hashPassword(nativePlugin, password).core())
	if !f.mariaDB {
		mark += "." + digest(f.hashPassword(cachingPlugin, password).core())
	}
	return mark
}

func (h hash) hasMark(mark string) bool { return strings.Contains(mark, digest(h.core())) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// shaCrypt is SHA-256-crypt. Go's crypt libraries cut the salt to the standard 16 bytes, and MySQL's has 20.
func shaCrypt(password, salt []byte) string {
	sum := func(parts ...[]byte) []byte {
		s := sha256.Sum256(bytes.Join(parts, nil))
		return s[:]
	}
	stretch := func(block []byte, length int) []byte { return bytes.Repeat(block, length/len(block)+1)[:length] }

	alternate := sum(password, salt, password)
	start := [][]byte{password, salt, stretch(alternate, len(password))}
	for n := len(password); n > 0; n >>= 1 {
		if n&1 == 1 {
			start = append(start, alternate)
		} else {
			start = append(start, password)
		}
	}
	state := [sha256.Size]byte(sum(start...))
	p := stretch(sum(bytes.Repeat(password, len(password))), len(password))
	s := stretch(sum(bytes.Repeat(salt, 16+int(state[0]))), len(salt))

	var input []byte
	for round := range cryptRounds {
		first, last := state[:], p
		if round%2 == 1 {
			first, last = last, first
		}
		input = append(input[:0], first...)
		if round%3 != 0 {
			input = append(input, s...)
		}
		if round%7 != 0 {
			input = append(input, p...)
		}
		input = append(input, last...)
		state = sha256.Sum256(input)
	}
	return encodeCrypt(state)
}

// encodeCrypt writes the bytes in the algorithm's shuffled order, three at a time, low bits first.
func encodeCrypt(state [sha256.Size]byte) string {
	var text []byte
	put := func(group, characters int) {
		for range characters {
			text = append(text, cryptAlphabet[group%64])
			group /= 64
		}
	}
	for i := range 10 {
		first := i * 21
		put(int(state[first%30])<<16|int(state[(first+10)%30])<<8|int(state[(first+20)%30]), 4)
	}
	put(int(state[31])<<8|int(state[30]), 3)
	return string(text)
}
