// Package kube delivers credentials as Kubernetes Secrets.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	parallelWrites = 8
	// attempts is how often a write is tried while someone else keeps editing the Secret.
	attempts = 4
)

type sink struct {
	instance   string
	namespaces []string
	api        api
	views      atomic.Pointer[map[string]*view] // by namespace
}

// New returns a sink for the cluster that $KUBECONFIG names, or else the one that grantd runs in.
// It never falls back on ~/.kube/config, whose current context may be any cluster. It does no
// network I/O.
func New(instance string, c config.Kubernetes) (credential.Sink, error) {
	var cluster *rest.Config
	var err error
	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.MigrationRules, rules.WarnIfAllMissing = nil, false
		cluster, err = clientcmd.BuildConfigFromKubeconfigGetter("", rules.Load)
	} else {
		cluster, err = rest.InClusterConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("credentials.kubernetes: run grantd in a pod, or set $KUBECONFIG to a kubeconfig file: %w", err)
	}
	return ForCluster(cluster, instance, c)
}

// ForCluster is New for a given cluster.
func ForCluster(cluster *rest.Config, instance string, c config.Kubernetes) (credential.Sink, error) {
	if len(c.Namespaces) == 0 {
		return nil, errors.New("credentials.kubernetes.namespaces: list at least one")
	}
	if problems := validation.IsValidLabelValue(instance); len(problems) > 0 {
		return nil, fmt.Errorf("name: %q cannot label a Secret: %s", instance, strings.Join(problems, "; "))
	}
	client, err := newAPI(cluster)
	if err != nil {
		return nil, fmt.Errorf("credentials.kubernetes: %w", err)
	}
	s := &sink{instance: instance, namespaces: c.Namespaces, api: client}
	s.Refresh()
	return s, nil
}

func (s *sink) Refresh() {
	views := map[string]*view{}
	for _, namespace := range s.namespaces {
		views[namespace] = newView(s.api, s.instance, namespace)
	}
	s.views.Store(&views)
}

func (s *sink) view(namespace string) *view { return (*s.views.Load())[namespace] }

// Path is unknown, since each pod mounts a Secret where it likes.
func (*sink) Path(credential.Ref, string) string { return "" }

func (s *sink) place(ref credential.Ref) tenant.SecretRef {
	return tenant.SecretRef{
		Namespace: cmp.Or(ref.Secret.Namespace, s.namespaces[0]),
		Name:      cmp.Or(ref.Secret.Name, ref.Tenant+"-"+ref.User),
	}
}

// lookUp returns each ref's Secret, or nil for a missing one.
func (s *sink) lookUp(ctx context.Context, refs []credential.Ref) ([]*held, []error) {
	secrets, errs := make([]*held, len(refs)), make([]error, len(refs))
	byNamespace := map[string][]int{}
	for i, ref := range refs {
		if namespace := s.place(ref).Namespace; slices.Contains(s.namespaces, namespace) {
			byNamespace[namespace] = append(byNamespace[namespace], i)
		} else {
			errs[i] = fault.New(fault.Denied, fmt.Errorf("namespace %q is not in credentials.kubernetes.namespaces", namespace))
		}
	}
	var group sync.WaitGroup
	for namespace, indexes := range byNamespace {
		group.Go(func() {
			wanted := make(map[string]string, len(indexes))
			for _, i := range indexes {
				wanted[s.place(refs[i]).Name] = refs[i].ID
			}
			found, err := s.view(namespace).get(ctx, wanted)
			for _, i := range indexes {
				secrets[i], errs[i] = found[s.place(refs[i]).Name], err
			}
		})
	}
	group.Wait()
	return secrets, errs
}

func (s *sink) Read(ctx context.Context, refs []credential.Ref) []credential.Found {
	secrets, errs := s.lookUp(ctx, refs)
	found := make([]credential.Found, len(refs))
	for i, secret := range secrets {
		err := cmp.Or(errs[i], secret.conflict(s.ownerOf(refs[i])))
		switch {
		case err != nil:
			found[i].Err = s.describe("read", refs[i], err)
		case secret != nil:
			found[i].Credential = secret.credential()
			found[i].Untidy = secret.untidy || secret.owner != s.ownerOf(refs[i])
		}
	}
	return found
}

func (s *sink) Write(ctx context.Context, deliveries []credential.Delivery) []error {
	refs := make([]credential.Ref, len(deliveries))
	for i, d := range deliveries {
		refs[i] = d.Ref
	}
	return s.change(ctx, "write", refs, func(ctx context.Context, i int, current *held) (*held, error) {
		owner := s.ownerOf(refs[i])
		if err := current.conflict(owner); err != nil {
			return nil, err
		}
		return s.api.apply(ctx, newSecret(s.place(refs[i]), owner, deliveries[i].Credential, current), false)
	})
}

func (s *sink) Remove(ctx context.Context, refs []credential.Ref) []error {
	errs := s.change(ctx, "remove", refs, func(ctx context.Context, i int, current *held) (*held, error) {
		// The name may have passed to another user, or to a later tenant of the same name.
		if current == nil || !current.owner.within(s.ownerOf(refs[i])) {
			return current, nil
		}
		return nil, s.api.remove(ctx, s.place(refs[i]), current)
	})
	for i, ref := range refs {
		// A namespace that has left the config is no longer this instance's to touch.
		if !slices.Contains(s.namespaces, s.place(ref).Namespace) {
			errs[i] = nil
		}
	}
	return errs
}

// step changes the Secret of refs[i], on the condition that it is still current, and returns what
// is there afterwards.
type step func(ctx context.Context, i int, current *held) (*held, error)

func (s *sink) change(ctx context.Context, verb string, refs []credential.Ref, do step) []error {
	secrets, errs := s.lookUp(ctx, refs)
	// Once the API server fails to answer, the rest of the batch does not wait for it in turn.
	var silence atomic.Pointer[error]
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i := range refs {
		group.Go(func() error {
			if err := silence.Load(); err != nil && errs[i] == nil {
				errs[i] = *err
			}
			if errs[i] == nil {
				err := s.changeOne(ctx, i, refs[i], secrets[i], do)
				if errs[i] = err; unanswered(err) {
					silence.Store(&err)
				}
			}
			errs[i] = s.describe(verb, refs[i], errs[i])
			return nil
		})
	}
	_ = group.Wait()
	return errs
}

func (s *sink) changeOne(ctx context.Context, i int, ref credential.Ref, current *held, do step) error {
	place := s.place(ref)
	for attempt := 1; ; attempt++ {
		after, err := do(ctx, i, current)
		// The view is fetched only now, as a Refresh meanwhile may have listed the old content.
		s.view(place.Namespace).record(place.Name, after, err == nil)
		if !apierrors.IsConflict(err) || attempt == attempts {
			return err
		}
		if current, err = s.api.get(ctx, place); err != nil {
			return err
		}
	}
}

func (s *sink) describe(verb string, ref credential.Ref, err error) error {
	if err == nil {
		return nil
	}
	place := s.place(ref)
	return fmt.Errorf("%s Secret %s/%s: %w", verb, place.Namespace, place.Name, err)
}

func (s *sink) ownerOf(ref credential.Ref) owner {
	return owner{instance: s.instance, tenant: ref.Tenant, incarnation: ref.ID, user: ref.User}
}
