package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	manager          = "grantd"
	managedByLabel   = "app.kubernetes.io/managed-by"
	instanceLabel    = "grantd.dev/instance"
	tenantLabel      = "grantd.dev/tenant"
	incarnationLabel = "grantd.dev/incarnation"
	userLabel        = "grantd.dev/user"
	// keysAnnotation lists the keys that grantd wrote, so that a key added by someone else is not
	// taken for a change to the credential.
	keysAnnotation = "grantd.dev/keys"

	// noVersion is a resource version that no Secret has. An apply that names it creates a missing
	// Secret, and conflicts with one that somebody made a moment ago.
	noVersion = "1"
)

// object is the part of a Secret that grantd reads and applies.
type object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metadata          `json:"metadata"`
	Data       map[string][]byte `json:"data"`
}

type metadata struct {
	Namespace       string            `json:"namespace"`
	Name            string            `json:"name"`
	ResourceVersion string            `json:"resourceVersion"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
}

// owner is a Secret's owner labels.
type owner struct{ instance, tenant, incarnation, user string }

// within reports whether these labels are want's, less any that someone has removed.
func (o owner) within(want owner) bool {
	return want == owner{
		instance:    o.instance,
		tenant:      cmp.Or(o.tenant, want.tenant),
		incarnation: cmp.Or(o.incarnation, want.incarnation),
		user:        cmp.Or(o.user, want.user),
	}
}

// held is what is kept of a Secret during a pass. It never changes.
type held struct {
	version string
	owner   owner
	untidy  bool
	data    map[string][]byte // only grantd's keys; nil if only the metadata was read
}

func (o object) held() *held {
	labels := o.Metadata.Labels
	listed, hasList := o.Metadata.Annotations[keysAnnotation]
	if hasList {
		keys := strings.Split(listed, ",")
		maps.DeleteFunc(o.Data, func(key string, _ []byte) bool { return !slices.Contains(keys, key) })
	}
	return &held{
		version: o.Metadata.ResourceVersion,
		owner:   owner{labels[instanceLabel], labels[tenantLabel], labels[incarnationLabel], labels[userLabel]},
		untidy:  !hasList || labels[managedByLabel] != manager,
		data:    o.Data,
	}
}

// conflict says why the Secret, if there is one, is not want's to read or replace. A tenant that
// another instance handed over keeps its incarnation, and so its Secrets.
func (h *held) conflict(want owner) error {
	var err error
	switch {
	case h == nil:
		return nil
	case h.owner.instance == "":
		err = errors.New("it is not grantd's")
	case h.owner.instance != want.instance && (h.owner.incarnation != want.incarnation || want.incarnation == ""):
		err = fmt.Errorf("it belongs to the instance %q", h.owner.instance)
	case h.owner.tenant != "" && h.owner.tenant != want.tenant:
		err = fmt.Errorf("it belongs to the tenant %q", h.owner.tenant)
	default:
		return nil
	}
	return fault.New(fault.Conflict, fmt.Errorf("%w; delete it, or give the user another secret.name", err))
}

func (h *held) credential() credential.Credential {
	c := credential.Credential{Env: map[string]string{}, Files: map[string]string{}}
	for key, value := range h.data {
		switch key {
		case credential.CertFile, credential.KeyFile, credential.CAFile:
			c.Files[key] = string(value)
		default:
			c.Env[key] = string(value)
		}
	}
	return c
}

// newSecret returns what to apply over current, which may be nil. Its resource version makes the
// apply fail if the Secret has changed since it was read.
func newSecret(place tenant.SecretRef, o owner, c credential.Credential, current *held) object {
	data := map[string][]byte{}
	for _, part := range []map[string]string{c.Env, c.Files} {
		for key, value := range part {
			data[key] = []byte(value)
		}
	}
	version := noVersion
	if current != nil {
		version = current.version
	}
	return object{APIVersion: "v1", Kind: "Secret", Data: data, Metadata: metadata{
		Namespace:       place.Namespace,
		Name:            place.Name,
		ResourceVersion: version,
		Labels: map[string]string{
			managedByLabel:   manager,
			instanceLabel:    o.instance,
			tenantLabel:      o.tenant,
			incarnationLabel: o.incarnation,
			userLabel:        o.user,
		},
		Annotations: map[string]string{keysAnnotation: strings.Join(slices.Sorted(maps.Keys(data)), ",")},
	}}
}
