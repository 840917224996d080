package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A command that root runs beside the systemd unit has neither $CREDENTIALS_DIRECTORY nor
// $STATE_DIRECTORY, and must find the same files.
const (
	credentialStore = "/etc/credstore" //nolint:gosec // a folder's name
	systemStateDir  = "/var/lib/grantd"
)

var (
	variable     = regexp.MustCompile(`\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// expand replaces each ${VAR}, and a leading ~/, in a path. It leaves a variable with no value as
// it was typed, and returns its name.
func (l *loader) expand(field, path string) (expanded, unset string) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = "${HOME}/" + rest
	}
	return variable.ReplaceAllStringFunc(path, func(typed string) string {
		name, closed := strings.CutSuffix(typed[len("${"):], "}")
		if !closed || !variableName.MatchString(name) {
			l.Addf(field, "a variable is written ${NAME}, with only letters, digits and _ in the braces")
			return typed
		}
		if value := os.Getenv(name); value != "" {
			return value
		}
		if name == "CREDENTIALS_DIRECTORY" && l.system {
			return credentialStore
		}
		unset = name
		return typed
	}), unset
}

func (l *loader) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.dir, path)
}

// lateFile resolves the path of a file that is read only to connect, and returns the name of a
// variable in it that is not set. Commands that never connect work without that variable, which
// stays in the path so that the error of one that does connect names it.
func (l *loader) lateFile(field string, path *string) (unset string) {
	if *path != "" {
		*path, unset = l.expand(field, *path)
		*path = l.absolute(*path)
	}
	return unset
}

// path resolves a path that must be known at once.
func (l *loader) path(field string, path *string) {
	if unset := l.lateFile(field, path); unset != "" {
		l.Addf(field, "the environment variable %s is not set; set it, or write the path out", unset)
	}
}

// secret checks a pair of keys such as passwordFile and passwordEnv.
func (l *loader) secret(field string, s *Secret) {
	s.unset = l.lateFile(field+"File", &s.File)
	switch {
	case s.Env == "":
	case s.File != "":
		l.Addf(field+"Env", "cannot be set with %sFile; keep one of them", field[strings.LastIndex(field, ".")+1:])
	case !variableName.MatchString(s.Env):
		l.Addf(field+"Env", "must be the name of an environment variable, with no $, and not the secret itself")
	}
}
