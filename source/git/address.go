package git

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/grantd/grantd/internal/config"
)

// address is where a repository is, and how to get in. The URL's user, which may be a token, is
// taken out of the endpoint, so that no error can quote it.
type address struct {
	config.Git
	name     string
	endpoint transport.Endpoint
	user     string
	proxy    *url.URL
}

func parseAddress(cfg config.Git) (*address, error) {
	endpoint, err := transport.NewEndpoint(cfg.URL)
	if err != nil || endpoint.Password != "" || misread(cfg.URL, endpoint) {
		// The parser's error quotes the URL.
		return nil, errors.New("source.git.url: not a valid URL, scp-style address or path: keep a password in passwordFile, and write an @ in the path as %40")
	}
	a := &address{Git: cfg, user: endpoint.User}
	endpoint.User = ""
	switch endpoint.Protocol {
	case "file":
		a.name = endpoint.Path
	case "http", "https":
		endpoint.Path = strings.TrimRight(endpoint.Path, "/")
		a.name = endpoint.String()
	case "ssh":
		a.name = endpoint.String()
	default:
		return nil, fmt.Errorf("source.git.url: %q is not one of https, http, ssh, file", endpoint.Protocol)
	}
	a.endpoint = *endpoint
	if cfg.Proxy == "" {
		return a, nil
	}
	if a.proxy, err = url.Parse(cfg.Proxy); err != nil || a.proxy.Host == "" || strings.Trim(a.proxy.RequestURI(), "/")+a.proxy.Fragment != "" {
		return nil, errors.New("source.git.proxy: not a URL such as http://proxy.example.com:3128 or socks5://proxy.example.com:1080")
	}
	if endpoint.Protocol == "ssh" && !strings.HasPrefix(a.proxy.Scheme, "socks5") {
		return nil, errors.New("source.git.proxy: SSH goes only through a socks5:// proxy")
	}
	return a, nil
}

// misread reports whether part of a password would be taken for the host or path, as happens when
// it holds an unescaped / or #, or the scheme is left out.
func misread(typed string, endpoint *transport.Endpoint) bool {
	if endpoint.Protocol == "file" {
		return endpoint.Host != "" && endpoint.Host != "localhost"
	}
	before, _, found := strings.Cut(typed, "@")
	if _, rest, ok := strings.Cut(before, "://"); ok {
		before = rest
	} else if found && strings.Contains(before, ":") {
		return true
	}
	return endpoint.Host == "" || found && strings.Contains(endpoint.Path, "@") && strings.Contains(before, ":")
}
