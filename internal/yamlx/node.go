package yamlx

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/grantd/grantd/internal/tenant"
)

// Position returns where the document starts.
func (d Document) Position() tenant.Position { return d.at(d.node) }

func (d Document) at(node *yaml.Node) tenant.Position {
	return tenant.Position{File: d.file, Line: d.linesBefore + node.Line, Column: node.Column}
}

// Exists reports whether Get found this part.
func (d Document) Exists() bool { return d.node != nil }

// Get returns the value of a key in any letter case. It is for telling what a document is meant to
// be before it is decoded.
func (d Document) Get(key string) Document {
	part := Document{file: d.file, linesBefore: d.linesBefore}
	if d.node != nil && d.node.Kind == yaml.MappingNode {
		eachPair(d.node, false, func(k, v *yaml.Node, _ bool) {
			if part.node == nil && strings.EqualFold(k.Value, key) {
				part.node = follow(v)
			}
		})
	}
	return part
}

// All returns a key's values, in any letter case, without those that are merged in.
func (d Document) All(key string) []Document {
	var parts []Document
	if d.node != nil && d.node.Kind == yaml.MappingNode {
		eachPair(d.node, false, func(k, v *yaml.Node, merged bool) {
			if !merged && strings.EqualFold(k.Value, key) {
				parts = append(parts, Document{file: d.file, linesBefore: d.linesBefore, node: follow(v)})
			}
		})
	}
	return parts
}

// Text returns a single value as it was typed, or else nothing.
func (d Document) Text() string {
	if d.node == nil {
		return ""
	}
	return d.node.Value
}

// Items returns the items of a list, or else none.
func (d Document) Items() []Document {
	if d.node == nil || d.node.Kind != yaml.SequenceNode {
		return nil
	}
	items := make([]Document, len(d.node.Content))
	for i, item := range d.node.Content {
		items[i] = Document{file: d.file, linesBefore: d.linesBefore, node: follow(item)}
	}
	return items
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// eachPair visits a mapping's own keys and then those that it merges, in order of precedence. A
// merge key that names no mapping is visited as an ordinary key.
func eachPair(mapping *yaml.Node, merged bool, visit func(key, value *yaml.Node, merged bool)) {
	var sources []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := follow(mapping.Content[i]), mapping.Content[i+1]
		if key.Tag != "!!merge" {
			visit(key, value, merged)
			continue
		}
		items := []*yaml.Node{value}
		if list := follow(value); list.Kind == yaml.SequenceNode {
			items = list.Content
		}
		for _, item := range items {
			if item = follow(item); item.Kind == yaml.MappingNode {
				sources = append(sources, item)
			} else {
				visit(key, item, merged)
			}
		}
	}
	for _, source := range sources {
		eachPair(source, true, visit)
	}
}
