package plan

import (
	"fmt"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
)

// moved reports a declaration that points a live tenant at another store or container. It compares
// what was typed first, so that a release that derives names differently moves nobody.
func (s *Step) moved(d *admit.Declaration) error {
	was, now := s.Next.Spec, d.Tenant.Spec
	var field, to string
	switch {
	case now.Store != was.Store:
		field, to = "store", fmt.Sprintf("store %q", now.Store)
	case d.Names.Container == s.Next.Container:
		return nil
	case now.Schema != was.Schema:
		field, to = "schema", d.Names.Container.String()
	case now.Database != was.Database:
		field, to = "database", d.Names.Container.String()
	case now.Prefix != was.Prefix:
		field, to = "prefix", d.Names.Container.String()
	default:
		return nil
	}
	return fault.New(fault.Moved, d.Tenant.Problem(field, fmt.Sprintf(
		"the tenant lives in %s on store %q, and grantd does not move data to %s; undo the edit, or declare a tenant with a new name there",
		s.Next.Container, was.Store, to)))
}

// objection is why a valid declaration cannot be taken whole, or nil.
func (s *Step) objection(d *admit.Declaration) error {
	if len(d.Denied) > 0 {
		return fault.New(fault.Denied, d.Denied)
	}
	if err := s.renamed(d); err != nil {
		return err
	}
	if err := s.clash(d); err != nil {
		return err
	}
	return s.Seen.Refusal
}

// renamed reports a user whose login would have to be dropped and made again.
func (s *Step) renamed(d *admit.Declaration) error {
	if s.Next == nil {
		return nil
	}
	for i, now := range d.Tenant.Spec.Users {
		u := s.Next.User(now.Name)
		if u == nil || !u.Claimed[0] {
			continue
		}
		var field string
		switch was := u.Declared; {
		case now.Login != was.Login && d.Names.Users[i].Login != u.Names.Login:
			field = "login"
		case now.Auth != was.Auth && (now.Auth.Cloud() || was.Auth.Cloud()):
			field = "auth"
		case now.Entra != was.Entra:
			field = "entra"
		default:
			continue
		}
		return fault.New(fault.Moved, d.Tenant.Problem(fmt.Sprintf("users[%d].%s", i, field), fmt.Sprintf(
			"user %q already has the login %q, which this edit would replace; undo it, or add a user with a new name and remove this one",
			now.Name, u.Names.Login)))
	}
	return nil
}

// clash reports a name that the declaration would newly take, and that another declaration or a
// record has.
func (s *Step) clash(d *admit.Declaration) error {
	for _, claim := range s.newClaims(d) {
		holder, held := s.Claims.clashing(claim)
		own := held && s.Next != nil && holder.record.ID == s.Next.ID
		if own && holder.User == claim.User {
			continue
		}
		for _, c := range d.Collisions {
			if c.Claim == claim {
				return fault.New(fault.Conflict, c.Problem)
			}
		}
		if held {
			return fault.New(fault.Conflict, d.Tenant.Problem(fieldOf(d, claim), s.describeClash(claim, holder)))
		}
	}
	return nil
}

// newClaims lists the declaration's claims, less those for which the record already has names.
func (s *Step) newClaims(d *admit.Declaration) []tenant.Claim {
	spec := d.Tenant.Spec
	if s.Next == nil {
		return d.Names.Claims(spec)
	}
	var claims []tenant.Claim
	for i, names := range d.Names.Users {
		if u := s.Next.User(spec.Users[i].Name); u != nil && u.Claimed[0] && s.Next.Phase != tenant.Deleted {
			if names = (tenant.UserNames{Secret: names.Secret}); names.Secret == u.Names.Secret {
				continue
			}
		}
		claims = append(claims, names.Claims(spec.Store, spec.Users[i].Name)...)
	}
	return claims
}

func (s *Step) describeClash(claim tenant.Claim, h holder) string {
	r := h.record
	owner := fmt.Sprintf("tenant %q", r.Tenant)
	if r.Phase != tenant.Active {
		owner = string(r.Phase) + " " + owner
	}
	if h.User != "" {
		owner = fmt.Sprintf("user %q of %s", h.User, owner)
	} else if claim.String() != r.Container.String() {
		owner += ", which has " + r.Container.String()
	}
	mend := "choose another name"
	if r.Instance != s.Instance {
		owner += fmt.Sprintf(" and is managed by instance %q", r.Instance)
		if r.Tenant == s.Tenant {
			mend = "if that was the `name` in this config, put it back, or else " + mend
		}
	}
	return fmt.Sprintf("%s is in use by %s; %s", claim.Resource, owner, mend)
}

// fieldOf names the field that a claim comes from.
func fieldOf(d *admit.Declaration, claim tenant.Claim) string {
	for i, u := range d.Tenant.Spec.Users {
		if u.Name == claim.User {
			return fmt.Sprintf("users[%d]", i)
		}
	}
	if claim.Type == tenant.LoginResource {
		return "metadata.name"
	}
	return string(claim.Type)
}
