package mysql_test

import (
	"bytes"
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

func TestAReadersDumpRestoresIntoANewTenant(t *testing.T) {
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

		// A view names its definer, which only a superuser could keep. The manual has this recipe.
		s.as("owner").allowed("CREATE VIEW ids AS SELECT id FROM items")
		flags = append(flags, "--single-transaction", "--no-tablespaces")
		dump := s.client("mysqldump", s.acme, "reader", nil, flags...)
		s.client("mysql", twin, "owner", regexp.MustCompile(`(?m)^(/\*!50013) DEFINER=[^ ]+`).ReplaceAll(dump, []byte("$1")))
		rows, err := twin.Dial("reader").Read(t.Context(), twin.Container, "ids")
		if err != nil || rows != 1 {
			t.Errorf("the copy's view has %d rows: %v", rows, err)
		}
	})
}
