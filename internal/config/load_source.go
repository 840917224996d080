package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/source"
)

var (
	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
	ociDigest  = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
)

func (l *loader) source(s *Source) {
	var kinds []string
	if s.Git != nil {
		kinds = append(kinds, "git")
		l.git(s.Git)
	}
	if s.OCI != nil {
		kinds = append(kinds, "oci")
		l.oci(s.OCI)
	}
	if s.Dir != "" {
		kinds = append(kinds, "dir")
		l.path("source.dir", &s.Dir)
	}
	if len(kinds) == 0 {
		l.Addf("source", "needs one of git, oci and dir")
	} else if len(kinds) > 1 {
		l.Addf("source."+kinds[1], "cannot be set with %s; keep one of them", kinds[0])
	}
	l.filters(s)
	l.interval("source.interval", s.Interval)
	switch keys := s.Verify.KeyFiles; {
	case len(keys) == 0 && l.Typed("source.verify"):
		l.Addf("source.verify", "names no key, so it would check nothing; list keyFiles, or remove it")
	case len(keys) > 0 && s.Dir != "":
		l.Addf("source.verify", "a folder carries no signature; use a git or oci source, or remove verify")
	default:
		for i := range keys {
			l.lateFile(yamlx.Item("source.verify.keyFiles", i), &keys[i])
		}
	}
}

func (l *loader) filters(s *Source) {
	for i, typed := range s.Paths {
		if _, err := source.NewScope(s.Paths[i:i+1], nil); err != nil || typed == "" {
			l.Addf(yamlx.Item("source.paths", i), "%s is not a path inside the source", yamlx.Quote(typed))
		}
	}
	for i, glob := range s.Exclude {
		if _, err := source.NewScope(nil, s.Exclude[i:i+1]); err != nil {
			l.Addf(yamlx.Item("source.exclude", i), `%s is not a glob such as "**/draft-*.yaml"`, yamlx.Quote(glob))
		}
	}
}

func (l *loader) git(g *Git) {
	const field = "source.git"
	scheme, rest, isURL := strings.Cut(g.URL, "://")
	host, _, _ := strings.Cut(g.URL, "/")
	switch {
	case isURL && hasPassword(rest):
		l.Addf(field+".url", "holds a password or token; take it out, and use username with passwordFile or passwordEnv")
	case isURL && strings.Contains(rest, "${"):
		l.Addf(field+".url", "%s", errVariable)
	case isURL:
		if _, err := url.Parse(g.URL); err != nil || !slices.Contains([]string{"https", "http", "ssh", "file"}, strings.ToLower(scheme)) {
			l.Addf(field+".url", "is not a URL such as https://git.example.com/platform/tenants.git, an scp-style address or a local path")
		}
	case !strings.Contains(host, ":"): // as Git tells a path from an scp-style address
		if l.path(field+".url", &g.URL); strings.Contains(g.URL, ":/") { // a variable held a URL, perhaps with its token
			l.Addf(field+".url", "%s", errVariable)
		}
	}
	l.atMostOne(field, "branch", g.Branch, "tag", g.Tag, "semver", g.Semver, "commit", g.Commit)
	l.semver(field, g.Semver)
	if g.Commit = strings.ToLower(g.Commit); g.Commit != "" && !commitHash.MatchString(g.Commit) {
		l.Addf(field+".commit", "%s is not a full commit hash of 40 digits", yamlx.Quote(g.Commit))
	}
	if proxy, err := url.Parse(g.Proxy); g.Proxy != "" && (err != nil || proxy.Host == "") {
		l.Addf(field+".proxy", "is not a URL such as http://proxy.example.com:3128")
	} else if hasPassword(strings.TrimPrefix(g.Proxy, proxy.Scheme+"://")) {
		l.Addf(field+".proxy", "holds a password; remove the key, and give the proxy in $HTTPS_PROXY")
	}
	l.secret(field+".password", &g.Password)
	l.lateFile(field+".caFile", &g.CAFile)
	l.lateFile(field+".sshKeyFile", &g.SSHKeyFile)
	l.lateFile(field+".knownHostsFile", &g.KnownHostsFile)
}

func (l *loader) oci(o *OCI) {
	const field = "source.oci"
	rest, isOCI := strings.CutPrefix(o.URL, "oci://")
	host, repository, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	switch {
	case strings.Contains(host, "@"):
		l.Addf(field+".url", "holds a user or password; take it out, and use dockerConfigFile")
	case !isOCI || host == "" || repository == "":
		l.Addf(field+".url", "is not a URL such as oci://registry.example.com/tenants")
	case strings.ContainsAny(repository, ":@"):
		l.Addf(field+".url", "must end with the repository's name; put a tag in tag, and a digest in digest")
	}
	o.URL = strings.TrimRight(o.URL, "/")
	l.atMostOne(field, "tag", o.Tag, "semver", o.Semver, "digest", o.Digest)
	l.semver(field, o.Semver)
	if o.Digest = strings.ToLower(o.Digest); o.Digest != "" && !ociDigest.MatchString(o.Digest) {
		l.Addf(field+".digest", "%s is not sha256: followed by 64 digits", yamlx.Quote(o.Digest))
	}
	if o.PlainHTTP && o.CAFile != "" {
		l.Addf(field+".caFile", "has no use with plainHTTP; remove one of them")
	}
	l.lateFile(field+".caFile", &o.CAFile)
	l.lateFile(field+".dockerConfigFile", &o.DockerConfigFile)
}

func (l *loader) semver(field, versions string) {
	if _, err := semver.NewConstraint(versions); versions != "" && err != nil {
		l.Addf(field+".semver", `%s is not a range such as ">=1.2 <2" or "1.x"`, yamlx.Quote(versions))
	}
}
