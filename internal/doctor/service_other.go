//go:build !linux

package doctor

import "errors"

// act needs a thread with rights of its own, which only Linux has.
func (service) act(func()) error { return errors.ErrUnsupported }
