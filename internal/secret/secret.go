// Package secret holds passwords and keys in types that never print them.
package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

const hidden = "[secret]"

// Text is a password, token or private key. It prints, logs and marshals as a placeholder.
type Text string

// NewPassword returns 130 random bits in characters that need no quoting in a shell, URL or DSN.
// The fixed start supplies the character classes that servers' password policies ask for.
func NewPassword() Text { return Text("g7_" + rand.Text()) }

// Reveal returns the text itself, for a server or a delivered credential.
func (t Text) Reveal() string { return string(t) }

func (Text) String() string { return hidden }

// GoString hides the text from %#v.
func (Text) GoString() string { return hidden }

// MarshalText hides the text from JSON and from logs.
func (Text) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Key is what a login proves itself with: a password, or a certificate with its private key.
// It is empty for a cloud identity.
type Key struct {
	Password    Text
	Certificate string // PEM
	PrivateKey  Text   // PEM
}

// Fingerprint identifies a key. It needs no salt or stretching, because grantd's keys are random.
func (k Key) Fingerprint() string {
	sum := sha256.Sum256([]byte(k.Password.Reveal() + "\x00" + k.Certificate + "\x00" + k.PrivateKey.Reveal()))
	return hex.EncodeToString(sum[:16])
}
