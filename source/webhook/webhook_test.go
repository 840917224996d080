package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/config"
	st "github.com/grantd/grantd/source/internal/sourcetest"
	"github.com/grantd/grantd/source/webhook"
)

func sign(key, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

type request struct{ method, header, value, body string }

// expect fails unless the request gets the status, and wakes the poll only if that is 202.
func expect(t *testing.T, handler http.Handler, woke *bool, r request, status int) {
	t.Helper()
	*woke = false
	sent := httptest.NewRequestWithContext(t.Context(), r.method, "/webhook", strings.NewReader(r.body))
	sent.Header.Set(r.header, r.value)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, sent)
	if answer.Code != status || *woke != (status == http.StatusAccepted) {
		t.Errorf("%s %s: %s got %d and woke=%v, want %d", r.method, r.header, r.value, answer.Code, *woke, status)
	}
}

func TestOnlyProofOfTheSecretWakes(t *testing.T) {
	const key, body = "s3cret", `{"ref":"refs/heads/main"}`
	var woke bool
	handler := webhook.Handler(config.Secret{File: st.File(t, key+"\r\n")}, func() { woke = true })
	for r, status := range map[request]int{
		{"POST", "X-Hub-Signature-256", "sha256=" + sign(key, body), body}:                      202,
		{"POST", "X-Gitea-Signature", sign(key, body), body}:                                    202,
		{"POST", "X-Gitlab-Token", key, body}:                                                   202,
		{"POST", "Authorization", "bearer " + key, ""}:                                          202,
		{"POST", "X-Hub-Signature-256", "sha256=" + sign(key, body), body + " "}:                401,
		{"POST", "X-Hub-Signature-256", "sha256=", body}:                                        401,
		{"POST", "X-Gitea-Signature", sign("other", body), body}:                                401,
		{"POST", "X-Gitlab-Token", key + "x", body}:                                             401,
		{"POST", "Authorization", "Basic " + key, ""}:                                           401,
		{"POST", "Accept", "*/*", body}:                                                         401,
		{"GET", "Authorization", "Bearer " + key, ""}:                                           405,
		{"POST", "X-Hub-Signature-256", "sha256=" + sign(key, ""), strings.Repeat(" ", 26<<20)}: 413,
	} {
		expect(t, handler, &woke, r, status)
	}
}

func TestSecretIsReadAgainAndAnEmptyOneAdmitsNobody(t *testing.T) {
	var woke bool
	file := st.File(t, "old")
	handler := webhook.Handler(config.Secret{File: file}, func() { woke = true })
	token := func(value string) request { return request{"POST", "X-Gitlab-Token", value, ""} }
	expect(t, handler, &woke, token("old"), 202)
	st.Must(t, os.WriteFile(file, []byte("new"), 0o600))
	expect(t, handler, &woke, token("old"), 401)
	expect(t, handler, &woke, token("new"), 202)
	st.Must(t, os.WriteFile(file, []byte("\n"), 0o600))
	expect(t, handler, &woke, token(""), 503)
	expect(t, webhook.Handler(config.Secret{}, func() { woke = true }), &woke, token(""), 404)
}
