package mysql

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grantd/grantd/internal/tenant"
)

const anyHost = "%"

// escapePattern returns the pattern that matches this name alone.
func escapePattern(name string) string {
	for _, special := range []string{`\`, "_", "%"} {
		name = strings.ReplaceAll(name, special, `\`+special)
	}
	return name
}

// unescapePattern returns the one name that a pattern matches, or false if it has a wildcard.
func unescapePattern(pattern string) (string, bool) {
	if !strings.ContainsAny(pattern, `\_%`) {
		return pattern, true
	}
	name := make([]byte, 0, len(pattern))
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '_' || c == '%':
			return "", false
		case c == '\\' && i+1 < len(pattern):
			i++
		}
		name = append(name, pattern[i])
	}
	return string(name), true
}

// matchPattern compares as the server does in grants: % is any bytes and _ is one.
func matchPattern(pattern, name string) bool {
	p, n := 0, 0
	retryP, retryN := -1, 0 // where to go on if what follows the last % fails
	for n < len(name) {
		literal := p
		if p+1 < len(pattern) && pattern[p] == '\\' {
			literal++
		}
		switch {
		case p < len(pattern) && pattern[p] == '%':
			p++
			retryP, retryN = p, n
		case p < len(pattern) && (pattern[p] == '_' || pattern[literal] == name[n]):
			p, n = literal+1, n+1
		case retryP >= 0:
			retryN++
			p, n = retryP, retryN
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "%") == ""
}

// fitsPattern reports whether a database's exact pattern fits the grant table's column.
func fitsPattern(database string) bool {
	return utf8.RuneCountInString(escapePattern(database)) <= maxNameLength
}

// parseNetwork reads an account's host of the form address/bits or address/mask.
func parseNetwork(host string) (netip.Prefix, bool) {
	address, mask, _ := strings.Cut(host, "/")
	if dotted := net.ParseIP(mask).To4(); dotted != nil {
		bits, size := net.IPMask(dotted).Size()
		ip, err := netip.ParseAddr(address)
		return netip.PrefixFrom(ip, bits), err == nil && ip.Is4() && size != 0
	}
	prefix, err := netip.ParsePrefix(host)
	return prefix, err == nil && prefix.Addr().Is4()
}

// matchHost reports whether an account's host admits a client. Given another account's host as the
// client, it reports whether the first admits all that the second does.
func matchHost(host, client string) bool {
	network, isNetwork := parseNetwork(host)
	if !isNetwork {
		return host == "" || matchPattern(host, strings.ToLower(client))
	}
	if inner, ok := parseNetwork(client); ok {
		return inner.Bits() >= network.Bits() && network.Contains(inner.Addr())
	}
	ip, err := netip.ParseAddr(client)
	return err == nil && network.Contains(ip)
}

// admits is matchHost for a client as the server shows it. A server that resolves names shows
// localhost for the loopback addresses, and still matches accounts by either.
func admits(host, shown string, overTCP bool) bool {
	return matchHost(host, shown) || overTCP && shown == "localhost" && (matchHost(host, "127.0.0.1") || matchHost(host, "::1"))
}

// precedence orders hosts as the server does when several admit a client: the highest wins.
func precedence(host string) int {
	if network, ok := parseNetwork(host); ok {
		return maxHostLength + network.Bits()
	}
	if wildcard := strings.IndexAny(host, "%_"); wildcard >= 0 {
		return wildcard
	}
	if host == "" {
		return -1
	}
	return 2 * maxHostLength
}

// declaredHosts returns a user's hosts as typed, or the default.
func declaredHosts(user tenant.User) []string {
	if len(user.Hosts) == 0 {
		return []string{anyHost}
	}
	return user.Hosts
}

// storedHosts spells hosts as the server stores them, each once.
func (s *server) storedHosts(hosts []string) []string {
	stored := make([]string, 0, len(hosts))
	for _, host := range hosts {
		// MariaDB accepts address/bits, and then matches no client with it.
		if network, ok := parseNetwork(host); ok && s.mariaDB {
			host = network.Addr().String() + "/" + net.IP(net.CIDRMask(network.Bits(), 32)).String()
		}
		if host = strings.ToLower(host); !slices.Contains(stored, host) {
			stored = append(stored, host)
		}
	}
	return stored
}
