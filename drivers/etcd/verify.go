package etcd

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
)

// Verify implements drivers.Auditor.
func (s *session) Verify(ctx context.Context, trial drivers.Trial) []check.Finding {
	login, prefix := trial.Login, trial.Target.Container.Prefix
	declared := permissions{}
	if login.State == drivers.Open {
		declared = declaredPermissions(prefix, login.User)
	}
	// A stray permission may cover a single key anywhere, so the login's roles say where to try.
	held := newAuthStore()
	if err := held.read(ctx, s.auth, []string{login.Name}, nil); err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	conn, err := s.logIn(ctx, tenantIdentity(login.Name, trial.Key))
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	defer conn.close()

	v := verifier{kv: s.keys(conn.call), findings: []check.Finding{check.Pass(fmt.Sprintf("logs in as %q", login.Name))}}
	if trial.Key.Certificate == "" && s.Store.TLS.CertFile != "" { // which this connection has borrowed
		v.findings = append(v.findings, passwordIsNotEnough())
	}
	for _, keys := range declared.spans() {
		for _, a := range declared[keys].each() {
			v.judge(true, fmt.Sprintf("%s %s", a, keys), v.try(ctx, a, keys))
		}
	}
	forbidden := []string{prefix, reservedPrefix}
	for _, neighbour := range trial.Neighbours {
		forbidden = append(forbidden, neighbour.Prefix)
	}
	for _, other := range forbidden {
		for _, a := range (readWrite &^ declared.on(other)).each() {
			v.judge(false, fmt.Sprintf("%s %s", a, prefixSpan(other)), v.try(ctx, a, span{key: other}))
		}
	}
	for _, p := range held.permissions(held.users[login.Name]) {
		for _, a := range p.access.each() {
			if key, found := undeclaredKey(declared, a, p.span); found {
				v.judge(false, fmt.Sprintf("%s %s (role %q)", a, p.span, p.role), v.try(ctx, a, span{key: key}))
			}
		}
	}
	_, err = newAuth(conn.call).RoleList(ctx)
	v.judge(false, "manage users and roles", err)
	return v.findings
}

// undeclaredKey finds a key in a span on which a privilege is not declared. If there is one, the
// first is where the span starts or where a declared prefix ends.
func undeclaredKey(declared permissions, a access, keys span) (string, bool) {
	candidates := []string{max(keys.key, "\x00")}
	for _, s := range declared.spans() {
		candidates = append(candidates, s.end)
	}
	for _, key := range candidates {
		if keys.has(key) && declared.on(key)&a == 0 {
			return key, true
		}
	}
	return "", false
}

type verifier struct {
	kv       clientv3.KV
	findings []check.Finding
}

// try asks for a privilege on every key of a span. etcd checks both branches of a transaction, so
// the request goes in the one that is not taken, and nothing is read or changed.
func (v *verifier) try(ctx context.Context, a access, keys span) error {
	op := clientv3.OpGet(keys.key, clientv3.WithRange(keys.end))
	if a == write {
		op = clientv3.OpDelete(keys.key, clientv3.WithRange(keys.end))
	}
	_, err := v.kv.Txn(ctx).Else(op).Commit()
	return err
}

func (v *verifier) judge(allowed bool, what string, err error) {
	var finding check.Finding
	switch refused := errors.Is(err, rpctypes.ErrPermissionDenied); {
	case err != nil && !refused:
		finding = check.Fail(fmt.Sprintf("could not try to %s: %v", what, err), "")
	case allowed && refused:
		finding = check.Fail(fmt.Sprintf("cannot %s, but should", what), "")
	case allowed:
		finding = check.Pass("can " + what)
	case refused:
		finding = check.Pass("cannot " + what)
	default:
		finding = check.Fail(fmt.Sprintf("can %s, but should not", what), "")
	}
	v.findings = append(v.findings, finding)
}
