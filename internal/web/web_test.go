package web_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/state"
)

func request(t testing.TB, server *httptest.Server, method, path, host string) (status int, body string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, http.NoBody)
	must(t, err)
	r.Host = host
	response, err := server.Client().Do(r)
	must(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(content)
}

func TestForeignHostIsRefused(t *testing.T) {
	server := serve(t, fleet(3))
	for host, allowed := range map[string]bool{
		"localhost:8080": true, "LOCALHOST.": true, "127.0.0.1": true, "[::1]:9465": true, "grantd.internal:9465": true, "status.example.com": true,
		"other.example.com": false, "localhost.example.com:9465": false, "127.0.0.1.example.com": false, "192.0.2.1:9465": false, ":9465": false,
	} {
		status, body := request(t, server, http.MethodGet, "/", host)
		if (status == http.StatusOK) != allowed || strings.Contains(body, "acme") != allowed {
			t.Errorf("%s: got status %d", host, status)
		}
	}
}

func TestPageOnlyReadsAndShowsNothingOfAKey(t *testing.T) {
	server := serve(t, fleet(3))
	for _, path := range []string{"/", "/tenant?name=acme"} {
		if status, _ := request(t, server, http.MethodPost, path, ""); status != http.StatusMethodNotAllowed {
			t.Errorf("POST %s: got %d", path, status)
		}
		if _, body := request(t, server, http.MethodGet, path, ""); !strings.Contains(body, "acme") || strings.Contains(body, fingerprint) {
			t.Errorf("GET %s: %s", path, body)
		}
	}
	for _, path := range []string{"/tenant?name=nobody", "/tenant", "/static/", "/templates/layout.html"} {
		if status, _ := request(t, server, http.MethodGet, path, ""); status != http.StatusNotFound {
			t.Errorf("GET %s: got %d", path, status)
		}
	}
}

func TestHeadlineSaysWhatNeedsAttention(t *testing.T) {
	sourceDown, storeDown := fleet(1), fleet(1)
	sourceDown.Source.Error = "connection refused"
	storeDown.Stores[0].Reason = fault.Unreachable
	for want, update := range map[string]state.Update{
		"Waiting for the first revision": {},
		"Nothing needs attention":        fleet(1),
		"1 tenant needs attention":       fleet(3),
		"The source needs attention":     sourceDown,
		"A store needs attention":        storeDown,
	} {
		// Any page number gives the nearest page.
		server := serve(t, update)
		for _, path := range []string{"/?page=-1", "/?page=9223372036854775807", "/?page=x&q=nothing-matches"} {
			if _, body := request(t, server, http.MethodGet, path, ""); !strings.Contains(body, "<h1>"+want+"</h1>") {
				t.Errorf("%s: want %q in %s", path, want, body)
			}
		}
	}
}

func BenchmarkPages(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		server := serve(b, fleet(count))
		for name, path := range map[string]string{"overview": "/", "search": "/?q=0007_app", "tenant": "/tenant?name=acme"} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					if status, body := request(b, server, http.MethodGet, path, ""); status != http.StatusOK {
						b.Fatal(body)
					}
				}
			})
		}
	}
}
