package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// The places in which Find looks when it is told of none.
const (
	LocalFile  = "grantd.yaml"
	SystemFile = "/etc/grantd/grantd.yaml"
)

// ErrNotFound says that no config was named and none is in the usual places.
var ErrNotFound = errors.New("there is no config at ./" + LocalFile + " or " + SystemFile +
	`; name one with --config or $GRANTD_CONFIG, or make one with "grantd init"`)

// Find returns the config to load: the flag's, else $GRANTD_CONFIG, else ./grantd.yaml, else
// /etc/grantd/grantd.yaml. One that is named but missing is Load's error, never a reason to use another.
func Find(flag string) (string, error) {
	if named := cmp.Or(flag, os.Getenv("GRANTD_CONFIG")); named != "" {
		return named, nil
	}
	for _, file := range []string{LocalFile, SystemFile} {
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			return file, nil
		}
	}
	return "", ErrNotFound
}

// Load reads a config, and no other file. Faults in its text are returned together, as tenant.Problems.
func Load(file string) (*Config, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return Parse(file, data)
}

// Parse is Load for a file that is already read.
func Parse(file string, data []byte) (*Config, error) {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	documents, problems := yamlx.ParseFile(file, data)
	switch {
	case len(problems) > 0:
		return nil, problems
	case len(documents) == 0:
		return nil, tenant.Problems{{Position: tenant.Position{File: file}, Message: "the config is empty; it needs a name, a source and stores"}}
	case len(documents) > 1:
		return nil, tenant.Problems{{Position: documents[1].Position(), Message: "a config is one document; remove the --- above this line"}}
	}
	c := &Config{
		Path:          absolute,
		Source:        Source{Interval: tenant.Duration(30 * time.Second)},
		SweepInterval: tenant.Duration(5 * time.Minute),
		Removal:       Removal{Grace: tenant.Duration(72 * time.Hour)},
	}
	l := loader{Report: format().Decode(documents[0], c), dir: filepath.Dir(absolute), system: absolute == SystemFile}
	if !documents[0].Get("name").Exists() && documents[0].Get("apiVersion").Exists() {
		return nil, tenant.Problems{{Position: documents[0].Position(), Message: "this is a declaration, not grantd's config"}}
	}
	if l.config(c); len(l.Problems) > 0 {
		return nil, l.Sorted()
	}
	return c, nil
}

// loader checks a decoded config and fills in what follows from it.
type loader struct {
	*yamlx.Report
	dir    string
	system bool // it is the config that the systemd unit uses
}

func (l *loader) config(c *Config) {
	l.name("name", c.Name)
	if l.path("stateDir", &c.StateDir); c.StateDir == "" {
		// systemd lists several with colons between them.
		first, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
		if first == "" && l.system {
			first = systemStateDir
		}
		c.StateDir = l.absolute(cmp.Or(first, ".grantd"))
	}
	l.source(&c.Source)
	if _, err := labels.Parse(c.Selector); err != nil {
		l.Addf("selector", `is not a label selector such as "env in (prod),region=eu": %v`, err)
	}
	l.interval("sweepInterval", c.SweepInterval)
	if len(c.Stores) == 0 {
		l.Addf("stores", `names no store; add one, such as pg: {url: "postgres://grantd@localhost"}`)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Stores)) {
		store := c.Stores[name]
		store.Name = name
		l.store("stores."+name, &store)
		c.Stores[name] = store
	}
	c.Credentials.StateDir = c.StateDir
	l.credentials(&c.Credentials)
	for i := range c.Policies {
		l.path(yamlx.Item("policies", i), &c.Policies[i])
	}
	l.listener("http.listen", c.HTTP.Listen)
	l.listener("http.statusPage", c.HTTP.StatusPage)
	if l.secret("http.webhookSecret", &c.HTTP.WebhookSecret); c.HTTP.WebhookSecret.IsSet() && c.HTTP.Listen == "" {
		l.Addf("http", `a webhook needs listen, such as ":9464"`)
	}
}

// name checks a name that also serves as a Kubernetes label's value.
func (l *loader) name(field, name string) {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		l.Addf(field, "%s is not a name; use up to 63 letters, digits, -, _ and ., with a letter or digit at each end", yamlx.Quote(name))
	}
}

func (l *loader) interval(field string, interval tenant.Duration) {
	if interval == 0 {
		l.Addf(field, "must be more than zero")
	}
}

// atMostOne reports each key that is set after the first. Its arguments are keys and values in turn.
func (l *loader) atMostOne(field string, pairs ...string) {
	first := ""
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" && first != "" {
			l.Addf(field+"."+pair[0], "cannot be set with %s; keep one of them", first)
		} else if pair[1] != "" {
			first = pair[0]
		}
	}
}

func (l *loader) credentials(c *Credentials) {
	if c.Kubernetes == nil && !l.Typed("credentials.kubernetes") {
		if l.path("credentials.dir", &c.Dir); c.Dir == "" {
			c.Dir = filepath.Join(c.StateDir, "credentials")
		}
		for i, owner := range c.Owners {
			l.owner(yamlx.Item("credentials.owners", i), owner)
		}
		return
	}
	if c.Dir != "" || len(c.Owners) > 0 {
		l.Addf("credentials.kubernetes", "delivers Secrets instead of files; remove it, or remove dir and owners")
	}
	if c.Kubernetes == nil || len(c.Kubernetes.Namespaces) == 0 {
		l.Addf("credentials.kubernetes.namespaces", "is required; list the namespaces that may hold Secrets")
		return
	}
	for i, namespace := range c.Kubernetes.Namespaces {
		field := yamlx.Item("credentials.kubernetes.namespaces", i)
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			l.Addf(field, "%s is not a namespace's name; use lower-case letters, digits and -", yamlx.Quote(namespace))
		} else if slices.Index(c.Kubernetes.Namespaces, namespace) < i {
			l.Addf(field, "%q is listed twice; remove one", namespace)
		}
	}
}

func (l *loader) owner(field string, owner FileOwner) {
	if _, err := path.Match(owner.Match, ""); err != nil {
		l.Addf(field+".match", "%s is not a glob such as acme/*", yamlx.Quote(owner.Match))
	}
	if owner.User == "" && owner.Group == "" {
		l.Addf(field, "needs a user or a group")
	}
}

func (l *loader) listener(field, address string) {
	if address == "" {
		return
	}
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		l.Addf(field, `%s is not an address such as ":9464" or "127.0.0.1:9465"`, yamlx.Quote(address))
	}
}
