package kube

import (
	"context"
	"sync"

	"github.com/grantd/grantd/internal/tenant"
)

// fewSecrets is how many Secrets a pass reads by name in one namespace before it lists them.
const fewSecrets = 10

// view is what one pass knows of one namespace.
type view struct {
	api                 api
	instance, namespace string

	mu           sync.Mutex
	known        map[string]*held // nil for a Secret that is missing
	doubtful     map[string]bool  // a write failed, and may or may not have landed
	byName       int
	listedOwn    bool
	listedOthers bool
}

func newView(client api, instance, namespace string) *view {
	return &view{api: client, instance: instance, namespace: namespace, known: map[string]*held{}, doubtful: map[string]bool{}}
}

// get takes names, each with its tenant's incarnation, and returns the Secrets that exist.
func (v *view) get(ctx context.Context, wanted map[string]string) (map[string]*held, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.listedOwn && v.byName+v.unknown(wanted) > fewSecrets {
		if err := v.api.list(ctx, v.namespace, query{labels: instanceLabel + "=" + v.instance}, v.learn); err != nil {
			return nil, err
		}
		v.listedOwn = true
	}
	// A name that is not this instance's may be free or taken. The others' content is not needed.
	if v.listedOwn && !v.listedOthers && v.byName+v.unknown(wanted) > fewSecrets {
		if err := v.api.list(ctx, v.namespace, query{labels: instanceLabel + "!=" + v.instance, metadataOnly: true}, v.learn); err != nil {
			return nil, err
		}
		v.listedOthers = true
	}
	found := make(map[string]*held, len(wanted))
	for name, incarnation := range wanted {
		secret, known := v.known[name]
		handedOver := secret != nil && secret.data == nil && secret.owner.incarnation == incarnation
		if !known && !v.listedOthers || handedOver || v.doubtful[name] {
			var err error
			if secret, err = v.api.get(ctx, tenant.SecretRef{Namespace: v.namespace, Name: name}); err != nil {
				return nil, err
			}
			v.byName++
			v.known[name] = secret
			delete(v.doubtful, name)
		}
		found[name] = secret
	}
	return found, nil
}

func (v *view) learn(name string, secret *held) { v.known[name] = secret }

func (v *view) unknown(wanted map[string]string) (count int) {
	for name := range wanted {
		if _, known := v.known[name]; !known {
			count++
		}
	}
	return count
}

// record notes the outcome of a write.
func (v *view) record(name string, after *held, certain bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.known[name], v.doubtful[name] = after, !certain
}
