package text

import (
	"fmt"
	"strings"
)

// List joins at most limit items, and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Count says how many of a thing there are, as in "1 tenant" and "3 tenants".
func Count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}

// ShortRevision returns enough of a commit hash or digest for a person to type.
func ShortRevision(id string) string {
	const digits = 12
	return id[:min(len(id), strings.Index(id, ":")+1+digits)]
}
