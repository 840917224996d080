package files

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/grantd/grantd/internal/text"
)

// formatEnv returns KEY=value lines that sh and systemd read alike.
func formatEnv(env map[string]string) (string, error) {
	var b strings.Builder
	b.Grow(256)
	keys := slices.AppendSeq(make([]string, 0, len(env)), maps.Keys(env))
	slices.Sort(keys)
	for _, key := range keys {
		value := env[key]
		if strings.ContainsRune(value, 0) || !utf8.ValidString(value) {
			return "", fmt.Errorf("%s holds bytes that an environment file cannot", key)
		}
		for _, part := range [...]string{key, "=", quote(value), "\n"} {
			b.WriteString(part)
		}
	}
	return b.String(), nil
}

func quote(value string) string {
	if !strings.ContainsFunc(value, needsQuotes) {
		return value
	}
	// Not the usual backslash before a quote: after one, systemd takes every later quote literally.
	return "'" + strings.ReplaceAll(value, "'", `'"'"'`) + "'"
}

// needsQuotes leaves out ? and *, since sh expands no patterns in an assignment.
func needsQuotes(r rune) bool {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '+' <= r && r <= ':' { // nearly all, and a sweep reads every file
		return false
	}
	return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune("|&;<>()$`\\\"'~", r)
}

// parseEnv reads what formatEnv wrote, and what an editor or a person may have made of it. It
// returns nil for a garbled file.
func parseEnv(data []byte) map[string]string {
	data, err := text.Decode(data)
	if err != nil {
		return nil
	}
	env := map[string]string{}
	for rest := string(data); ; {
		rest = strings.TrimSpace(rest)
		if rest == "" {
			return env
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		key, after, ok := strings.Cut(strings.TrimPrefix(rest, "export "), "=")
		if !ok || key == "" || strings.ContainsFunc(key, needsQuotes) {
			return nil
		}
		if env[key], rest, ok = cutWord(after); !ok {
			return nil
		}
	}
}

// cutWord returns the first word of s without its quotes, and what follows it.
func cutWord(s string) (word, rest string, ok bool) {
	for {
		i := strings.IndexAny(s, "'\" \t\r\n")
		if i < 0 {
			return word + s, "", true
		}
		word += s[:i]
		if s[i] != '\'' && s[i] != '"' {
			return word, s[i:], true
		}
		quoted, after, closed := strings.Cut(s[i+1:], s[i:i+1])
		if !closed {
			return "", "", false
		}
		word, s = word+quoted, after
	}
}
