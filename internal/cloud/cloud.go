// Package cloud fetches the tokens with which a store's admin logs in to a managed database.
package cloud

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

// tokenTimeout bounds one fetch, with the SDK's own retries.
const tokenTimeout = 30 * time.Second

// NoTokenError says that the cloud gave no token, so the store was never asked.
type NoTokenError struct{ error }

func (e NoTokenError) Unwrap() error { return e.error }

func noToken(format string, args ...any) error {
	return fault.New(fault.AdminRefused, NoTokenError{fmt.Errorf(format, args...)})
}

// Environment is where the SDKs find grantd's own identity.
type Environment struct {
	Getenv      func(name string) string
	EntraClient *http.Client // nil for the SDK's own
	LoadAWS     func(ctx context.Context, region string) (aws.Config, error)
}

// New returns the store's source of tokens, or nil if it has no cloud login. It does no I/O.
func New(store config.Store) drivers.TokenSource {
	return Environment{Getenv: os.Getenv, LoadAWS: loadAWS}.New(store)
}

func loadAWS(ctx context.Context, region string) (aws.Config, error) {
	return awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region))
}

// New is like the package's New, in this environment.
func (e Environment) New(store config.Store) drivers.TokenSource {
	switch store.Auth {
	case tenant.EntraID:
		return &entra{env: e, store: store}
	case tenant.AWSIAM:
		return &iam{env: e, store: store}
	default:
		return nil
	}
}

// lazy holds a value that is made at first use. A failure is not kept, so that mending its cause
// needs no restart.
type lazy[T any] struct {
	mu    sync.Mutex
	value T
	made  bool
}

func (l *lazy[T]) get(build func() (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.made {
		value, err := build()
		if err != nil {
			return value, err
		}
		l.value, l.made = value, true
	}
	return l.value, nil
}

func (l *lazy[T]) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.made = false
}
