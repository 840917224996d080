package oci

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/grantd/grantd/source"
)

// What cosign writes.
const (
	simpleSigningType   = "application/vnd.dev.cosign.simplesigning.v1+json"
	simpleSigningClaim  = "cosign container image signature"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	sigstoreBundleType  = "application/vnd.dev.sigstore.bundle" // a version follows
	inTotoType          = "application/vnd.in-toto+json"
	signPredicate       = "https://sigstore.dev/cosign/sign/v1"
)

const maxReferrers = 1000

// verification is the search for one good signature of one bundle.
type verification struct {
	keys       *keyring
	repo       *remote.Repository
	subject    digest.Digest
	signatures int   // seen, and not good
	unread     error // the first reason why a signature may have been missed
}

// verify asks only the registry. Anyone who may push can add signatures, so no bad one ends the search.
func (k *keyring) verify(ctx context.Context, repo *remote.Repository, subject digest.Digest) error {
	v := verification{keys: k, repo: repo, subject: subject}
	if v.search(ctx, fmt.Sprintf("%s-%s.sig", subject.Algorithm(), subject.Encoded())) { // cosign 2
		return nil
	}
	// cosign 3. On a registry with no referrers API its entries have no telling artifact type.
	var referrers []ocispec.Descriptor
	v.note(repo.Referrers(ctx, ocispec.Descriptor{Digest: subject}, "", func(page []ocispec.Descriptor) error {
		if referrers = append(referrers, page...); len(referrers) > maxReferrers {
			return fmt.Errorf("more than %d artifacts refer to it", maxReferrers)
		}
		return nil
	}))
	for _, referrer := range referrers {
		if v.search(ctx, referrer.Digest.String()) {
			return nil
		}
	}
	const mend = "run `cosign sign --key` with a key that source.verify lists"
	switch {
	case v.unread != nil:
		return fmt.Errorf("read signatures: %w", v.unread)
	case v.signatures > 0:
		return source.Refuse("it has no valid signature by a known key: %s", mend)
	}
	return source.Refuse("it is not signed: %s", mend)
}

func (v *verification) note(err error) {
	if !errors.Is(err, errdef.ErrNotFound) && !source.IsRefused(err) {
		v.unread = cmp.Or(v.unread, err)
	}
}

// search reports whether a manifest holds a good signature.
func (v *verification) search(ctx context.Context, reference string) bool {
	_, manifest, err := fetchManifest(ctx, v.repo, reference)
	if err != nil {
		v.note(err)
		return false
	}
	for _, layer := range manifest.Layers {
		simple := layer.MediaType == simpleSigningType
		if !simple && !strings.HasPrefix(layer.MediaType, sigstoreBundleType) || layer.Size > maxMetadataSize {
			continue
		}
		data, err := content.FetchAll(ctx, v.repo.Blobs(), layer)
		if err != nil {
			v.note(err)
			continue
		}
		if simple && v.goodPayload(data, layer.Annotations[signatureAnnotation]) || !simple && v.goodBundle(data) {
			return true
		}
		v.signatures++
	}
	return false
}

// goodPayload checks cosign 2's form: a signed claim that names the digest.
func (v *verification) goodPayload(payload []byte, encoded string) bool {
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signature, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && v.keys.signed(payload, signature) && json.Unmarshal(payload, &claim) == nil &&
		claim.Critical.Type == simpleSigningClaim && claim.Critical.Image.Digest == v.subject
}

// goodBundle checks cosign 3's form: a DSSE envelope around an in-toto statement. An attestation
// has the same form and may have the same key, so the predicate type matters.
func (v *verification) goodBundle(data []byte) bool {
	type signature struct {
		Sig []byte `json:"sig"`
	}
	type subject struct {
		Digest map[digest.Algorithm]string `json:"digest"`
	}
	var bundle struct {
		Envelope struct {
			Payload     []byte      `json:"payload"`
			PayloadType string      `json:"payloadType"`
			Signatures  []signature `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	var statement struct {
		PredicateType string    `json:"predicateType"`
		Subject       []subject `json:"subject"`
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(data, &bundle) != nil || envelope.PayloadType != inTotoType || len(envelope.Signatures) != 1 {
		return false
	}
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(inTotoType), inTotoType, len(envelope.Payload), envelope.Payload)
	return v.keys.signed(message, envelope.Signatures[0].Sig) && json.Unmarshal(envelope.Payload, &statement) == nil &&
		statement.PredicateType == signPredicate &&
		slices.ContainsFunc(statement.Subject, func(s subject) bool { return s.Digest[v.subject.Algorithm()] == v.subject.Encoded() })
}
