package drivers

import (
	"context"
	"errors"
	"fmt"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// AdminSecret reads the admin's password afresh, or fetches a token, for one connection to an address.
func (o Options) AdminSecret(ctx context.Context, address string) (text secret.Text, err error) {
	switch {
	case o.Token == nil:
		text, err = o.Store.Password.Read()
	case config.IsSocket(address) || o.Store.TLS.ModeFor(address) != config.TLSVerify:
		err = errors.New("a cloud token is sent only over verified TLS; set the store's tls.mode to verify")
	default:
		text, err = o.Token.Token(ctx)
	}
	if err != nil {
		return "", fault.New(fault.ReasonOf(err, fault.AdminRefused), err)
	}
	return text, nil
}

// AdminRefused is the error for the server's refusal of what AdminSecret returned.
func (o Options) AdminRefused(refusal error) error {
	if o.Token != nil {
		refusal = o.Token.Explain(refusal)
	} else if o.Store.Auth == tenant.Password {
		refusal = o.Store.Password.Explain(refusal)
	}
	return fault.New(fault.AdminRefused, fmt.Errorf("log in as %q: %w", o.Store.Admin, refusal))
}

// LockHeldBy is the error of a Lock that another process has.
func (o Options) LockHeldBy(holder string) error {
	return fault.New(fault.LockHeld, fmt.Errorf("the lock of instance %q is held by %s", o.Instance, holder))
}

// JudgeTLS is Doctor's finding on the admin's connection to an address.
func (o Options) JudgeTLS(address string, encrypted bool) check.Finding {
	const mend = "set the store's tls.mode to verify, with tls.caFile for a private CA"
	switch mode := o.Store.TLS.ModeFor(address); {
	case config.IsSocket(address), mode == config.TLSOptional:
		return check.Pass("the server is on this machine, so TLS is optional")
	case !encrypted:
		return check.Warn("the connection is not encrypted", mend)
	case mode != config.TLSVerify:
		return check.Warn("the connection is encrypted, but the server's certificate is not checked", mend)
	}
	return check.Pass("the connection uses TLS, and the server's certificate is verified")
}
