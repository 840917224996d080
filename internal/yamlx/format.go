package yamlx

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
)

// Options says what the Go types cannot.
type Options struct {
	// Keywords lists the values of string types that have only a few. They are read in any letter case.
	Keywords map[reflect.Type][]string
	// Keys describes keys by their struct's name and their own, as in "User.access".
	Keys map[string]Key
	// RefuseBlank makes a key with no value, an empty string and a zero into faults. Otherwise each
	// leaves the default in place. It is for formats in which a default may be wider than what was meant.
	RefuseBlank bool
}

// Key describes one key.
type Key struct {
	Doc      string
	Required bool
	Pattern  string // for editors; the format's own checks are the authority
}

// Format decodes documents into T. It may be used from several goroutines at once.
//
// A struct's keys are named by its yaml tags, or else by its json tags. A yaml tag may end in
// ",prefix" to spread a struct's keys over its parent, as passwordFile and passwordEnv; in ",root"
// to start the paths of fields below it; or in ",one" to take a single value for a list.
type Format[T any] struct {
	root        *shape
	refuseBlank bool
}

// NewFormat prepares T. It panics on a type that YAML cannot hold, which no input can cause.
func NewFormat[T any](options Options) *Format[T] {
	return &Format[T]{root: options.shapeOf(reflect.TypeFor[T]()), refuseBlank: options.RefuseBlank}
}

type form int

const (
	stringForm form = iota
	textForm        // an encoding.TextUnmarshaler, which in these formats is a duration
	boolForm
	intForm
	listForm
	mapForm
	structForm
)

// shape is a Go type as YAML sees it.
type shape struct {
	form     form
	keywords []string
	item     *shape // of a list or map
	takesOne bool
	members  []member
	names    []string // of the members
}

type member struct {
	Key
	index []int
	shape *shape
	root  bool
}

func (o Options) shapeOf(t reflect.Type) *shape {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return o.shapeOf(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &shape{form: textForm}
	case kind == reflect.String:
		return &shape{form: stringForm, keywords: o.Keywords[t]}
	case kind == reflect.Bool:
		return &shape{form: boolForm}
	case kind == reflect.Int:
		return &shape{form: intForm}
	case kind == reflect.Slice:
		return &shape{form: listForm, item: o.shapeOf(t.Elem())}
	case kind == reflect.Map:
		return &shape{form: mapForm, item: o.shapeOf(t.Elem())}
	case kind == reflect.Struct:
		s := &shape{form: structForm}
		o.addMembers(s, t.Name(), t, "", nil)
		return s
	}
	panic("yamlx: cannot decode into " + t.String())
}

func (o Options) addMembers(s *shape, owner string, t reflect.Type, prefix string, index []int) {
	for field := range t.Fields() {
		tag, ok := field.Tag.Lookup("yaml")
		if !ok {
			tag = field.Tag.Get("json")
		}
		name, option, _ := strings.Cut(tag, ",")
		switch at := slices.Concat(index, field.Index); {
		case name == "" || name == "-":
		case option == "prefix":
			o.addMembers(s, owner, field.Type, name, at)
		default:
			m := member{Key: o.Keys[owner+"."+prefix+name], index: at, shape: o.shapeOf(field.Type), root: option == "root"}
			m.shape.takesOne = option == "one"
			s.members, s.names = append(s.members, m), append(s.names, prefix+name)
		}
	}
}

// Words spells keywords for Options.Keywords.
func Words[S ~string](keywords ...S) []string {
	words := make([]string, len(keywords))
	for i, keyword := range keywords {
		words[i] = string(keyword)
	}
	return words
}
