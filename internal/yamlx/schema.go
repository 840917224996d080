package yamlx

import "github.com/google/jsonschema-go/jsonschema"

// Dialect is the JSON Schema draft that editors' YAML plug-ins and Helm all read.
const Dialect = "http://json-schema.org/draft-07/schema#"

// durationPattern matches the only text type that grantd's formats have.
const durationPattern = `^(0|([0-9]*\.?[0-9]+(d|h|m|s|ms|us|µs|ns))+)$`

// Schema describes the documents that the format decodes, in their usual spelling.
func (f *Format[T]) Schema() *jsonschema.Schema { return f.root.schema() }

func (s *shape) schema() *jsonschema.Schema {
	switch s.form {
	case structForm:
		object := &jsonschema.Schema{
			Type:                 "object",
			Properties:           map[string]*jsonschema.Schema{},
			PropertyOrder:        s.names,
			AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
		}
		for i, m := range s.members {
			property := m.shape.schema()
			if property.Description = m.Doc; m.Pattern != "" {
				property.Pattern = m.Pattern
			}
			if object.Properties[s.names[i]] = property; m.Required {
				object.Required = append(object.Required, s.names[i])
			}
		}
		return object
	case mapForm:
		values := s.item.schema()
		if s.item.form == stringForm {
			values = &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
		}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: values}
	case listForm:
		if s.takesOne {
			return &jsonschema.Schema{Types: []string{"string", "array"}, Items: s.item.schema()}
		}
		return &jsonschema.Schema{Type: "array", Items: s.item.schema()}
	case textForm:
		return &jsonschema.Schema{Type: "string", Pattern: durationPattern}
	case boolForm:
		return &jsonschema.Schema{Type: "boolean"}
	case intForm:
		return &jsonschema.Schema{Type: "integer", Minimum: new(1.0)}
	default:
		text := &jsonschema.Schema{Type: "string"}
		for _, keyword := range s.keywords {
			text.Enum = append(text.Enum, keyword)
		}
		return text
	}
}
