package postgres

import (
	"strings"
	"unicode"
)

const (
	searchPath  = "search_path"
	roleSetting = "role"
)

// isList reports whether the server takes a setting as a list of names, and stores each quoted.
func isList(setting string) bool {
	switch setting {
	case searchPath, "temp_tablespaces", "local_preload_libraries", "session_preload_libraries":
		return true
	}
	return false
}

// splitList reads a list of names as the server does. It returns at least one.
func splitList(value string) []string {
	var names []string
	for more := true; more; {
		name, rest, quoted := cutName(strings.TrimSpace(value), ",")
		if !quoted {
			name = strings.Map(lowerASCII, strings.TrimSpace(name))
		}
		names = append(names, name)
		_, value, more = strings.Cut(rest, ",")
	}
	return names
}

func lowerASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return r
	}
	return unicode.ToLower(r)
}

// listItem quotes a name only if splitList needs that.
func listItem(name string) string {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return ident(name)
	}
	return name
}

// setting is what a login's connections start with, spelled alike whether declared or stored.
type setting struct{ name, value string }

func newSetting(name, value string) setting {
	if name = strings.ToLower(name); isList(name) {
		value = list(splitList(value), listItem)
	}
	return setting{name, value}
}

func (s setting) sql() string {
	if isList(s.name) {
		return ident(s.name) + " = " + list(splitList(s.value), literal)
	}
	return ident(s.name) + " = " + literal(s.value)
}
