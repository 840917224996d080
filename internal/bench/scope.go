package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

// failure ends a scenario, as Fatal ends a test. Only the scenario's own goroutine may raise one.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// got returns the value of a call that must not fail.
func got[T any](value T, err error) T {
	must(err)
	return value
}

// attempt returns the failure that ends f, if any.
func attempt(f func()) (err error) {
	defer func() {
		switch raised := recover().(type) {
		case nil:
		case failure:
			err = raised.error
		default:
			panic(raised)
		}
	}()
	f()
	return nil
}

// scope owns servers, processes and folders until it closes. It is as much of a testing.TB as
// package testenv uses, so that the benchmark starts things just as the tests do.
type scope struct {
	testing.TB
	ctx      context.Context
	cleanups []func()
}

// initTesting lets testenv call testing.Short.
var initTesting = sync.OnceFunc(func() {
	testing.Init()
	must(flag.CommandLine.Parse(nil))
})

func newScope(ctx context.Context) *scope {
	initTesting()
	return &scope{ctx: ctx}
}

func (s *scope) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
}

func (s *scope) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *scope) Context() context.Context { return s.ctx }
func (*scope) Helper()                    {}
func (*scope) Failed() bool               { return false }
func (*scope) Fatal(args ...any)          { failf("%s", fmt.Sprint(args...)) }
func (s *scope) Skip(args ...any)         { s.Fatal(args...) }

func (s *scope) TempDir() string {
	dir := got(os.MkdirTemp("", "grantd-bench-"))
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
