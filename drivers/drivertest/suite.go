package drivertest

import "testing"

// Run runs every scenario on one backend.
func Run(t *testing.T, b Backend) {
	t.Helper()
	t.Skip("the engine has not landed")
}
