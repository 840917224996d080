package versions

import (
	"slices"
	"strings"
	"testing"
)

func TestNewestReleaseInRangeWinsInAnyOrder(t *testing.T) {
	tags := strings.Fields("latest 20270102 v1.2 v1.2.0 v1.9.0 1.10.0 v1.11.0-rc.1 2.0.0_build.7 sha256-ab.sig")
	for typed, want := range map[string]string{"1.x": "1.10.0", "~1.2": "v1.2.0", "*": "2.0.0_build.7", ">=1.0.0-0 <2.0.0-0": "v1.11.0-rc.1", "3.x": ""} {
		wanted, err := ParseRange(typed)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			slices.Reverse(tags)
			if got, err := wanted.Newest(tags); got != want || (err != nil) != (want == "") {
				t.Errorf("%s: got %q, %v; want %q", typed, got, err, want)
			}
		}
	}
}
