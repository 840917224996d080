package yamlx

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/grantd/grantd/internal/tenant"
)

// Decode fills in target from the document. It goes on past faults, and leaves alone what was not
// typed or could not be read. Text stays as typed, so that no, 0123 and 1e3 are names like any other.
func (f *Format[T]) Decode(document Document, target *T) *Report {
	report := &Report{Origin: tenant.Origin{Position: document.Position(), Fields: make([]tenant.Field, 0, 16)}}
	d := decoder{Report: report, document: document, refuseBlank: f.refuseBlank}
	d.value(f.root, document.node, reflect.ValueOf(target).Elem(), place{})
	return report
}

type decoder struct {
	*Report
	document    Document
	refuseBlank bool
}

// place is where a value belongs.
type place struct {
	path   string
	root   bool // the paths below it leave it out
	copied bool // it came through an alias, whose own position stands for all that is inside
	entry  bool // it is a map's value, which may be empty
}

func (p place) below(key string) place {
	if p.path != "" && !p.root {
		key = p.path + "." + key
	}
	return place{path: key, copied: p.copied}
}

// fail reports a value that did not decode.
func (d *decoder) fail(node *yaml.Node, at place, format string, args ...any) {
	d.failKey(node, at, format, args...)
	d.settle(at.path)
}

// failKey reports a key of a mapping whose other keys may be sound.
func (d *decoder) failKey(key *yaml.Node, at place, format string, args ...any) {
	d.add(tenant.Problem{Position: d.document.at(key), Field: at.path, Message: fmt.Sprintf(format, args...)})
}

// child notes where a value is and decodes it. A block starts on the line after its key, so the
// key stands for it.
func (d *decoder) child(s *shape, key, node *yaml.Node, target reflect.Value, at place) {
	if !at.copied {
		shown := node
		if key != nil && node.Kind != yaml.ScalarNode {
			shown = key
		}
		d.Fields = append(d.Fields, tenant.Field{Path: at.path, Position: d.document.at(shown)})
	}
	at.copied = at.copied || node.Kind == yaml.AliasNode
	d.value(s, follow(node), target, at)
}

