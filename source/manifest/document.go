package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// findings is what some of a file's documents turned out to be.
type findings struct {
	tenants, profiles []Declaration
	stamps            []stamp         // one for each tenant
	unusable          tenant.Problems // documents of ours with no usable kind or name
	broken            tenant.Problems // text that does not parse or is cut short, whosever it is
	foreign           bool            // some document plainly says that it is something else
}

func (f *findings) add(other *findings) {
	f.tenants = append(f.tenants, other.tenants...)
	f.stamps = append(f.stamps, other.stamps...)
	f.profiles = append(f.profiles, other.profiles...)
	f.unusable = append(f.unusable, other.unusable...)
	f.broken = append(f.broken, other.broken...)
	f.foreign = f.foreign || other.foreign
}

// looksOurs reports whether a document is meant to be a declaration, however it is spelt.
func looksOurs(d yamlx.Document) bool {
	apiVersion, kind := d.Get("apiVersion"), d.Get("kind")
	if isOurVersion(apiVersion) {
		return true
	}
	return d.Get("spec").Get("store").Exists() && (strings.EqualFold(kind.Text(), tenantKind) ||
		!apiVersion.Exists() && !kind.Exists() && d.Get("metadata").Get("name").Exists() ||
		len(apiVersion.Text()) >= len(group) && yamlx.Closest(apiVersion.Text(), []string{APIVersion}) != "")
}

func isOurVersion(apiVersion yamlx.Document) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(apiVersion.Text())), "grantd")
}

// namesIn returns each metadata.name. Documents that have lost the --- between them have several, and
// to read only the first would retire the others.
func namesIn(d yamlx.Document) (names []yamlx.Document) {
	for _, meta := range d.All("metadata") {
		names = append(names, meta.All("name")...)
	}
	return names
}

// looksCut reports whether a document is the first few characters of a declaration.
func looksCut(d yamlx.Document) bool {
	if word := d.Text(); word != "" {
		return slices.ContainsFunc([]string{"apiVersion", "---"}, func(start string) bool { return strings.HasPrefix(start, word) })
	}
	apiVersion := d.Get("apiVersion")
	return apiVersion.Exists() && !d.Get("kind").Exists() && strings.HasPrefix(group, apiVersion.Text())
}

// read adds a document to the findings, and reports whether it is a declaration.
func (f formats) read(d yamlx.Document, found *findings) bool {
	problem := func(message string) tenant.Problem { return tenant.Problem{Position: d.Position(), Message: message} }
	switch names := namesIn(d); {
	case len(names) > 1 && (looksOurs(d) || slices.ContainsFunc(d.All("apiVersion"), isOurVersion)):
		found.unusable = append(found.unusable, tenant.Problem{Position: names[1].Position(), Field: "metadata.name", Message: fmt.Sprintf(
			"the document already has a name on line %d; keep one of them, or put a line of --- between two documents", names[0].Position().Line)})
	case looksOurs(d):
		f.declaration(d, found)
		return true
	case slices.ContainsFunc(d.Items(), looksOurs) || slices.ContainsFunc(d.Get("items").Items(), looksOurs):
		found.unusable = append(found.unusable, problem("declarations cannot be items of a list; make each a document, with a line of --- between them"))
	case looksCut(d):
		found.broken = append(found.broken, problem("the document ends before its kind; the file may have been cut short"))
	case d.Get("apiVersion").Exists() && d.Get("kind").Exists():
		found.foreign = true
	}
	return false
}

func (f formats) declaration(d yamlx.Document, found *findings) {
	var (
		report *yamlx.Report
		meta   metadata
		spec   tenant.Spec
		list   *[]Declaration
	)
	switch kind := d.Get("kind"); strings.ToLower(strings.TrimSpace(kind.Text())) {
	case "tenant":
		var document tenantDocument
		report = f.tenant.Decode(d, &document)
		meta, spec, list = document.Metadata, document.Spec, &found.tenants
	case "profile":
		var document profileDocument
		report = f.profile.Decode(d, &document)
		meta, spec, list = document.Metadata, tenant.Spec{Users: document.Spec.Users}, &found.profiles
	default:
		found.unusable = append(found.unusable, kindProblem(d, kind))
		return
	}
	named := checkMetadata(report, meta)
	checkSpec(report, &spec)
	if !named {
		found.unusable = append(found.unusable, report.Sorted()...)
		return
	}
	// The daemon holds every declaration, so it keeps only the positions that a later error may need.
	fields := slices.DeleteFunc(report.Fields, func(field tenant.Field) bool {
		return field.Path == "apiVersion" || field.Path == "kind" || field.Path == "spec" ||
			strings.HasPrefix(field.Path, "metadata.annotations")
	})
	origin := tenant.Origin{Position: report.Position, Fields: slices.Clone(fields)}
	*list = append(*list, Declaration{
		Tenant:   &tenant.Tenant{Name: meta.Name, Labels: meta.Labels, Spec: spec, Origin: origin},
		Problems: report.Sorted(),
	})
}

func kindProblem(d, kind yamlx.Document) tenant.Problem {
	if !kind.Exists() {
		return tenant.Problem{Position: d.Position(), Field: "kind", Message: "is required; write Tenant or Profile"}
	}
	return tenant.Problem{Position: kind.Position(), Field: "kind", Message: fmt.Sprintf("%s is not one of Tenant, Profile%s",
		yamlx.Quote(kind.Text()), yamlx.Suggest(kind.Text(), []string{tenantKind, profileKind}))}
}
