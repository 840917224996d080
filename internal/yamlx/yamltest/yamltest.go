// Package yamltest holds what the tests of grantd's three YAML formats share.
package yamltest

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/grantd/grantd/internal/tenant"
)

// AsSaved returns a file, by name, in the other ways that editors and people save it. Each means the same.
func AsSaved(t testing.TB, clean string) map[string]string {
	t.Helper()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	return map[string]string{
		"CRLF":                    crlf,
		"BOM":                     "\ufeff" + clean,
		"BOM before a marker":     "\ufeff---\r\n" + crlf,
		"BOM of a joined file":    "# first\n---\n\ufeff" + clean,
		"BOM and marker, joined":  "# first\n\ufeff---\n" + clean,
		"UTF-16 from PowerShell":  utf16(unicode.LittleEndian),
		"UTF-16, big-endian":      utf16(unicode.BigEndian),
		"no last newline":         strings.TrimSuffix(clean, "\n"),
		"trailing spaces":         strings.ReplaceAll(clean, "\n", " \t\n"),
		"blank lines":             strings.ReplaceAll(clean, "\n", "\n  \n"),
		"blank lines with a tab":  strings.ReplaceAll(clean, "\n", "\n\t\n"),
		"comments":                "# Größe\n" + strings.ReplaceAll(clean, "\n", " # why: because\n"),
		"empty documents":         "---\n---\n# nothing\n---\n" + clean + "---\n\n---\n~\n",
		"directive and end mark":  "%YAML 1.1\n---\n" + clean + "...\n",
		"a directive of YAML 1.2": "%YAML 1.2\n---\n" + clean,
		"indented as a whole":     "  " + strings.ReplaceAll(clean, "\n", "\n  "),
	}
}

// Says fails unless there is one problem for each wanted text, in order, that starts with it. A "…" in
// the text stands for any words.
func Says(t testing.TB, problems tenant.Problems, wants ...string) {
	t.Helper()
	ok := len(problems) == len(wants)
	for i := 0; ok && i < len(wants); i++ {
		start, rest, _ := strings.Cut(wants[i], "…")
		ok = strings.HasPrefix(problems[i].Error(), start) && strings.Contains(problems[i].Error(), rest)
	}
	if !ok {
		t.Errorf("got:\n%s\nwant:\n%s", problems, strings.Join(wants, "\n"))
	}
}
