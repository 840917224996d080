// Package versions picks the newest tag in a semver range.
package versions

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Range is a semver range.
type Range struct {
	typed       string
	constraints *semver.Constraints
}

// ParseRange reads a range such as 1.x or ">=1.2.0 <2".
func ParseRange(typed string) (*Range, error) {
	constraints, err := semver.NewConstraint(typed)
	if err != nil {
		return nil, fmt.Errorf(`%q is not a semver range, such as "1.x" or ">=1.2.0 <2.0.0"`, typed)
	}
	return &Range{typed, constraints}, nil
}

// Newest returns the tag of the highest version in the range, whatever the order of the tags.
func (r *Range) Newest(tags []string) (string, error) {
	var best *semver.Version
	var newest string
	for _, tag := range tags {
		// A bare number is a date, a build or a short hash, and would outrank every release.
		if !strings.Contains(tag, ".") {
			continue
		}
		// Registries allow no + in a tag, and tools write _ in its place.
		version, err := semver.NewVersion(strings.Replace(tag, "_", "+", 1))
		if err != nil || !r.constraints.Check(version) {
			continue
		}
		if best == nil || cmp.Or(version.Compare(best), cmp.Compare(len(tag), len(newest)), cmp.Compare(tag, newest)) > 0 {
			best, newest = version, tag
		}
	}
	if best == nil {
		return "", fmt.Errorf("none of the %d tags is in the semver range %q", len(tags), r.typed)
	}
	return newest, nil
}
