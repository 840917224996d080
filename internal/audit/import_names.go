package audit

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/grantd/grantd/internal/tenant"
)

const longestLabel = 63

// namer gives imported tenants and users names that nothing else has.
type namer struct {
	tenants map[string]bool
	// secrets holds TENANT-USER, the name of a user's Secret, which two tenants could otherwise share.
	secrets map[string]bool
}

func newNamer() namer { return namer{tenants: map[string]bool{}, secrets: map[string]bool{}} }

func (n namer) reserve(r *tenant.Record) {
	n.tenants[r.Tenant] = true
	for _, u := range r.Users {
		n.secrets[r.Tenant+"-"+u.Declared.Name] = true
	}
}

// tenant names a tenant after its container. If that is taken, a schema's database or else the store tells them apart.
func (n namer) tenant(c tenant.Container, store string) string {
	name := label(c.Name(), "tenant")
	switch {
	case !n.tenants[name]:
	case c.Schema != "":
		name = label(c.Database+"-"+c.Schema, name)
	default:
		name = label(name+"-"+store, name)
	}
	return claim(n.tenants, "", name)
}

// user names a user after its login, less the container's name: shop_app is the user app of shop.
func (n namer) user(tenantName string, c tenant.Container, login string) string {
	return claim(n.secrets, tenantName+"-", strings.TrimPrefix(label(login, "user"), label(c.Name(), "")+"-"))
}

// claim takes a name within a scope, with a number after it if it is taken.
func claim(taken map[string]bool, scope, wanted string) string {
	name := wanted
	for number := 2; taken[scope+name]; number++ {
		suffix := "-" + strconv.Itoa(number)
		name = cut(wanted, longestLabel-len(suffix)) + suffix
	}
	taken[scope+name] = true
	return name
}

// label makes a DNS label of a backend's name, or returns the fallback if nothing of it can be kept.
func label(name, fallback string) string {
	unaccented := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(name))
	parts := strings.FieldsFunc(unaccented, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return cmp.Or(cut(strings.Join(parts, "-"), longestLabel), fallback)
}

func cut(name string, limit int) string { return strings.TrimRight(name[:min(len(name), limit)], "-") }
