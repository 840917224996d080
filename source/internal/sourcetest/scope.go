package sourcetest

import (
	"fmt"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
)

type scopeCase struct {
	name           string
	files          Files
	paths, exclude []string
	known          map[string]string
	want           Files
	refusal        string
}

func scopeCases() []scopeCase {
	tree := Files{"a.yaml": "a", "t/b.yaml": "b", "t/drafts/c.yaml": "c", "t/d.draft.yaml": "d", ".hidden/e.yaml": "e", "notes.txt": "n"}
	return []scopeCase{
		{name: "YAML in any letter case, outside hidden folders",
			files: Files{"a.yaml": "a", "B.YML": "b", "a/c d é.Yaml": "", ".d.yaml": "d", "e.yaml.bak": "e", ".github/f.yml": "f", "g.yaml/h.yml": "h"},
			want:  Files{"a.yaml": "a", "B.YML": "b", "a/c d é.Yaml": "", ".d.yaml": "d", "g.yaml/h.yml": "h"}},
		{name: "paths may overlap, and name a file or a hidden folder", files: tree, paths: []string{"./t/drafts/", "t/drafts/c.yaml", "/a.yaml", ".hidden"},
			want: Files{"a.yaml": "a", "t/drafts/c.yaml": "c", ".hidden/e.yaml": "e"}},
		{name: "a bare glob excludes at any depth", files: tree, exclude: []string{"*.draft.yaml", "drafts/"}, want: Files{"a.yaml": "a", "t/b.yaml": "b"}},
		{name: "a glob with a slash starts at the root", files: tree, exclude: []string{"./b.yaml", "t/drafts/**", "/a.yaml"},
			want: Files{"t/b.yaml": "b", "t/d.draft.yaml": "d"}},
		{name: "a path that does not exist", files: tree, paths: []string{"t", "tenants"}, refusal: `"tenants" does not exist in the source, whose root holds a.yaml, notes.txt, t`},
		{name: "a path that is no YAML", files: tree, paths: []string{"notes.txt"}, refusal: "neither a folder nor a YAML file"},
		{name: "links that stay inside are read", paths: []string{"t"},
			files: Files{"t/a.yaml": "-> ../shared/a.txt", "t/more": "-> ../shared/more", "shared/a.txt": "a", "shared/more/b.yaml": "b"},
			want:  Files{"t/a.yaml": "a", "t/more/b.yaml": "b"}},
		{name: "a file counts once, by its own path",
			files: Files{"a.yaml": "-> v2/z.yaml", "current": "-> v2", "v2/z.yaml": "z", "v2/up": "-> .."}, want: Files{"v2/z.yaml": "z"}},
		{name: "a mounted ConfigMap",
			files: Files{"..2027_01/a.yaml": "a", "..2027_01/sub/b.yaml": "b", "..data": "-> ..2027_01", "a.yaml": "-> ..data/a.yaml", "sub": "-> ..data/sub"},
			want:  Files{"a.yaml": "a", "sub/b.yaml": "b"}},
		{name: "a declaration linked from outside", files: Files{"t/a.yaml": "-> ../../a.yaml", "a.yaml": "a"}, refusal: "t/a.yaml is a link whose target leads outside"},
		{name: "a way out through a linked folder", files: Files{"t/root": "-> ..", "a.yaml": "-> t/root/../b.yaml", "t/b.yaml": "b"}, refusal: "leads outside"},
		{name: "a declaration whose link is dead", files: Files{"a.yaml": "-> gone.yaml"}, refusal: "a.yaml is a link whose target does not exist"},
		{name: "a path linked from outside", files: Files{"t": "-> .."}, paths: []string{"t"}, refusal: "leads outside"},
		{name: "other dead links are passed over", exclude: []string{"b.yaml"},
			files: Files{"a.yaml": "a", ".#a.yaml": "-> me@host.1", "result": "-> /nix/store/x", "b.yaml": "-> gone"}, want: Files{"a.yaml": "a"}},
		{name: "a dead link where declarations were", files: Files{"prod": "-> ../prod"}, known: map[string]string{"prod/a.yaml": "1"}, refusal: "prod is a link"},
		{name: "a name is made safe to print", files: Files{"\x1b[2J.yaml": "-> gone"}, refusal: `\x1b[2J.yaml`},
		{name: "links that multiply", files: linkBomb(), refusal: "past the limit of 250000 files"},
	}
}

func linkBomb() Files {
	files := Files{"d12/a.yaml": "a"}
	for level := range 12 {
		for i := range 4 {
			files[fmt.Sprintf("d%02d/%d", level, i)] = fmt.Sprintf("-> ../d%02d", level+1)
		}
	}
	return files
}

// Scope checks which files a source counts. open publishes a folder, and returns its source under cfg.
func Scope(t *testing.T, open func(t *testing.T, folder string, cfg config.Source) source.Source) {
	t.Helper()
	for _, c := range scopeCases() {
		t.Run(c.name, func(t *testing.T) {
			s := open(t, Write(t, t.TempDir(), c.files), config.Source{Paths: c.paths, Exclude: c.exclude})
			if c.refusal != "" {
				Refuses(t, s, source.Known{Hashes: c.known}, c.refusal)
			} else {
				Unchanged(t, s, Holds(t, s, c.want))
			}
		})
	}
}
