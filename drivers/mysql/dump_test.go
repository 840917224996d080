package mysql_test

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/grantd/grantd/drivers/drivertest"
)

// client runs one of the server's own programs with a delivered credential.
func (s *scene) client(program string, tn *drivertest.Tenant, user string, input []byte, flags ...string) []byte {
	s.t.Helper()
	env := tn.Credential(user).Env
	flags = append([]string{"--no-defaults", "--protocol=tcp", "-h", env["DB_HOST"], "-P", env["DB_PORT"], "-u", env["DB_USER"]}, flags...)
	cmd := exec.CommandContext(s.t.Context(), s.server.Tool(s.t, program), append(flags, env["DB_NAME"])...)
	var complaints bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"MYSQL_PWD=" + env["DB_PASSWORD"]}, bytes.NewReader(input), &complaints
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, &complaints)
	}
	return output
}

// withoutDefiners runs the manual's recipe.
func withoutDefiners(t *testing.T, dump []byte) []byte {
	t.Helper()
	manual, err := os.ReadFile("../../docs/mysql.md")
	must(t, err)
	sed := exec.CommandContext(t.Context(), "sh", "-c", regexp.MustCompile(`sed -E '.*'`).FindString(string(manual)))
	sed.Stdin = bytes.NewReader(dump)
	output, err := sed.Output()
	must(t, err)
	return output
}

func TestADumpRestoresIntoANewTenant(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		twin := s.Tenant("twin")
		twin.Declare(staff)
		s.staffed("")
		var flags []string
		if !s.mariaDB() {
			flags = []string{"--set-gtid-purged=OFF"} // or the dump would set the server's variables
		}
		s.client("mysql", twin, "owner", s.client("mysqldump", s.acme, "reader", nil, flags...))
		if rows := s.Count(t, twin.Container, "items"); rows != 1 {
			t.Errorf("the copy has %d rows", rows)
		}

		// A view names its definer, which only a superuser could keep.
		s.as("owner").allowed("CREATE VIEW ids AS SELECT id FROM items")
		flags = append(flags, "--single-transaction", "--no-tablespaces")
		dump := s.client("mysqldump", s.acme, "reader", nil, flags...)
		s.client("mysql", twin, "owner", withoutDefiners(t, dump))
		rows, err := twin.Dial("reader").Read(t.Context(), twin.Container, "ids")
		if err != nil || rows != 1 {
			t.Errorf("the copy's view has %d rows: %v", rows, err)
		}

		const note = "DEFINER=`a`@`b`"
		s.as("owner").allowed("UPDATE items SET note = '"+note+"'", "CREATE PROCEDURE more() INSERT INTO items (id) VALUES (1)",
			"CREATE TRIGGER doubling BEFORE INSERT ON items FOR EACH ROW SET NEW.id = 2 * NEW.id")
		s.client("mysql", twin, "owner", withoutDefiners(t, s.client("mysqldump", s.acme, "owner", nil, append(flags, "--routines")...)))
		if got := s.client("mysql", twin, "owner", []byte("CALL more(); SELECT * FROM items ORDER BY id"), "-N"); string(got) != "1\t"+note+"\n2\tNULL\n" {
			t.Errorf("the copy of the owner's dump gives:\n%s", got)
		}
	})
}
