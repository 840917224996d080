package audit

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/source/manifest"
)

// WriteYAML writes the declarations as one file. What the config needs, and what is left out, go in
// comments.
func (im *Import) WriteYAML(w io.Writer) error {
	var out bytes.Buffer
	// A backend's name may hold a line break, which would end the comment.
	comment := func(format string, args ...any) {
		out.WriteString("# " + text.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	if len(im.Tenants) == 0 {
		comment("Store %s has nothing to adopt.", im.Store)
	}
	if len(im.Adoptable)+len(im.ServerPrivileges) > 0 {
		comment("Before you commit this file, put these lines under stores.%s in grantd's config:", im.Store)
	}
	if len(im.Adoptable) > 0 {
		comment("  adoptable: %s", flowList(im.Adoptable))
	}
	if len(im.ServerPrivileges) > 0 {
		var lists []string
		for _, privilege := range slices.Sorted(maps.Keys(im.ServerPrivileges)) {
			lists = append(lists, strconv.Quote(privilege)+": "+flowList(im.ServerPrivileges[privilege]))
		}
		comment("  serverPrivileges: {%s}", strings.Join(lists, ", "))
	}
	for _, sentence := range im.LeftOut {
		comment("Not expressed: %s", sentence)
	}
	for _, t := range im.Tenants {
		document, err := manifest.Render(&tenant.Tenant{Name: t.Name, Spec: t.Spec})
		if err != nil {
			return fmt.Errorf("write tenant %q: %w", t.Name, err)
		}
		out.WriteString("---\n")
		for _, sentence := range t.LeftOut {
			comment("Not expressed: %s", sentence)
		}
		out.Write(document)
	}
	_, err := out.WriteTo(w)
	return err
}

func flowList(patterns config.Patterns) string {
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		quoted[i] = strconv.Quote(pattern)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
