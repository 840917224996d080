package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/grantd/grantd/internal/tenant"
)

const (
	callTimeout = 30 * time.Second
	pageSize    = "2000"
)

// api makes the calls. It decodes only the fields that grantd needs, which for 30,000 Secrets
// costs a fraction of what the dynamic client's maps do.
type api struct{ client *rest.RESTClient }

func newAPI(cluster *rest.Config) (api, error) {
	c := dynamic.ConfigFor(cluster)
	c.UserAgent = manager
	c.Timeout = callTimeout
	c.QPS = -1 // calls are bounded by parallelWrites, and paced by the server's own flow control
	c.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(c)
	return api{client}, err
}

func secrets(r *rest.Request, namespace string) *rest.Request {
	return r.AbsPath("/api/v1").Namespace(namespace).Resource("secrets")
}

// call sends a request and decodes its answer.
func call[T any](ctx context.Context, r *rest.Request) (answer T, err error) {
	result := r.Do(ctx)
	if err := result.Error(); err != nil {
		return answer, err
	}
	body, _ := result.Raw()
	err = json.Unmarshal(body, &answer)
	return answer, err
}

func unanswered(err error) bool {
	_, ok := errors.AsType[*url.Error](err)
	return ok
}

type query struct {
	labels, fields string
	metadataOnly   bool
}

type page struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []object        `json:"items"`
}

func (a api) list(ctx context.Context, namespace string, q query, each func(name string, secret *held)) error {
	for next := ""; ; {
		r := secrets(a.client.Get(), namespace).
			Param("labelSelector", q.labels).Param("fieldSelector", q.fields).
			Param("limit", pageSize).Param("continue", next)
		if q.metadataOnly {
			r.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
		}
		p, err := call[page](ctx, r)
		if err != nil {
			return err
		}
		for _, item := range p.Items {
			each(item.Metadata.Name, item.held())
		}
		if next = p.Metadata.Continue; next == "" {
			return nil
		}
	}
}

// get is a list of one name. The server answers it as cheaply as a get, and the Role needs one
// verb fewer.
func (a api) get(ctx context.Context, place tenant.SecretRef) (found *held, err error) {
	q := query{fields: fields.OneTermEqualSelector("metadata.name", place.Name).String()}
	err = a.list(ctx, place.Namespace, q, func(_ string, secret *held) { found = secret })
	return found, err
}

func (a api) apply(ctx context.Context, secret object, dryRun bool) (*held, error) {
	body, err := json.Marshal(secret)
	if err != nil {
		return nil, err
	}
	r := secrets(a.client.Patch(types.ApplyPatchType), secret.Metadata.Namespace).Name(secret.Metadata.Name).
		Param("fieldManager", manager).Param("force", "true").Body(body)
	if dryRun {
		r.Param("dryRun", metav1.DryRunAll)
	}
	applied, err := call[object](ctx, r)
	return applied.held(), err
}

func (a api) remove(ctx context.Context, place tenant.SecretRef, current *held) error {
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &current.version}})
	if err != nil {
		return err
	}
	err = secrets(a.client.Delete(), place.Namespace).Name(place.Name).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
