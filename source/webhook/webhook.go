// Package webhook lets a Git host or a CI job ask for a poll. Nothing in a request is believed or
// acted on but its proof of the secret.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/grantd/grantd/internal/config"
)

const maxBody = 25 << 20 // GitHub's own limit

// Handler calls wake, which must not block, for each POST that proves the secret. It reads the
// secret anew each time, and answers 404 if none is set.
func Handler(secret config.Secret, wake func()) http.Handler {
	if !secret.IsSet() {
		return http.NotFoundHandler()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "use POST", http.StatusMethodNotAllowed)
			return
		}
		key, err := secret.Read()
		if err == nil && key == "" {
			err = errors.New("the secret is empty") // which anyone could prove
		}
		if err != nil {
			slog.ErrorContext(r.Context(), "webhook refused", "error", err)
			http.Error(w, "the webhook's secret is missing or empty: see grantd's log", http.StatusServiceUnavailable)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		proven, err := proves(r, []byte(key.Reveal()))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, "the body is past the limit of 25 MiB", http.StatusRequestEntityTooLarge)
			return
		}
		if !proven {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "no valid X-Hub-Signature-256, X-Gitea-Signature, X-Gitlab-Token or bearer token", http.StatusUnauthorized)
			return
		}
		wake()
		w.WriteHeader(http.StatusAccepted)
	})
}

func proves(r *http.Request, key []byte) (bool, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && same(strings.TrimSpace(token), key) {
		return true, nil
	}
	if same(r.Header.Get("X-Gitlab-Token"), key) {
		return true, nil
	}
	for _, header := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature"} {
		claimed, err := hex.DecodeString(strings.TrimPrefix(r.Header.Get(header), "sha256="))
		if err != nil || len(claimed) != sha256.Size {
			continue
		}
		mac := hmac.New(sha256.New, key)
		if _, err := io.Copy(mac, r.Body); err != nil {
			return false, err
		}
		return hmac.Equal(mac.Sum(nil), claimed), nil
	}
	return false, nil
}

// same compares digests, so that its time tells nothing of the secret, not even its length.
func same(token string, key []byte) bool {
	a, b := sha256.Sum256([]byte(token)), sha256.Sum256(key)
	return hmac.Equal(a[:], b[:])
}
