package files_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
)

func BenchmarkRead3000(b *testing.B) {
	sink := files.New(config.Credentials{Dir: b.TempDir()})
	deliveries, refs := make([]credential.Delivery, 3000), make([]credential.Ref, 3000)
	for i := range deliveries {
		deliveries[i] = withPassword(fmt.Sprint("t", i/3), fmt.Sprint("u", i%3), "password")
		deliveries[i].Credential.Env["DATABASE_URL"] = "postgres://tenant_user:password@db.example.com:5432/apps?sslmode=verify-full"
		refs[i] = deliveries[i].Ref
	}
	if err := errors.Join(sink.Write(b.Context(), deliveries)...); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		sink.Refresh()
		sink.Read(b.Context(), refs)
	}
}
