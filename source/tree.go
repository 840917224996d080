package source

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"strings"
)

// Kind says what a Node is.
type Kind uint8

// The kinds. KindOther is whatever holds nothing to read: a submodule, a pipe, a device.
const (
	KindFile Kind = iota
	KindFolder
	KindLink
	KindOther
)

// Node is an entry of a folder, a commit or an archive. A source supplies nodes and follows no link
// itself, so that Scope alone decides what is read.
type Node interface {
	Name() string
	Kind() Kind
	// Children lists a folder, in any order.
	Children() ([]Node, error)
	// Target returns where a link points, slash-separated.
	Target() (string, error)
	// Stat returns a file's size, and its hash if that can be told without reading it.
	Stat() (size int64, hash string, err error)
	// Read returns a file's content and hash. It comes after Stat, and returns no more than Stat said.
	Read() (data []byte, hash string, err error)
}

// IsYAML reports whether a file's name marks it as one that may hold declarations.
func IsYAML(name string) bool {
	ext := path.Ext(name)
	return strings.EqualFold(ext, ".yaml") || strings.EqualFold(ext, ".yml")
}

// Hash is the hash of a file whose source has none of its own.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
