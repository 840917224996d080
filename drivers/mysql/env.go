package mysql

import (
	"net"
	"net/url"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
)

// Env returns a credential's keys. DATABASE_URL has the form of MySQL's own connection URIs.
func (s *store) Env(c drivers.Credential) map[string]string {
	address := s.Store.Addresses[0]
	if len(s.Store.Advertise) > 0 {
		address = s.Store.Advertise[0]
	}
	user, password := clientName(c), c.Key.Password.Reveal()
	env := map[string]string{"DB_USER": user, "DB_NAME": c.Container.Database}

	dsn := gomysql.NewConfig()
	dsn.User, dsn.Passwd, dsn.DBName = user, password, c.Container.Database
	dsn.Net, dsn.Addr = network(address), address
	dsn.ParseTime = true // migration tools read their own timestamps back
	uri := url.URL{
		Scheme: "mysql", User: url.User(user), Host: address,
		Path: "/" + c.Container.Database, RawPath: "/" + url.PathEscape(c.Container.Database),
	}
	options := url.Values{}

	if password != "" {
		env[credential.PasswordKey] = password
		uri.User = url.UserPassword(user, password)
	}
	if config.IsSocket(address) {
		env["DB_HOST"], env["DB_SOCKET"] = "localhost", address
		uri.Host = "localhost"
		options.Set("socket", address)
	} else {
		env["DB_HOST"], env["DB_PORT"], _ = net.SplitHostPort(address) // the config's loader has checked it
		s.askForTLS(c, env["DB_HOST"], dsn, options)
	}

	uri.RawQuery = options.Encode()
	env["DATABASE_URL"] = uri.String()
	if !strings.Contains(user, ":") { // a DSN has no way to escape one
		env["DB_DSN"] = dsn.FormatDSN()
	}
	return env
}

// askForTLS makes applications ask as much of TLS as the admin does.
func (s *store) askForTLS(c drivers.Credential, host string, dsn *gomysql.Config, options url.Values) {
	mode := s.Store.TLS.ModeFor(s.Store.Addresses[0])
	if c.User.Auth.Cloud() {
		// The token travels as a cleartext password.
		mode, dsn.AllowCleartextPasswords = config.TLSVerify, true
	}
	switch mode {
	case config.TLSVerify:
		dsn.TLSConfig = "true"
		options.Set("ssl-mode", "VERIFY_IDENTITY")
		if c.CAFile != "" {
			options.Set("ssl-ca", c.CAFile)
			if name := s.Store.TLS.ServerName; name != "" && name != host {
				options.Set("ssl-mode", "VERIFY_CA") // the certificate is for a name that a URL cannot carry
			}
		}
	case config.TLSRequire:
		dsn.TLSConfig = "skip-verify"
		options.Set("ssl-mode", "REQUIRED")
	case config.TLSOptional:
		dsn.TLSConfig = "preferred"
	case config.TLSDisable:
	}
}

// clientName is the name to log in with. An Entra ID user or group gives its own, not its alias.
func clientName(c drivers.Credential) string {
	if c.User.Auth == tenant.EntraID && c.User.Entra.Type != tenant.EntraService {
		return c.User.Entra.Name
	}
	return c.Login
}
