package source

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
)

const (
	maxLinkHops = 40 // as on Linux
	maxDepth    = 256
)

// Why a path cannot be followed.
var (
	errMissing = errors.New("does not exist in the source")
	errOutside = errors.New("leads outside the source")
	errLoop    = errors.New("is a loop of links")
)

// place is a node where it really lies. A walk lists each folder once, so there is one place for
// each node, and all links through a ConfigMap's ..data see the same version.
type place struct {
	Node
	parent   *place
	children []*place // sorted by name; nil until listed
	target   string   // of a link, once read
	entered  bool     // the walk is inside this folder
	taken    bool     // this file is in the result
}

// sighting is a place with the path by which the walk came to it.
type sighting struct {
	path  string
	place *place
}

type walker struct {
	scope  Scope
	known  Known
	budget Budget
	found  []sighting
	linked []sighting // found through a link
}

// walk finds the files that count. One that is reached by several paths counts once, by its own
// path if that is among them, or else its tenants would be declared twice.
func (s Scope) walk(ctx context.Context, root Node, known Known) ([]sighting, error) {
	w := walker{scope: s, known: known}
	top := &place{Node: root}
	for _, name := range s.paths {
		start, err := top.resolve(name, new(int))
		switch {
		case isDeadEnd(err):
			return nil, RefuseMissing(name, "source.paths: %q %v, whose root holds %s", name, err, top.sample())
		case err != nil:
			return nil, readError(name, err)
		case start.Kind() == KindOther, start.Kind() == KindFile && !IsYAML(name):
			return nil, Refuse("source.paths: %q is neither a folder nor a YAML file", name)
		case name != "." && s.excludes(name):
			continue
		}
		if err := w.visit(ctx, sighting{name, start}, false); err != nil {
			return nil, err
		}
	}
	files := slices.DeleteFunc(append(w.found, w.linked...), func(f sighting) bool {
		taken := f.place.taken
		f.place.taken = true
		return taken
	})
	slices.SortFunc(files, func(a, b sighting) int { return strings.Compare(a.path, b.path) })
	return files, nil
}

func (w *walker) visit(ctx context.Context, at sighting, linked bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch kind := at.place.Kind(); {
	case kind == KindFolder:
		return w.enter(ctx, at, linked)
	case kind == KindLink:
		return w.follow(ctx, at)
	case kind == KindOther:
		return w.passOver(at.path, "is a submodule or a special file")
	case !IsYAML(at.path):
	case linked:
		w.linked = append(w.linked, at)
	default:
		w.found = append(w.found, at)
	}
	return nil
}

func (w *walker) enter(ctx context.Context, at sighting, linked bool) error {
	if at.place.entered {
		return nil // a link back to a folder that is being read
	}
	if strings.Count(at.path, "/") >= maxDepth {
		return Refuse("%.80s... is past the limit of %d folders deep", at.path, maxDepth)
	}
	children, err := at.place.list()
	if err != nil {
		return readError(at.path, err)
	}
	if err := w.budget.AddEntries(at.path, len(children)); err != nil {
		return err
	}
	at.place.entered = true
	defer func() { at.place.entered = false }()
	prefix := at.path + "/"
	if at.path == "." {
		prefix = ""
	}
	for _, child := range children {
		name := child.Name()
		if isHidden(name) && (child.Kind() == KindFolder || !IsYAML(name)) || w.scope.excludes(prefix+name) {
			continue
		}
		if err := w.visit(ctx, sighting{prefix + name, child}, linked); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) follow(ctx context.Context, link sighting) error {
	target, err := link.place.parent.resolve(link.place.Name(), new(int))
	switch {
	case isDeadEnd(err):
		return w.passOver(link.path, "is a link whose target "+err.Error())
	case err != nil:
		return readError(link.path, err)
	case target.Kind() == KindFolder && isHidden(link.place.Name()):
		return nil
	}
	return w.visit(ctx, sighting{link.path, target}, true)
}

// passOver skips what cannot be read, unless it may stand for declarations: skipping those would
// retire their tenants. Hidden names get no such benefit, as Emacs locks a.yaml with a dead link .#a.yaml.
func (w *walker) passOver(name, why string) error {
	needed := IsYAML(name) && !isHidden(path.Base(name))
	for known := range w.known.Hashes {
		if rest, ok := strings.CutPrefix(known, name); ok && (rest == "" || rest[0] == '/') {
			needed = true
			break
		}
	}
	if needed {
		return Refuse("%s %s: mend it, remove it, or add it to source.exclude", name, why)
	}
	return nil
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func isDeadEnd(err error) bool {
	return errors.Is(err, errMissing) || errors.Is(err, errOutside) || errors.Is(err, errLoop)
}

func (p *place) list() ([]*place, error) {
	if p.children != nil {
		return p.children, nil
	}
	nodes, err := p.Children()
	if err != nil {
		return nil, err
	}
	places := make([]place, len(nodes))
	p.children = make([]*place, len(nodes))
	for i, node := range nodes {
		places[i] = place{Node: node, parent: p}
		p.children[i] = &places[i]
	}
	slices.SortFunc(p.children, func(a, b *place) int { return strings.Compare(a.Name(), b.Name()) })
	return p.children, nil
}

// sample names the first few entries of a folder that has been listed.
func (p *place) sample() string {
	const most = 8
	var names []string
	for _, child := range p.children {
		if isHidden(child.Name()) {
			continue
		}
		if len(names) == most {
			return strings.Join(names, ", ") + " and more"
		}
		names = append(names, child.Name())
	}
	return cmp.Or(strings.Join(names, ", "), "nothing")
}

// resolve follows a path from the folder p as the kernel would, but never above the root.
func (p *place) resolve(name string, hops *int) (*place, error) {
	if path.IsAbs(name) {
		return nil, errOutside
	}
	for part := range strings.SplitSeq(name, "/") {
		var err error
		switch {
		case p.Kind() != KindFolder:
			err = errMissing
		case part == "" || part == ".":
		case part != "..":
			p, err = p.step(part, hops)
		case p.parent == nil:
			err = errOutside
		default:
			p = p.parent
		}
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

// step returns the child of that name, or what it links to.
func (p *place) step(name string, hops *int) (*place, error) {
	children, err := p.list()
	if err != nil {
		return nil, err
	}
	i, ok := slices.BinarySearchFunc(children, name, func(c *place, name string) int { return strings.Compare(c.Name(), name) })
	if !ok {
		return nil, errMissing
	}
	child := children[i]
	if child.Kind() != KindLink {
		return child, nil
	}
	if *hops++; *hops > maxLinkHops {
		return nil, errLoop
	}
	if child.target == "" {
		if child.target, err = child.Target(); err != nil {
			return nil, err
		}
	}
	if child.target == "" {
		return nil, errMissing
	}
	return p.resolve(child.target, hops)
}
