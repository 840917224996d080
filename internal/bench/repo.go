package main

import (
	"os"
	"strings"

	"github.com/grantd/grantd/internal/testenv"
)

func (s *site) git(args ...string) string {
	settings := []string{"-c", "user.name=Platform Team", "-c", "user.email=platform@example.com", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	got(s.try(s.program(testenv.Tool(s, "git"), nil, append(settings, args...)...)))
	return strings.TrimSpace(s.output())
}

// commit commits the work tree, and returns the revision.
func (s *site) commit() string {
	s.git("add", "--all")
	s.git("commit", "--quiet", "--allow-empty", "--message=Change tenants")
	if s.publish != nil {
		s.publish()
	}
	return s.git("rev-parse", "HEAD")
}

// add commits more tenants, and returns the last one's name.
func (s *site) add(count int) string {
	first := len(s.tenants)
	s.tenants = tenantNames(first + count)
	if s.oneFile {
		documents := make([]string, len(s.tenants))
		for i, name := range s.tenants {
			documents[i] = s.declaration(name)
		}
		s.write("repo/tenants.yaml", strings.Join(documents, "---\n"))
	} else {
		s.declare(s.tenants[first:]...)
	}
	s.commit()
	if count > 1 {
		s.git("repack", "-adq") // as a push of so many files would leave them
	}
	return s.tenants[len(s.tenants)-1]
}

const profileName = "standard"

func (s *site) declaration(name string) string {
	if s.profiled {
		return s.workload.declaration(name, "  profile: "+profileName+"\n")
	}
	return s.workload.declaration(name, s.workload.userLines(roster{}))
}

func tenantFile(name string) string { return "repo/" + name + ".yaml" }

func (s *site) declare(names ...string) {
	for _, name := range names {
		s.write(tenantFile(name), s.declaration(name))
	}
}

func (s *site) undeclare(names ...string) {
	for _, name := range names {
		must(os.Remove(s.path(tenantFile(name))))
	}
}

// setProfile commits the profile's users.
func (s *site) setProfile(r roster) {
	s.write("repo/profile.yaml", document("Profile", profileName, s.workload.userLines(r)))
	s.commit()
}

// useProfile applies the usual users by way of the profile, which every tenant then has.
func (s *site) useProfile() {
	s.profiled = true
	s.declare(s.tenants...)
	s.setProfile(roster{})
	s.run("apply")
}
