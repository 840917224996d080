package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/secret"
)

const (
	trialLifetime = time.Hour // allows for a server whose clock is ahead
	expiryNotice  = 90 * 24 * time.Hour
)

// Doctor implements drivers.Auditor.
func (s *session) Doctor(ctx context.Context) []check.Finding {
	route := s.conn.route()
	findings := []check.Finding{s.checkVersion(), s.JudgeTLS(route.address, route.secure)}
	if err := s.requireAuth(ctx); errors.Is(err, errAuthOff) {
		return append(findings, check.Fail("authentication is off, so etcd would accept every grant and enforce none", enableAuth))
	} else if err != nil {
		return append(findings, check.Fail(err.Error(), ""))
	}
	admin := s.checkAdmin(ctx)
	findings = append(findings, check.Pass("authentication is on"), admin)
	if admin.Result == check.Failed {
		return findings
	}
	return slices.Concat(findings, s.checkAlarms(ctx), s.checkLedger(ctx), s.checkClientCA(ctx), s.incurable())
}

func (s *session) checkVersion() check.Finding {
	if err := s.requireVersion(); err != nil {
		return check.Fail(err.Error(), "upgrade etcd")
	}
	return check.Pass("etcd " + s.version.String())
}

func (s *session) checkAdmin(ctx context.Context) check.Finding {
	admin := s.conn.who.name
	user, err := s.auth.UserGet(ctx, admin)
	if err != nil {
		return check.Fail(fmt.Sprintf("read the admin %q: %v", admin, err), "")
	}
	if !slices.Contains(user.Roles, root) {
		return check.Fail(fmt.Sprintf("the admin %q lacks the root role, which alone may manage users", admin), grantRoot(admin))
	}
	return check.Pass(fmt.Sprintf("the admin %q has the root role", admin))
}

func (s *session) checkAlarms(ctx context.Context) []check.Finding {
	reply, err := pb.NewMaintenanceClient(caller(s.call)).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	if err != nil {
		return []check.Finding{check.Fail(fmt.Sprintf("read alarms: %v", err), "")}
	}
	if len(reply.Alarms) == 0 {
		return []check.Finding{check.Pass("the cluster has a leader and takes writes")}
	}
	var findings []check.Finding
	for _, alarm := range reply.Alarms {
		mend := "replace the member, then run: etcdctl alarm disarm"
		if alarm.Alarm == pb.AlarmType_NOSPACE {
			mend = freeSpace
		}
		findings = append(findings, check.Fail(fmt.Sprintf("member %x has raised the %s alarm, so the cluster takes no writes", alarm.MemberID, alarm.Alarm), mend))
	}
	return findings
}

func (s *session) checkLedger(ctx context.Context) []check.Finding {
	var findings []check.Finding
	err := s.lookAfresh(ctx, func(auth *authStore) {
		for _, p := range auth.reaching(reservedPrefix) {
			findings = append(findings, check.Warn(
				fmt.Sprintf("role %q can %s %s, and with that grantd's ledger under %q", p.role, p.access.verbs(), p.span, reservedPrefix),
				step{action: revoke, role: p.role, span: p.span}.String()))
		}
	})
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	if len(findings) == 0 {
		return []check.Finding{check.Pass(fmt.Sprintf("only the root role reaches the ledger under %q", reservedPrefix))}
	}
	return findings
}

// checkClientCA logs in with a certificate like a user's, since only that shows whether etcd trusts the CA.
func (s *session) checkClientCA(ctx context.Context) []check.Finding {
	if s.Store.ClientCA == (config.ClientCA{}) {
		return nil
	}
	now, admin := time.Now(), s.conn.who.name
	ca, err := credential.LoadCA(s.Store.ClientCA, now)
	var key secret.Key
	if err == nil {
		key, err = credential.Issue(s.Store.ClientCA, admin, now, now.Add(trialLifetime))
	}
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	conn, err := s.logIn(ctx, tenantIdentity(admin, key))
	if err != nil {
		return []check.Finding{check.Fail("a certificate from clientCA does not work: "+err.Error(),
			"serve etcd over https, with --client-cert-auth and with "+s.Store.ClientCA.CertFile+" in its --trusted-ca-file")}
	}
	conn.close()
	until := ca.Leaf.NotAfter.Format(time.DateOnly)
	if ca.Leaf.NotAfter.Sub(now) < expiryNotice {
		return []check.Finding{check.Warn("clientCA expires on "+until+", and every user's certificate with it",
			"make etcd trust a new CA too, set clientCA to it, and rotate each user that has a certificate")}
	}
	return []check.Finding{check.Pass("etcd takes certificates from clientCA, which is valid until " + until)}
}

// enforcesPrefixes reports whether a release has the fixes for CVE-2026-33343, CVE-2026-33413,
// CVE-2026-44283 and GHSA-xg4h-6gfc-h4m8. No 3.4 has the last.
func enforcesPrefixes(version *semver.Version) bool {
	firstPatch := map[uint64]uint64{5: 33, 6: 14, 7: 1}
	return version.Major() > 3 || version.Minor() >= 5 && version.Patch() >= firstPatch[version.Minor()]
}

// incurable lists what etcd allows and grantd cannot prevent.
func (s *session) incurable() []check.Finding {
	findings := []check.Finding{check.Warn(
		"a watch that is open when its login is retired or deleted goes on receiving events",
		"after a leak, restart the members one by one")}
	if !enforcesPrefixes(s.version) {
		findings = append(findings, check.Warn(
			fmt.Sprintf("etcd %s has published flaws that can let a tenant reach others' keys, whatever its permissions", s.version),
			"upgrade to etcd 3.5.33, 3.6.14, 3.7.1 or later; until then, host only tenants that trust each other"))
	}
	if s.Store.TLS.CertFile != "" {
		findings = append(findings, passwordIsNotEnough())
	}
	// A JWT has three parts, and a simple token two.
	if token := s.conn.token.Load(); token != nil && strings.Count(*token, ".") == 2 {
		findings = append(findings, check.Warn(
			"etcd issues JWTs, and each change to a user or role outdates them all: clients must log in again, and new watches on their open streams are cancelled",
			"declare users with auth: certificate, or run etcd with --auth-token=simple"))
	}
	return findings
}

func passwordIsNotEnough() check.Finding {
	return check.Warn("if etcd demands a client certificate, a user with a password needs one too, and grantd delivers none",
		"declare users with auth: certificate")
}
