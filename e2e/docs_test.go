package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/review"
	"github.com/grantd/grantd/internal/starter"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)
	pathVariable = regexp.MustCompile(`\$\{(\w+)\}`)
)

// projectFiles returns the files below a folder of the project that have one of the extensions, by path.
func projectFiles(t *testing.T, folder string, extensions ...string) map[string]string {
	t.Helper()
	project, files := os.DirFS(".."), map[string]string{}
	must(t, fs.WalkDir(project, folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || name == "dist"):
			return fs.SkipDir
		case slices.Contains(extensions, path.Ext(name)):
			data, err := fs.ReadFile(project, name)
			files[name] = string(data)
			return err
		}
		return nil
	}))
	if len(files) == 0 {
		t.Fatalf("%s has no %v file", folder, extensions)
	}
	return files
}

func schemaOf(format string) (*jsonschema.Schema, error) {
	data, err := starter.Schema(format)
	if err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	return &schema, json.Unmarshal(data, &schema)
}

// resolvedSchemas is made once, as that takes far longer than a check.
var resolvedSchemas = sync.OnceValues(func() (map[string]*jsonschema.Resolved, error) {
	resolved := map[string]*jsonschema.Resolved{}
	for _, format := range starter.Formats() {
		schema, err := schemaOf(format)
		if err == nil {
			resolved[format], err = schema.Resolve(nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return resolved, nil
})

// matchesSchema checks each document as an editor would.
func matchesSchema(format, content string) error {
	resolved, err := resolvedSchemas()
	for decoder := yaml.NewDecoder(strings.NewReader(content)); err == nil; {
		var document map[string]any
		if err = decoder.Decode(&document); err == nil && document != nil {
			err = resolved[format].Validate(document)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// profilesBeside returns the files or blocks with a profile that are in the same example or page as the named one.
func profilesBeside(name string, examples map[string]string) (files []source.File) {
	home := regexp.MustCompile(`^examples/[^/]+/|^[^#]*`).FindString(name)
	for other, content := range examples {
		if other != name && strings.HasPrefix(other, home) && strings.Contains(content, "kind: Profile") {
			files = append(files, source.File{Path: other, Data: []byte(content)})
		}
	}
	return files
}

// checkExample reads declarations, rules, or a config that may leave out top-level keys.
func checkExample(name, content string, profiles []source.File) error {
	documents, problems := yamlx.ParseFile(name, []byte(content))
	if len(problems) > 0 || len(documents) == 0 {
		return fmt.Errorf("%s is empty or not YAML: %w", name, problems)
	}
	switch first := documents[0]; {
	case first.Get("apiVersion").Exists():
		v, err := review.Reviewer{}.Validate(append(profiles, source.File{Path: name, Data: []byte(content)}))
		if err == nil && !v.Valid {
			err = v.Problems
		}
		return errors.Join(err, matchesSchema("declarations", content))
	case first.Get("rules").Exists():
		_, err := policies.Compile([]policies.File{{Path: name, Data: []byte(content)}})
		return errors.Join(err, matchesSchema("policies", content))
	}
	indent := strings.Repeat(" ", documents[0].Position().Column-1)
	for key, value := range map[string]string{"name": "prod", "source": "{dir: .}", "stores": `{pg: {url: "postgres://grantd@db"}}`} {
		if !documents[0].Get(key).Exists() {
			content += "\n" + indent + key + ": " + value
		}
	}
	_, err := config.Parse(name, []byte(pathVariable.ReplaceAllString(content, "/$1")))
	return errors.Join(err, matchesSchema("config", content))
}

func TestEveryYAMLExampleIsReadWithNoProblem(t *testing.T) {
	t.Parallel()
	examples := projectFiles(t, "examples", ".yaml", ".yml")
	delete(examples, "examples/pull-request.yml") // it is GitHub's to read, and has its own test
	inFiles := len(examples)
	for name, page := range projectFiles(t, ".", ".md") {
		for _, at := range fencedBlock.FindAllStringSubmatchIndex(page, -1) {
			if language := page[at[2]:at[3]]; language == "yaml" || language == "yml" {
				linesBefore := strings.Count(page[:at[4]], "\n")
				examples[fmt.Sprintf("%s#%d", name, linesBefore)] = strings.Repeat("\n", linesBefore) + page[at[4]:at[5]]
			}
		}
	}
	if len(examples) == inFiles {
		t.Error("no page has a YAML block")
	}
	for name, content := range examples {
		if err := checkExample(name, content, profilesBeside(name, examples)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEveryKeyIsOnItsReferencePage(t *testing.T) {
	t.Parallel()
	pages := projectFiles(t, "docs", ".md")
	for format, names := range map[string][]string{
		"config": {"config", "sources"}, "declarations": {"declarations"}, "policies": {"policies"},
	} {
		var spans []string
		for _, name := range names {
			spans = append(spans, codeSpan.FindAllString(pages["docs/"+name+".md"], -1)...)
		}
		words := regexp.MustCompile(`\w+`).FindAllString(strings.Join(spans, " "), -1)
		schema, err := schemaOf(format)
		must(t, err)
		for queue := []*jsonschema.Schema{schema}; len(queue) > 0; queue = queue[1:] {
			if s := queue[0]; s != nil {
				queue = append(queue, s.Then, s.Else, s.Items, s.AdditionalProperties)
				for key, property := range s.Properties {
					if queue = append(queue, property); !slices.Contains(words, key) || property.Description == "" {
						t.Errorf("the key %s is missing from %v, or has no description in its schema", key, names)
					}
				}
			}
		}
	}
}

func TestEveryRelativeLinkAndAnchorResolves(t *testing.T) {
	t.Parallel()
	pages, anchors := projectFiles(t, ".", ".md"), map[string]bool{}
	for name, page := range pages {
		pages[name] = fencedBlock.ReplaceAllString(page, "")
		for _, match := range heading.FindAllStringSubmatch(pages[name], -1) {
			anchors[name+"#"+strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")] = true
		}
	}
	for name, page := range pages {
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(page, ""), -1) {
			link, err := url.Parse(match[1])
			must(t, err)
			target := name
			if link.IsAbs() {
				continue
			} else if link.Path != "" {
				target = path.Join(path.Dir(name), link.Path)
			}
			if _, err := fs.Stat(os.DirFS(".."), target); err != nil || link.Fragment != "" && !anchors[target+"#"+link.Fragment] {
				t.Errorf("%s: the link to %s leads nowhere", name, link)
			}
		}
	}
}
