package review

import (
	"fmt"
	"testing"

	"github.com/grantd/grantd/source"
)

func BenchmarkValidate10000Files(b *testing.B) {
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
    - {name: reports, access: readonly}
`
	files := make([]source.File, 10_000)
	for i := range files {
		files[i] = source.File{Path: fmt.Sprintf("t%d.yaml", i), Data: fmt.Appendf(nil, declaration, i)}
	}
	b.ReportAllocs()
	for b.Loop() {
		if v, err := (Reviewer{}).Validate(files); err != nil || !v.Valid {
			b.Fatal(v, err)
		}
	}
}
