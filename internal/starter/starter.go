// Package starter writes a new repository's first files, and the JSON Schemas that editors check them by.
package starter

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source/manifest"
)

// PasswordEnv is the variable from which the starter config takes the admin's password.
const PasswordEnv = "GRANTD_ADMIN_PASSWORD" //nolint:gosec // a variable's name

// stateDir holds credentials, and must never be committed.
const stateDir = ".grantd/"

//go:embed files
var templates embed.FS

// Formats lists the formats that have a schema.
func Formats() []string { return []string{"declarations", "config", "policies"} }

// Schema returns the JSON Schema of one of the Formats.
func Schema(format string) ([]byte, error) {
	schema := map[string]func() *jsonschema.Schema{
		"declarations": manifest.Schema, "config": config.Schema, "policies": policies.Schema,
	}[strings.ToLower(format)]
	if schema == nil {
		return nil, fmt.Errorf("%q is not one of %s", format, strings.Join(Formats(), ", "))
	}
	data, err := json.MarshalIndent(schema(), "", "  ")
	return append(data, '\n'), err
}

type file struct {
	path string
	data []byte
}

// Write makes a starter repository in a folder, for the store at a URL, and returns the files that
// it wrote. If any of them exists it writes none. An existing .gitignore only gains a line.
func Write(folder, storeURL string) ([]string, error) {
	files, err := render(storeURL)
	if err != nil {
		return nil, err
	}
	var written, taken []string
	for _, f := range files {
		path := filepath.Join(folder, f.path)
		if _, err := os.Lstat(path); err == nil {
			taken = append(taken, path)
		}
		written = append(written, path)
	}
	if len(taken) > 0 {
		return nil, fmt.Errorf("init overwrites nothing, and found %s; name another folder", strings.Join(taken, ", "))
	}
	for i, f := range files {
		if err := write(written[i], os.O_EXCL, f.data); err != nil {
			return nil, err
		}
	}
	ignore := filepath.Join(folder, ".gitignore")
	old, err := os.ReadFile(ignore)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case slices.Contains(strings.Fields(string(old)), stateDir):
		return written, nil
	}
	lines := "# grantd's journal and the credentials that it delivers\n" + stateDir + "\n"
	if len(old) > 0 {
		lines = "\n" + lines
	}
	return append(written, ignore), write(ignore, os.O_APPEND, []byte(lines))
}

func render(storeURL string) ([]file, error) {
	store := config.Store{URL: storeURL}
	if err := store.ParseURL(); err != nil {
		return nil, fmt.Errorf("the store's URL %w", err)
	}
	values := struct{ Store, URL, PasswordEnv string }{
		map[tenant.Kind]string{tenant.Postgres: "pg", tenant.MySQL: "my", tenant.Etcd: "kv"}[store.Kind], storeURL, PasswordEnv,
	}
	parsed, err := template.ParseFS(templates, "files/*")
	if err != nil {
		return nil, err
	}
	var files []file
	for _, path := range []string{config.LocalFile, "tenants/acme.yaml"} {
		var data bytes.Buffer
		if err := parsed.ExecuteTemplate(&data, filepath.Base(path)+".tmpl", values); err != nil {
			return nil, err
		}
		files = append(files, file{path, data.Bytes()})
	}
	for _, format := range Formats() {
		data, err := Schema(format)
		if err != nil {
			return nil, err
		}
		files = append(files, file{"schemas/" + format + ".json", data})
	}
	return files, nil
}

// write makes an ordinary file of a repository, which holds no secret.
func write(path string, flag int, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // see above
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644) //nolint:gosec // see above
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
