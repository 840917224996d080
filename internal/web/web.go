// Package web is the status page: the commands' reports as HTML. It changes nothing, runs no
// script and loads nothing from elsewhere. It reads only the journal, which holds no secret.
package web

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
)

//go:embed templates static
var assets embed.FS

// Site is what the page shows.
type Site struct {
	Version string
	Config  *config.Config
	Journal *state.Journal
	Log     *slog.Logger
}

// page is what every template is given.
type page[T any] struct {
	Name, Version, Title string
	Body                 T
}

// Handler serves the page.
func Handler(s Site) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", render(s, "overview.html", s.overview))
	mux.Handle("GET /tenant", render(s, "tenant.html", s.tenant))
	mux.Handle("GET /static/{file}", http.FileServerFS(assets))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.knowsHost(r) {
			http.Error(w, "This host name is not in http.statusPageHosts.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// knowsHost keeps another site from reading the page by pointing its own name at this address.
func (s Site) knowsHost(r *http.Request) bool {
	known := append([]string{"localhost", s.Config.HTTP.StatusPage}, s.Config.HTTP.StatusPageHosts...)
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		known = append(known, local.String())
	}
	asked := hostOf(r.Host)
	if ip, err := netip.ParseAddr(asked); err == nil && ip.IsLoopback() {
		return true
	}
	return asked != "" && slices.ContainsFunc(known, func(address string) bool { return hostOf(address) == asked })
}

// hostOf drops the port, which a tunnel or a proxy changes.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]."))
}

func render[T any](s Site, file string, read func(*http.Request) (title string, body T, err error)) http.HandlerFunc {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"relative": func(at time.Time) string { return report.Relative(at, time.Now()) },
		"renews":   report.NextRenewal,
		"short":    text.ShortRevision,
		"number":   number,
		"count": func(n int, thing string) string {
			return strings.Replace(text.Count(n, thing), strconv.Itoa(n), number(n), 1)
		},
		"lines": lines,
		"show":  text.Printable, // a name could otherwise reorder the text around it
	}).ParseFS(assets, "templates/layout.html", "templates/"+file))
	return func(w http.ResponseWriter, r *http.Request) {
		title, body, err := read(r)
		var html bytes.Buffer
		if err == nil {
			err = layout.Execute(&html, page[T]{Name: s.Config.Name, Version: s.Version, Title: title, Body: body})
		}
		switch _, unknown := errors.AsType[*report.UnknownTenantError](err); {
		case unknown:
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil:
			if r.Context().Err() == nil {
				s.Log.Warn("the status page cannot be shown", "error", err)
			}
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			_, _ = html.WriteTo(w)
		}
	}
}

func number(n int) string { return humanize.Comma(int64(n)) }

// lines is text.Printable for a message, whose own line breaks and indents stay.
func lines(message string) string {
	parts := strings.Split(strings.ReplaceAll(message, "\t", "  "), "\n")
	for i, part := range parts {
		parts[i] = text.Printable(part)
	}
	return strings.Join(parts, "\n")
}
