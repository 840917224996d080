package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/doctor"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// rewriteConfig replaces some text of the config, until it is next written whole.
func (s *site) rewriteConfig(from, to string) {
	s.t.Helper()
	config, err := os.ReadFile(s.configFile())
	must(s.t, err)
	contains(s.t, string(config), from)
	must(s.t, os.WriteFile(s.configFile(), []byte(strings.ReplaceAll(string(config), from, to)), 0o600))
}

// diagnosis returns what doctor finds of a subject with one result.
func (s *site) diagnosis(subject string, result check.Result, flags ...string) []check.Finding {
	s.t.Helper()
	found, err := decode[doctor.Report](s, append([]string{"doctor"}, flags...)...)
	must(s.t, err)
	i := slices.IndexFunc(found.Sections, func(section doctor.Section) bool { return section.Subject == subject })
	if i < 0 {
		s.t.Fatalf("doctor did not check %s: %+v", subject, found)
	}
	return slices.DeleteFunc(found.Sections[i].Findings, func(f check.Finding) bool { return f.Result != result })
}

// lack returns the mend for the one thing that doctor finds wrong with a subject.
func (s *site) lack(subject, words string, flags ...string) string {
	s.t.Helper()
	failures := s.diagnosis(subject, check.Failed, flags...)
	if len(failures) != 1 {
		s.t.Fatalf("doctor should find one thing wrong with %s: %+v", subject, failures)
	}
	contains(s.t, failures[0].Message, words)
	return failures[0].Mend
}

func shell(t *testing.T, line string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

func TestDoctorPassesASoundSiteBeforeAndAfterItsFirstPass(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	s.declare("a", "pg", owner)
	s.commit()
	contains(t, s.run("doctor"), "declares 1 tenant", "no journal yet", "store pg", "store my", "store kv", " 0 failed.")
	s.run("apply")
	contains(t, s.run("doctor"), "has 1 record", " 0 failed.")
}

func TestDoctorNamesWhatIsWrongOnThisMachine(t *testing.T) {
	t.Parallel()
	const folder = "it's a folder"
	for name, test := range map[string]func(*testing.T, *site){
		"a config with a typo": func(t *testing.T, s *site) {
			s.rewriteConfig("stores:", "stors:")
			contains(t, s.exits(1, "doctor"), "grantd.yaml:", "stores")
		},
		"a missing branch": func(t *testing.T, s *site) {
			s.rewriteConfig(`repo"}`, `repo", branch: trunk}`)
			contains(t, s.lack("source", "trunk"), "source.git")
		},
		"a missing folder": func(t *testing.T, s *site) {
			s.rewriteConfig(fmt.Sprintf("git: {url: %q}", s.repo), fmt.Sprintf("dir: %q", folder))
			command, _, _ := strings.Cut(s.lack("source", folder), ", or ")
			shell(t, command)
			contains(t, s.run("doctor"), "declares no tenant")
		},
		"a declaration with a typo": func(t *testing.T, s *site) {
			s.declare("a", "pg", "users: [{name: app, access: ownre}]")
			s.commit()
			contains(t, s.run("doctor"), "a.yaml:", "ownre", "grantd validate")
		},
		"an unsigned commit": func(t *testing.T, s *site) {
			key := filepath.Join(s.dir, "signer")
			s.source = "verify: {keyFiles: [signer.pub]}"
			s.configure()
			contains(t, s.lack("signing keys", "signer.pub"), "source.verify.keyFiles")
			shell(t, testenv.Tool(t, "ssh-keygen")+" -q -t ed25519 -N '' -f '"+key+"'")
			contains(t, s.lack("signing keys", "signed"), "git commit -S")
			s.git("-c", "gpg.format=ssh", "-c", "user.signingKey="+key, "commit", "-S", "--allow-empty", "--message=Sign")
			contains(t, s.run("doctor"), "is signed by")
		},
		"a policy that does not compile": func(t *testing.T, s *site) {
			must(t, os.WriteFile(filepath.Join(s.dir, "rules.yaml"), []byte("rules: [\n"), 0o600))
			s.settings = "policies: [rules.yaml]"
			s.configure()
			s.lack("policies", "rules.yaml:")
		},
		"a file for a state directory": func(t *testing.T, s *site) {
			must(t, os.WriteFile(s.stateDir(), nil, 0o600))
			contains(t, s.lack("state directory", "is a file"), "stateDir")
		},
		"a damaged journal": func(t *testing.T, s *site) {
			s.declare("a", "pg", owner)
			s.apply()
			journals, err := filepath.Glob(filepath.Join(s.stateDir(), "*.db"))
			must(t, err)
			must(t, os.WriteFile(journals[0], []byte(strings.Repeat("damage", 1000)), 0o600))
			s.lack("state directory", "damaged; the next `grantd apply`")
			s.run("apply")
			s.run("doctor")
		},
		"a file in the way of the credentials": func(_ *testing.T, s *site) {
			s.settings = "credentials: {dir: pg.password/credentials}"
			s.configure()
			s.lack("credentials", "not a directory")
		},
		"a missing CA file": func(t *testing.T, s *site) {
			s.stores["pg"].settings = "tls: {caFile: ca.pem}"
			s.configure()
			contains(t, s.lack("store pg", "ca.pem"), "stores.pg.tls")
		},
		"a missing database": func(t *testing.T, s *site) {
			s.rewriteConfig(s.stores["pg"].Address(), s.stores["pg"].Address()+"/absent")
			contains(t, s.lack("store pg", "absent"), "a database that exists")
		},
		"a password that all can read": func(t *testing.T, s *site) {
			must(t, os.Chmod(filepath.Join(s.dir, "pg.password"), 0o644))
			warnings := s.diagnosis("config", check.Warning)
			if len(warnings) != 1 {
				t.Fatalf("the warnings are %+v", warnings)
			}
			if shell(t, warnings[0].Mend); len(s.diagnosis("config", check.Warning)) > 0 {
				t.Errorf("%s did not mend it", warnings[0].Mend)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := onPostgres(t)
			s.commit()
			test(t, s)
		})
	}
}

func TestDoctorsCommandsMendFoldersThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.settings = "credentials: {dir: sink}"
	s.configure()
	s.commit()
	for _, dir := range []string{s.stateDir(), filepath.Join(s.dir, "sink")} {
		must(t, os.Mkdir(dir, 0o500))
	}
	doctorAsUser := func() string {
		cmd := s.command("doctor")
		if os.Getuid() == 0 { // whom no folder refuses
			const nobody = 65534
			shell(t, fmt.Sprintf("chown -R %d '%s' && chmod o+x '%s' '%s'", nobody, s.dir, filepath.Dir(s.dir), filepath.Dir(cmd.Path)))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		out, _ := cmd.CombinedOutput() // the totals say whether it failed
		return string(out)
	}
	found := doctorAsUser()
	contains(t, found, "cannot be written", " 2 failed.")
	for _, mend := range regexp.MustCompile(`install -d .*`).FindAllString(found, -1) {
		shell(t, mend)
	}
	contains(t, doctorAsUser(), " 0 failed.")
}

func TestDoctorGivesUpOnAStoreThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.commit()
	s.behindProxy("pg").Hang()
	contains(t, s.lack("store pg", "no answer within 200ms", "--timeout=200ms"), "--timeout")
}

