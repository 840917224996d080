package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
)

func (l *loader) store(field string, s *Store) {
	l.name(field, s.Name)
	if err := s.ParseURL(); err != nil {
		l.Addf(field+".url", "%s", err)
	}
	l.secret(field+".password", &s.Password)
	l.tls(field+".tls", &s.TLS)
	l.auth(field, s)
	l.advertise(field+".advertise", s)
	if s.ClientCA != (ClientCA{}) && s.Kind != "" && s.Kind != tenant.Etcd {
		l.Addf(field+".clientCA", "only etcd users log in with certificates; remove it")
	}
	l.lateFile(field+".clientCA.certFile", &s.ClientCA.CertFile)
	l.lateFile(field+".clientCA.keyFile", &s.ClientCA.KeyFile)

	typed := s.ServerPrivileges
	if len(typed) > 0 {
		s.ServerPrivileges = map[string]Patterns{}
	}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		privilege := strings.ToLower(strings.Join(strings.Fields(name), " "))
		s.ServerPrivileges[privilege] = append(s.ServerPrivileges[privilege], typed[name]...)
	}
}

func (l *loader) tls(field string, t *TLS) {
	switch {
	case t.Mode == TLSDisable && *t != TLS{Mode: TLSDisable}:
		l.Addf(field+".mode", "disable leaves the other tls settings unused; remove them, or remove mode")
	case t.Mode == TLSRequire && t.CAFile != "":
		l.Addf(field+".mode", "require checks no certificate, so caFile would be unused; remove mode to verify the server")
	case (t.CertFile == "") != (t.KeyFile == ""):
		l.Addf(field, "certFile and keyFile go together; set both")
	}
	l.lateFile(field+".caFile", &t.CAFile)
	l.lateFile(field+".certFile", &t.CertFile)
	l.lateFile(field+".keyFile", &t.KeyFile)
}

func (l *loader) auth(field string, s *Store) {
	if s.Auth == "" && s.TLS.CertFile != "" && !s.Password.IsSet() {
		s.Auth = tenant.Certificate
	}
	switch s.Auth = s.Auth.OrDefault(); {
	case s.Auth != tenant.Password && s.Password.IsSet():
		l.Addf(field+".auth", "%s uses no password; remove passwordFile or passwordEnv", s.Auth)
	case s.Auth == tenant.Certificate && s.TLS.CertFile == "":
		l.Addf(field+".auth", "certificate needs tls.certFile and tls.keyFile")
	case s.Auth.Cloud() && s.Kind == tenant.Etcd:
		l.Addf(field+".auth", "etcd has no %s login; use a password or a certificate", s.Auth)
	case s.Auth.Cloud() && s.TLS.Mode != "" && s.TLS.Mode != TLSVerify:
		l.Addf(field+".tls.mode", "a cloud token is sent only over verified TLS; remove mode")
	case s.Auth.Cloud():
		s.TLS.Mode = TLSVerify
	}
	if s.Entra != (Entra{}) && s.Auth != tenant.EntraID {
		l.Addf(field+".entra", "has no use without auth: entra; add that, or remove it")
	}
	if s.AWS != (AWS{}) && s.Auth != tenant.AWSIAM {
		l.Addf(field+".aws", "has no use without auth: aws-iam; add that, or remove it")
	}
}

func (l *loader) advertise(field string, s *Store) {
	if len(s.Advertise) == 0 || s.Kind == "" {
		s.Advertise = slices.Clone(s.Addresses)
		return
	}
	var err error
	if s.Advertise, err = parseAddresses(s.Kind, strings.Join(s.Advertise, ","), ""); err != nil {
		l.Addf(field, "%s", err)
	}
}
