package review

import (
	"fmt"
	"testing"

	"github.com/grantd/grantd/source"
)

// tenThousand returns as many files, each with a user that has the access.
func tenThousand(access string) []source.File {
	const declaration = `apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: t%d
  labels: {env: prod}
spec:
  store: pg
  database: shared
  schema: t%[1]d
  users:
    - {name: migrator, access: owner}
    - {name: app, access: readwrite}
    - {name: reports, access: %[2]s}
`
	files := make([]source.File, 10_000)
	for i := range files {
		files[i] = source.File{Path: fmt.Sprintf("t%d.yaml", i), Data: fmt.Appendf(nil, declaration, i, access)}
	}
	return files
}

func BenchmarkValidate10000Files(b *testing.B) {
	files := tenThousand("readonly")
	b.ReportAllocs()
	for b.Loop() {
		if v, err := (Reviewer{}).Validate(files); err != nil || !v.Valid {
			b.Fatal(v, err)
		}
	}
}

func BenchmarkDiffOf10000ChangedFiles(b *testing.B) {
	older, newer := &source.Revision{Files: tenThousand("readonly")}, &source.Revision{Files: tenThousand("readwrite")}
	b.ReportAllocs()
	for b.Loop() {
		if diff, err := (Reviewer{}).Compare(older, newer); err != nil || len(diff.Tenants) != 10_000 {
			b.Fatal(err)
		}
	}
}