func TestDoctorsMendsTakeAStoreFromNothingToWorking(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MySQL84, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, version, testenv.Options{TLS: true})
			s := newSite(t, map[string]*testenv.Server{"db": server})
			name, db, password := s.declare("a", "db", owner), s.stores["db"], filepath.Join(s.dir, "db.password")
			s.commit()
			useTLS := func(settings string) {
				db.settings = "tls: {" + settings + "}"
				s.configure()
			}

			useTLS("mode: verify")
			contains(t, s.lack("store db", "certificate"), "stores.db.tls.caFile")
			useTLS("serverName: other.example.com, caFile: " + server.CA.CertFile)
			contains(t, s.lack("store db", "other.example.com"), "stores.db.tls.serverName")
			useTLS("mode: disable")
			contains(t, s.lack("store db", ""), "tls")
			useTLS("mode: require")
			contains(t, fmt.Sprint(s.diagnosis("store db", check.Warning)), "certificate is not checked")
			useTLS("caFile: " + server.CA.CertFile)
			s.rewriteConfig(server.Address(), testenv.FreeAddress(t))
			contains(t, s.lack("store db", "refused"), "start the server")
			s.configure()
			must(t, os.Remove(password))
			contains(t, s.lack("store db", password), "put the admin's password in")
			must(t, os.WriteFile(password, []byte("wrong"), 0o600))
			contains(t, s.lack("store db", ""), `put the password of login "grantd" in `+password)
			s.configure()

			t.Log("The daemon logs an admin's lacks as it starts, and doctor's statements mend them.")
			mend := takeTheAdminsRights(t, server)
			failures := s.diagnosis("store db", check.Failed)
			contains(t, s.exits(1, "doctor"), "lacks", "mend: ")
			d := s.daemon()
			for _, f := range failures {
				d.awaitLog(fmt.Sprintf(`level=ERROR msg="start-up check" subject="store db" result=failed finding=%q mend=%q`, f.Message, f.Mend))
			}
			d.Kill()
			for _, f := range failures {
				mend(f.Mend)
			}
			s.run("doctor")
			s.daemon().awaitLog(`msg="start-up checks passed" subject="store db"`)
			s.awaitReady(name)
		})
	}
}

// takeTheAdminsRights leaves the admin a bare login, and returns how the superuser runs a mend.
func takeTheAdminsRights(t *testing.T, server *testenv.Server) (run func(mend string)) {
	t.Helper()
	switch server.Version.Kind() {
	case tenant.Postgres:
		server.Exec(t, "", "ALTER ROLE "+testenv.Admin+" NOCREATEROLE NOCREATEDB")
	case tenant.MySQL:
		server.Exec(t, "", "REVOKE ALL PRIVILEGES, GRANT OPTION FROM "+testenv.Admin)
	case tenant.Etcd:
		succeed(server.Etcd(t).UserRevokeRole(t.Context(), testenv.Admin, "root"))(t)
		return func(mend string) {
			shell(t, fmt.Sprintf("PATH=%s ETCDCTL_ENDPOINTS=https://%s ETCDCTL_CACERT=%s ETCDCTL_USER=root:%s %s",
				filepath.Dir(testenv.Tool(t, "etcdctl")), server.Address(), server.CA.CertFile, server.Password, mend))
		}
	}
	return func(mend string) { server.Exec(t, "", mend) }
}
