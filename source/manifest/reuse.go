package manifest

import (
	"crypto/sha256"
	"slices"

	"github.com/grantd/grantd/internal/yamlx"
)

// stamp identifies the chunk that a tenant was read from, so that an edit to a file of many
// documents parses only those that changed. It is zero unless the chunk held one valid tenant.
type stamp struct {
	sum  [sha256.Size]byte
	line int
}

func stampOf(chunk yamlx.Chunk) stamp { return stamp{sha256.Sum256(chunk.Text), chunk.Line()} }

// earlier is what the last version of a file declared.
type earlier struct {
	file  *File
	bySum map[[sha256.Size]byte]int // the index of a tenant
}

func earlierIn(file *File) earlier {
	if file == nil {
		return earlier{}
	}
	e := earlier{file, make(map[[sha256.Size]byte]int, len(file.stamps))}
	for i, s := range file.stamps {
		e.bySum[s.sum] = i
	}
	return e
}

// tenantAt returns the tenant that was read from the same text, with its positions at the new place.
func (e earlier) tenantAt(s stamp) (Declaration, bool) {
	i, ok := e.bySum[s.sum]
	if !ok {
		return Declaration{}, false
	}
	lines := s.line - e.file.stamps[i].line
	if lines == 0 {
		return e.file.Tenants[i], true
	}
	moved := *e.file.Tenants[i].Tenant
	moved.Origin.Line += lines
	moved.Origin.Fields = slices.Clone(moved.Origin.Fields)
	for j := range moved.Origin.Fields {
		moved.Origin.Fields[j].Line += lines
	}
	return Declaration{Tenant: &moved}, true
}
