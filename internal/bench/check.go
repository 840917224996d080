package main

// spread returns up to ten of the names, evenly from the first to the last.
func spread(names []string) []string {
	const most = 10
	if len(names) <= most {
		return names
	}
	picked := make([]string, most)
	for i := range picked {
		picked[i] = names[i*(len(names)-1)/(most-1)]
	}
	return picked
}

func (s *site) login(name, user string) login { return got(s.delivered(name, user)) }

// checkLogins fails unless each of the usual users has a credential, and those of a spread of
// tenants can do their part and no more.
func (s *site) checkLogins() { s.checkRoster(roster{}) }

func (s *site) checkRoster(r roster) {
	for _, name := range s.tenants {
		for _, user := range users {
			s.login(name, user)
		}
	}
	for _, name := range spread(s.tenants) {
		s.checkTenant(r, func(user string) login { return s.login(name, user) })
	}
}

func (s *site) checkTenant(r roster, loginOf func(user string) login) {
	mayWrite := map[string]bool{writer: !r.demoted, reader: false}
	if r.auditor {
		mayWrite[auditor] = false
	}
	must(s.as(loginOf(owner), create))
	for user, may := range mayWrite {
		l := loginOf(user)
		must(s.as(l, read))
		if err := s.as(l, write); may {
			must(err)
		} else if err == nil {
			failf("%s%s can write", l.user, l.prefix)
		}
	}
	must(s.as(loginOf(owner), drop))
}
