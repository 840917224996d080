package postgres

import (
	"net/url"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

// ident quotes a name.
func ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// literal quotes a string, for a connection with standard_conforming_strings.
func literal(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

// list quotes each item and joins them with commas.
func list(items []string, quote func(string) string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return strings.Join(quoted, ", ")
}

func grantee(subject string) string {
	if subject == fact.Public {
		return subject
	}
	return ident(subject)
}

// objectSQL names an object, or all of a sort in one schema, as GRANT does.
func objectSQL(o fact.Object) string {
	keyword := strings.ToUpper(string(o.Type))
	switch {
	case o.Type == fact.Database:
		return keyword + " " + ident(o.Database)
	case o.Type == fact.Schema:
		return keyword + " " + ident(o.Schema)
	case o.Name == "":
		return "ALL " + keyword + "S IN SCHEMA " + ident(o.Schema)
	case o.Type == routine:
		// The server itself quoted the argument types.
		return keyword + " " + ident(o.Schema) + "." + ident(o.Name) + "(" + o.Detail + ")"
	}
	return keyword + " " + ident(o.Schema) + "." + ident(o.Name)
}

// describe names an object in a sentence.
func describe(o fact.Object) string {
	keyword, name, _ := strings.Cut(objectSQL(o), " ")
	switch {
	case o.Column != "":
		return "column " + name + "." + ident(o.Column)
	case keyword == "ALL":
		return "all " + string(o.Type) + "s in schema " + ident(o.Schema)
	}
	return string(o.Type) + " " + name
}

// cutName splits a name, which may be in double quotes, from the text that follows it. A bare name
// ends before the first of the stop characters.
func cutName(text, stop string) (name, rest string, quoted bool) {
	if !strings.HasPrefix(text, `"`) {
		end := strings.IndexAny(text, stop)
		if end < 0 {
			end = len(text)
		}
		return text[:end], text[end:], false
	}
	end := 1
	for end < len(text) && (text[end] != '"' || strings.HasPrefix(text[end:], `""`)) {
		if text[end] == '"' {
			end++
		}
		end++
	}
	return strings.ReplaceAll(text[1:end], `""`, `"`), text[min(end+1, len(text)):], true
}

// queryValue escapes a value for a URL's query. libpq does not read a plus as a space.
func queryValue(value string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(value))
}
