package e2e

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/cloud/cloudtest"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// cloudSite is a site whose store takes only a token from its admin.
type cloudSite struct {
	*site
	front   *cloudtest.Front
	environ []string
	printed strings.Builder
}

func newCloudSite(t *testing.T, authority *cloudtest.Authority) *cloudSite {
	t.Helper()
	s := onPostgres(t)
	return &cloudSite{site: s, front: authority.PostgresFront(t, s.stores["pg"].Server), environ: authority.Environ(t)}
}

func (c *cloudSite) logInBy(identity, caFile string) {
	c.t.Helper()
	must(c.t, os.WriteFile(c.configFile(), fmt.Appendf(nil,
		"name: %s\nsource: {git: {url: %q}}\nstores:\n  pg: {url: \"postgres://%s@%s\", tls: {caFile: %q}, %s}\n",
		c.name, c.repo, testenv.Admin, c.front.Address, caFile, identity), 0o600))
}

// debug runs a command at the debug level, and keeps what it printed.
func (c *cloudSite) debug(status int, args ...string) string {
	c.t.Helper()
	cmd := c.command(append(args, "--log-level=debug")...)
	cmd.Env = append(cmd.Env, c.environ...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		c.t.Fatalf("grantd %v: %v\n%s", args, err, out)
	}
	c.printed.Write(out)
	return string(out)
}

// expectNoToken looks for the signature of each token in all that was printed or stored.
func (c *cloudSite) expectNoToken() {
	c.t.Helper()
	kept := []byte(c.printed.String())
	files, err := filepath.Glob(filepath.Join(c.stateDir(), "journal.db*"))
	must(c.t, err)
	for _, file := range append(files, c.credentialFile(c.tenant("a"), "app")) {
		content, err := os.ReadFile(file)
		must(c.t, err)
		kept = append(kept, content...)
	}
	if len(files) == 0 || len(c.front.Offered()) == 0 {
		c.t.Fatal("there is no journal to search, or no token to search for")
	}
	for _, token := range c.front.Offered() {
		signature := token[strings.LastIndex(token, ".")+1:]
		if query, _ := url.ParseQuery(token); query.Has("X-Amz-Signature") {
			signature = query.Get("X-Amz-Signature")
		}
		if bytes.Contains(kept, []byte(signature)) {
			c.t.Fatalf("a token was printed or stored: %s", token)
		}
	}
}

func TestTheAdminLogsInWithACloudTokenThatIsShownNowhere(t *testing.T) {
	t.Parallel()
	const role = "arn:aws:iam::111122223333:role/db-admin"
	for name, cloud := range map[string]struct{ settings, identity string }{
		"entra":   {"auth: entra", cloudtest.ClientID},
		"aws-iam": {fmt.Sprintf("auth: aws-iam, aws: {region: eu-west-1, roleARN: %q}", role), role},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			authority := cloudtest.Start(t)
			c := newCloudSite(t, authority)
			name := c.declare("a", "pg", owner)
			c.commit()

			t.Log("A server that cannot be verified is sent no token.")
			c.logInBy(cloud.settings, testenv.NewCA(t).CertFile)
			contains(t, c.debug(1, "apply"), "certificate")
			if len(c.front.Offered()) > 0 {
				t.Fatal("the token was sent")
			}

			c.logInBy(cloud.settings, c.front.CAFile)
			c.debug(0, "apply")
			first := c.noteEach(name)[0]
			contains(t, first["DATABASE_URL"], "sslmode=verify-full")

			t.Log("A deleted identity fails the store and locks nobody out, and it recovers by itself.")
			authority.SetDeleted(cloud.identity, true)
			contains(t, c.debug(1, "apply"), cloud.identity)
			contains(t, c.debug(1, "doctor"), cloud.identity, "give grantd a cloud identity")
			if got := c.status().Stores[0].Reason; got != fault.AdminRefused {
				t.Errorf("the store's reason is %q", got)
			}
			expectIntact(t, first)
			authority.SetDeleted(cloud.identity, false)
			authority.Expire()
			c.debug(0, "apply")
			c.debug(0, "rotate", name)
			c.debug(0, "doctor")
			c.expect(tenant.StateReady, "", name)
			expectIntact(t, first, c.login(name, "app"))
			c.expectNoToken()
		})
	}
}

func TestATokenOfTheWrongIdentityIsExplained(t *testing.T) {
	t.Parallel()
	const member = "44444444-4444-4444-8444-444444444444"
	c := newCloudSite(t, cloudtest.Start(t))
	c.declare("a", "pg", owner)
	c.commit()
	c.logInBy("auth: entra", c.front.CAFile)
	c.debug(0, "apply")
	c.logInBy("auth: entra, entra: {clientId: "+member+"}", c.front.CAFile)
	for _, command := range []string{"apply", "doctor"} {
		contains(t, c.debug(1, command), member, cloudtest.IdentityName, `login name tried is "grantd"`, "the group's name")
	}
	c.expectNoToken()
}
