package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// readmeBlocks returns the README's code blocks in a language, from its walk-through on.
func readmeBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	readme, err := os.ReadFile("../README.md")
	must(t, err)
	_, walk, _ := strings.Cut(string(readme), "## Your first tenant")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(walk, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestTheREADMEGetsANewUserToAWorkingTenant(t *testing.T) {
	t.Parallel()
	accounts, scripts, bin := readmeBlocks(t, "sql"), readmeBlocks(t, "sh"), t.TempDir()
	path := strings.Join([]string{bin, filepath.Dir(testenv.Tool(t, "psql")), os.Getenv("PATH")}, string(filepath.ListSeparator))
	follow := func(t *testing.T, dir, script string) string {
		t.Helper()
		shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
		shell.Dir, shell.Env = dir, append(os.Environ(), "GOBIN="+bin, "PATH="+path)
		out, err := shell.CombinedOutput()
		if err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		return string(out)
	}
	follow(t, "..", scripts[0])

	for _, version := range []testenv.Version{testenv.Postgres15, testenv.MySQL84, testenv.MariaDB} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, version, testenv.Options{})
			account, ours := accounts[0], strings.NewReplacer("localhost:5432", server.Address())
			if version.Kind() == tenant.MySQL {
				account, ours = accounts[1], strings.NewReplacer(
					"postgres://grantd@localhost:5432/postgres", "mysql://grantd@"+server.Address(),
					`psql "$DATABASE_URL" -c`, testenv.Tool(t, "mysql")+` -h "$DB_HOST" -P "$DB_PORT" -u "$DB_USER" -p"$DB_PASSWORD" "$DB_NAME" -e`)
			}
			if version == testenv.MariaDB {
				account = strings.Replace(account, "CONNECTION_ADMIN", "CONNECTION ADMIN, DELETE HISTORY", 1)
			}
			server.Exec(t, "", "DROP USER "+testenv.Admin, account)
			contains(t, follow(t, t.TempDir(), ours.Replace(strings.Join(scripts[1:], ""))), "1 tenant, 1 ready", "acme_reports")
		})
	}
}