func (d *decoder) value(s *shape, node *yaml.Node, target reflect.Value, at place) {
	if node.Style&yaml.TaggedStyle != 0 && (!strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary") {
		d.fail(node, at, "YAML tags have no meaning here; put text that starts with ! in quotes")
		return
	}
	if target.Kind() == reflect.Pointer {
		if isNull(node) {
			return
		}
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch {
	case isNull(node):
		d.null(s, node, at)
	case s.form == structForm && node.Kind == yaml.MappingNode:
		d.structure(s, node, target, at)
	case s.form == mapForm && node.Kind == yaml.MappingNode:
		d.mapping(s, node, target, at)
	case s.form == listForm && node.Kind == yaml.SequenceNode:
		d.list(s, node.Content, target, at)
	case s.form == listForm && node.Kind == yaml.ScalarNode && s.takesOne:
		d.list(s, []*yaml.Node{node}, target, at)
	case s.form < listForm && node.Kind == yaml.ScalarNode:
		d.scalar(s, node, target, at)
	default:
		// The value is not shown, since a misplaced one may be a URL with a password in it.
		d.fail(node, at, "must be %s", s.describe())
	}
}

func (s *shape) describe() string {
	switch s.form {
	case structForm:
		return "a mapping with keys from " + strings.Join(s.names, ", ")
	case mapForm:
		return "a mapping, such as {key: value}"
	case listForm:
		return "a list, written as [a, b] or with a - before each item"
	default:
		return "a single value, not a list or a mapping"
	}
}

func (d *decoder) null(s *shape, node *yaml.Node, at place) {
	switch {
	case !d.refuseBlank || s.form == mapForm:
	case s.form == listForm:
		d.fail(node, at, "has no items; add some, or remove the key")
	case s.form == stringForm && node.Value != "":
		d.fail(node, at, "%s means no value; put it in quotes, or remove the key", node.Value)
	default:
		d.fail(node, at, "has no value; give it one, or remove it")
	}
}

func (d *decoder) structure(s *shape, node *yaml.Node, target reflect.Value, at place) {
	typed := make([]*yaml.Node, len(s.members))
	var meant []string
	afterURL := false
	eachPair(node, false, func(key, value *yaml.Node, merged bool) {
		defer func() { afterURL = afterURL || node.Style&yaml.FlowStyle != 0 && (mayBeURL(key) || mayBeURL(value)) }()
		i := slices.Index(s.names, key.Value)
		switch {
		case i < 0:
			meant = append(meant, d.unknownKey(s, key, at, afterURL))
		case typed[i] == nil:
			typed[i] = key
			m, below := s.members[i], at.below(key.Value)
			below.root = m.root
			if m.Required && !d.refuseBlank && (isNull(follow(value)) || value.Kind == yaml.ScalarNode && value.Value == "") {
				d.fail(value, below, "has no value; give it one")
			}
			d.child(m.shape, key, value, target.FieldByIndex(m.index), below)
		case !merged:
			d.repeatedKey(key, typed[i], at)
		}
	})
	for i, m := range s.members {
		if typed[i] != nil {
			continue
		}
		if name := s.names[i]; slices.Contains(meant, name) {
			d.settle(at.below(name).path)
		} else if m.Required {
			d.fail(node, at.below(name), "is required")
		}
	}
}

// mayBeURL reports whether a node is unquoted text that could be a URL or a connection string.
func mayBeURL(node *yaml.Node) bool { return node.Style == 0 && strings.ContainsAny(node.Value, ":=") }

// unknownKey reports a key, and returns the one that it probably stands for. Within braces a comma
// ends an unquoted URL, so a key after one may be the rest of a password, and is not shown.
func (d *decoder) unknownKey(s *shape, key *yaml.Node, at place, afterURL bool) string {
	if d.full() {
		return ""
	}
	name, _, glued := strings.Cut(key.Value, ":")
	closest := Closest(name, s.names)
	switch {
	case glued && closest == name:
		d.failKey(key, at, "put a space after %q", name+":")
	case afterURL && closest == "":
		d.failKey(key, at, "unknown key; if it is the rest of a value with a comma in it, put that value in quotes")
	case closest != "":
		d.failKey(key, at, "unknown key %s; did you mean %q?", Quote(name), closest)
	default:
		d.failKey(key, at, "unknown key %s; the keys here are %s", Quote(name), strings.Join(s.names, ", "))
	}
	return closest
}

func (d *decoder) repeatedKey(key, first *yaml.Node, at place) {
	mend := "keep one of them"
	if at.path == "" {
		mend += ", or put a line of --- between two documents"
	}
	d.failKey(key, at, "the key %s is already on line %d; %s", Quote(key.Value), d.document.at(first).Line, mend)
}

func (d *decoder) mapping(s *shape, node *yaml.Node, target reflect.Value, at place) {
	typed := make(map[string]*yaml.Node, len(node.Content)/2)
	eachPair(node, false, func(key, value *yaml.Node, merged bool) {
		switch first := typed[key.Value]; {
		case key.Kind != yaml.ScalarNode || key.Value == "" || key.Tag == "!!merge" || strings.Contains(key.Value, "://"):
			d.failKey(key, at, "each key must be a name") // and is not shown, since a URL may hold a password
		case first == nil:
			typed[key.Value] = key
			if target.IsNil() {
				target.Set(reflect.MakeMap(target.Type()))
			}
			item, below := reflect.New(target.Type().Elem()).Elem(), at.below(key.Value)
			below.entry = true
			d.child(s.item, key, value, item, below)
			target.SetMapIndex(reflect.ValueOf(key.Value), item)
		case !merged:
			d.repeatedKey(key, first, at)
		}
	})
}

func (d *decoder) list(s *shape, items []*yaml.Node, target reflect.Value, at place) {
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		below := place{path: Item(at.path, i), copied: at.copied}
		if !d.refuseBlank && isNull(follow(item)) {
			d.fail(item, below, "has no value; give it one, or remove it")
		}
		d.child(s.item, nil, item, target.Index(i), below)
	}
}

// Item returns the path of a list's item.
func Item(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

func (d *decoder) scalar(s *shape, node *yaml.Node, target reflect.Value, at place) {
	if node.Value == "" {
		if d.refuseBlank && !at.entry {
			d.fail(node, at, "is empty; give it a value, or remove it")
		}
		return
	}
	if err := s.set(target, node.Value); err != nil {
		d.fail(node, at, "%s", err)
	} else if d.refuseBlank && s.form != boolForm && target.IsZero() {
		d.fail(node, at, "must be more than zero; remove it to get the default")
	}
}

func (s *shape) set(target reflect.Value, text string) error {
	switch {
	case s.form == textForm && strings.HasSuffix(text, "M") && strings.Trim(text, "0123456789. ") == "M":
		return fmt.Errorf("%s could be months or minutes; write days as 30d, or minutes as 30m", Quote(text))
	case s.form == textForm:
		unmarshaler, _ := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr())
		return unmarshaler.UnmarshalText([]byte(strings.ToLower(text)))
	case s.form == boolForm:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			target.SetBool(true)
		case "false", "no", "off":
			target.SetBool(false)
		default:
			return fmt.Errorf("%s is not true or false", Quote(text))
		}
	case s.form == intForm:
		// YAML's versions disagree on whether a leading zero means octal.
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil || len(text) > 1 && text[0] == '0' {
			return fmt.Errorf("%s is not a whole number such as 20, with no sign or leading zero", Quote(text))
		}
		target.SetInt(int64(n))
	case s.keywords != nil:
		i := slices.IndexFunc(s.keywords, func(keyword string) bool { return strings.EqualFold(keyword, strings.TrimSpace(text)) })
		if i < 0 {
			return fmt.Errorf("%s is not one of %s%s", Quote(text), strings.Join(s.keywords, ", "), Suggest(text, s.keywords))
		}
		target.SetString(s.keywords[i])
	case strings.Contains(text, "\x00"):
		return errNUL
	default:
		target.SetString(text)
	}
	return nil
}
