// Package controlplanes tests the example by following its README.
package controlplanes

import (
	"strings"
	"testing"

	"github.com/grantd/grantd/examples/internal/exampletest"
)

func TestTwoControlPlanesShareOneEtcd(t *testing.T) {
	e := exampletest.New(t, []string{"kube-apiserver", "kubectl", "etcd", "etcdctl", "openssl"}, []string{"23790", "23800", "16443", "16444"})

	e.Run("./certificates.sh")
	e.Start("./etcd.sh", "./etcdctl.sh root user add root --no-password")
	e.Run("./etcdctl.sh root user grant-role root root")
	e.Run("./etcdctl.sh root auth enable")

	e.Run("grantd apply")
	green := e.Spawn("./apiserver.sh green 16444")
	blue := e.Start("./apiserver.sh blue 16443", "./kubectl.sh 16443 create secret generic plans --from-literal=next=launch")
	e.Await(green, "./kubectl.sh 16444 create secret generic own")
	e.Says("./etcdctl.sh blue get /clusters/blue/secrets/ --prefix --keys-only", "/clusters/blue/secrets/default/plans")
	e.Fails("./etcdctl.sh green get /clusters/blue/secrets/ --prefix --keys-only", "permission denied")
	e.Fails("./etcdctl.sh blue get /clusters/green/secrets/default/own", "permission denied")
	e.Fails("./kubectl.sh 16444 get secret plans", "NotFound")
	e.Run("grantd verify")

	// etcdctl.sh takes the copy for a tenant named old.
	e.Run("mkdir run/credentials/old && cp -RL run/credentials/blue/apiserver run/credentials/old/")
	e.Run("grantd rotate blue/apiserver")
	e.Run("./kubectl.sh 16443 create secret generic during")
	blue.Kill()
	e.Start("./apiserver.sh blue 16443", "./kubectl.sh 16443 get secret plans")
	e.Run("./etcdctl.sh old get /clusters/blue/secrets/default/plans")
	e.Edit("tenants/blue.yaml", "overlap: 7d", "overlap: 1ms")
	e.Run("grantd apply")
	e.Fails("./etcdctl.sh old get /clusters/blue/secrets/default/plans", "permission denied")

	e.Run("rm tenants/green.yaml")
	e.Run("grantd apply")
	e.Fails("./kubectl.sh 16444 create namespace late", "permission denied")
	greensKeys := "./etcdctl.sh root get /clusters/green/ --prefix --keys-only"
	e.Says(greensKeys, "/clusters/green/secrets/default/own")
	e.Edit("grantd.yaml", "grace: 10m", "grace: 1ms")
	e.Run("grantd apply")
	if left := strings.TrimSpace(e.Run(greensKeys)); left != "" {
		t.Errorf("green still has keys:\n%s", left)
	}

	e.Run("./kubectl.sh 16443 create secret generic after")
	e.Run("./kubectl.sh 16443 get secret plans during after")
}
