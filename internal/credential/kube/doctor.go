package kube

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
)

// Verbs returns all that grantd needs on Secrets. Applying a new one takes both create and patch.
func Verbs() []string { return []string{"list", "create", "patch", "delete"} }

func (s *sink) Doctor(ctx context.Context) []check.Finding {
	var findings []check.Finding
	for _, namespace := range s.namespaces {
		var lacks []check.Finding
		for _, verb := range Verbs() {
			allowed, err := s.api.allowed(ctx, namespace, verb)
			if err != nil {
				return append(findings, check.Fail(
					fmt.Sprintf("the Kubernetes API server cannot be asked: %v", err),
					"check $KUBECONFIG, or that the pod has its ServiceAccount's token and may reach the API server"))
			}
			if !allowed {
				lacks = append(lacks, check.Fail(
					fmt.Sprintf("grantd may not %s Secrets in namespace %s", verb, namespace),
					fmt.Sprintf(`add to grantd's Role in namespace %s: {apiGroups: [""], resources: [secrets], verbs: [%s]}`, namespace, verb)))
			}
		}
		if len(lacks) == 0 {
			findings = append(findings, s.rehearse(ctx, namespace))
		}
		findings = append(findings, lacks...)
	}
	return findings
}

// rehearse applies a Secret as a dry run, which finds what a review of access cannot: a missing
// namespace, a full quota, an admission rule.
func (s *sink) rehearse(ctx context.Context, namespace string) check.Finding {
	place := tenant.SecretRef{Namespace: namespace, Name: "grantd.doctor"}
	_, err := s.api.apply(ctx, newSecret(place, owner{instance: s.instance}, credential.Credential{}, nil), true)
	switch {
	case apierrors.IsNotFound(err):
		return check.Fail(fmt.Sprintf("namespace %s does not exist", namespace), "kubectl create namespace "+namespace)
	case err != nil:
		return check.Fail(fmt.Sprintf("namespace %s refuses grantd's Secrets: %v", namespace, err),
			"raise the quota, or change the admission rule, that the message names")
	}
	return check.Pass(fmt.Sprintf("grantd may %s Secrets in namespace %s", strings.Join(Verbs(), ", "), namespace))
}

type review struct {
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

func (a api) allowed(ctx context.Context, namespace, verb string) (bool, error) {
	body := fmt.Appendf(nil, `{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": {"resourceAttributes": {"resource": "secrets", "namespace": %q, "verb": %q}}}`, namespace, verb)
	answer, err := call[review](ctx, a.client.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").
		SetHeader("Content-Type", "application/json").Body(body))
	return answer.Status.Allowed, err
}
