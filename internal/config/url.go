package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
)

// No error about a URL repeats any of it, since a password may be anywhere in a malformed one.
var (
	errScheme   = errors.New("must start with postgres://, mysql:// or etcd://")
	errPassword = errors.New("holds a password; take it out, and use passwordFile or passwordEnv")
	errAdmin    = errors.New("must name the admin and hold no password, as in postgres://grantd@db.example.com:5432")
	errEscape   = errors.New("has a % that is not followed by two hex digits; write a % itself as %25")
	errVariable = errors.New("holds a ${VARIABLE}, which only paths expand; write it out")
	errHost     = errors.New("needs a host such as db.example.com, 10.0.0.5:5432 or [::1]:5432")
	errPort     = errors.New("has a port that is not a number from 1 to 65535")
	errHosts    = errors.New("may list several hosts only for etcd; name the one that takes writes")
	errSocket   = errors.New("must name one Unix socket by its full path, and no host beside it")
	errPath     = errors.New("must end after the address, or on PostgreSQL and MySQL after one database's name")
	errTLS      = errors.New("takes no TLS parameters; use the store's tls setting, such as tls: {mode: require}")
	errQuery    = errors.New("takes no parameters except host or socket for a Unix socket, and port")
)

var hostName = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*)$`)

// hasPassword reports whether what follows a URL's scheme has a colon before its last @. That is
// wider than the standard's user information, because people do not escape their passwords.
func hasPassword(rest string) bool {
	return strings.Contains(rest[:max(strings.LastIndex(rest, "@"), 0)], ":")
}

// ParseURL fills in the fields that come from the URL. net/url cannot: it knows no lists of hosts,
// and its errors repeat their input.
func (s *Store) ParseURL() error {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(s.URL), "://")
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		s.Kind = tenant.Postgres
	case "mysql", "mariadb":
		s.Kind = tenant.MySQL
	case "etcd":
		s.Kind = tenant.Etcd
	default:
		return errScheme
	}
	at := strings.LastIndex(rest, "@")
	switch {
	case hasPassword(rest) || strings.Contains(strings.ToLower(rest), "password="):
		return errPassword
	case at <= 0 || strings.ContainsAny(rest[:at], "/?"):
		return errAdmin
	case strings.Contains(rest, "${"):
		return errVariable
	}
	location, query, _ := strings.Cut(rest[at+1:], "?")
	hosts, database, _ := strings.Cut(location, "/")
	if strings.ContainsAny(database, "/#") || database != "" && s.Kind == tenant.Etcd {
		return errPath
	}
	s.Admin = rest[:at]
	for _, part := range []*string{&s.Admin, &hosts, &database} {
		var err error
		if *part, err = url.PathUnescape(*part); err != nil {
			return errEscape
		}
	}
	if s.Kind == tenant.Postgres {
		s.Database = cmp.Or(database, "postgres")
	}
	socket, port, err := parseQuery(query)
	if err != nil {
		return err
	}
	if socket != "" {
		host, typedPort, _ := strings.Cut(hosts, ":")
		if !IsSocket(socket) || host != "" && host != "localhost" {
			return errSocket
		}
		hosts, port = socket, cmp.Or(port, typedPort)
	}
	s.Addresses, err = parseAddresses(s.Kind, hosts, port)
	return err
}

func parseQuery(query string) (socket, port string, err error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return "", "", errQuery
	}
	if lower := strings.ToLower(query); parameters.Has("tls") || strings.HasPrefix(lower, "ssl") || strings.Contains(lower, "&ssl") {
		return "", "", errTLS
	}
	for name, values := range parameters {
		if len(values) > 1 || name != "host" && name != "socket" && name != "port" {
			return "", "", errQuery
		}
	}
	return cmp.Or(parameters.Get("socket"), parameters.Get("host")), parameters.Get("port"), nil
}

// parseAddresses reads hosts with commas between them, or the path of a Unix socket.
func parseAddresses(kind tenant.Kind, list, port string) ([]string, error) {
	port = cmp.Or(port, map[tenant.Kind]string{tenant.Postgres: "5432", tenant.MySQL: "3306", tenant.Etcd: "2379"}[kind])
	hosts := strings.Split(list, ",")
	if len(hosts) > 1 && kind != tenant.Etcd {
		return nil, errHosts
	}
	for i, host := range hosts {
		var err error
		if IsSocket(host) && len(hosts) == 1 {
			hosts[i], err = socketPath(kind, host, port)
		} else {
			hosts[i], err = hostAndPort(strings.TrimSpace(host), port)
		}
		if err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// socketPath follows PostgreSQL's clients, which are given the socket's folder and a port.
func socketPath(kind tenant.Kind, socket, port string) (string, error) {
	const stem = ".s.PGSQL."
	if kind != tenant.Postgres || strings.HasPrefix(path.Base(socket), stem) {
		return path.Clean(socket), nil
	}
	if folder, typed, ok := strings.Cut(socket, ":"); ok {
		socket, port = folder, typed
	}
	port, err := parsePort(port)
	return path.Join(socket, stem+port), err
}

func hostAndPort(address, defaultPort string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port, err = net.SplitHostPort(address + ":" + defaultPort)
	}
	if _, notIP := netip.ParseAddr(host); err != nil || notIP != nil && !hostName.MatchString(host) {
		return "", errHost
	}
	port, err = parsePort(port)
	return net.JoinHostPort(host, port), err
}

func parsePort(text string) (string, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return "", errPort
	}
	return strconv.FormatUint(port, 10), nil
}
