package yamlx

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// flowWidth is the most text that a list or mapping may hold and still be written on one line.
const flowWidth = 72

// Encode writes one document that decodes to the same value. It leaves out what is empty, and puts
// each short list or mapping below the second level on one line.
func (f *Format[T]) Encode(value *T) ([]byte, error) {
	node, _ := f.root.encode(reflect.ValueOf(value), 0)
	return yaml.Dump(node, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1),
		yaml.WithQuotePreference(yaml.QuoteDouble))
}

// encode returns a value's node, and about how wide it would be on one line.
func (s *shape) encode(value reflect.Value, depth int) (*yaml.Node, int) {
	value = reflect.Indirect(value)
	node, width := &yaml.Node{Kind: yaml.MappingNode}, 0
	add := func(child *yaml.Node, childWidth int) {
		node.Content, width = append(node.Content, child), width+childWidth+len(", ")
	}
	switch s.form {
	case structForm:
		for i, m := range s.members {
			field := value.FieldByIndex(m.index)
			if !field.IsZero() && (m.shape.item == nil || field.Len() > 0) {
				add(encodeString(s.names[i]))
				add(m.shape.encode(field, depth+1))
			}
		}
	case mapForm:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			add(encodeString(key.String()))
			add(s.item.encode(value.MapIndex(key), depth+1))
		}
	case listForm:
		node.Kind = yaml.SequenceNode
		for _, item := range value.Seq2() {
			add(s.item.encode(item, depth+1))
		}
		if s.item.form == structForm {
			return node, flowWidth + 1
		}
	case stringForm:
		return encodeString(value.String())
	default:
		typed := fmt.Sprint(value.Interface())
		return &yaml.Node{Kind: yaml.ScalarNode, Value: typed}, len(typed)
	}
	if depth > 1 && width <= flowWidth {
		node.Style = yaml.FlowStyle
	}
	return node, width
}

// encodeString quotes all but plain words, so that other tools read the text as grantd does.
func encodeString(text string) (*yaml.Node, int) {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	const letters = "abcdefghijklmnopqrstuvwxyz"
	lower := strings.ToLower(text)
	if lower == "" || !strings.ContainsAny(lower[:1], letters+"/_") || strings.Trim(lower, letters+"0123456789/_.- ") != "" ||
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, lower) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node, len(text)
}
