// Package manifest turns YAML files into tenants, with a file, line and column on every error.
package manifest

import "github.com/grantd/grantd/internal/tenant"

// File is what one file declares. It holds nothing of documents that belong to something else.
// The journal stores its JSON form, as the last good revision.
type File struct {
	Path     string        `json:"path"`
	Hash     string        `json:"hash"`
	Tenants  []Declaration `json:"tenants,omitempty"`  // with no profile expanded
	Profiles []Declaration `json:"profiles,omitempty"` // each as a tenant that has only users
	// Unreadable is why some of the file could not be read, or why a document of ours has no usable
	// kind or name. A tenant may be hidden there.
	Unreadable tenant.Problems `json:"unreadable,omitempty"`
	// Ours says that the file holds a declaration, or is unreadable and either mentions grantd.dev
	// or held a declaration when it last read. Any other file is passed over.
	Ours bool `json:"ours,omitempty"`

	stamps []stamp // one for each tenant; none in a File from the journal
}

// Declaration is one named document. If it has problems, only its name, origin and store are reliable.
type Declaration struct {
	Tenant   *tenant.Tenant  `json:"tenant"`
	Problems tenant.Problems `json:"problems,omitempty"`
}
