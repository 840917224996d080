package main

import (
	"fmt"
	"time"

	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/internal/testenv/kube"
)

// variant times W(N) on a site with one thing changed. The script, on loopback, is as ever.
func variant(change func(*site)) func(*stage) {
	return func(st *stage) {
		script := st.yardstick()
		var runs lifecycle
		for range st.rounds() {
			s := st.fresh(schemas)
			change(s)
			s.lifecycle(&runs)
		}
		st.reportLifecycle(runs, script.name, lifecycle{script.series, script.series, script.series})
	}
}

func inOneFile(s *site) { s.oneFile = true }

func fromRegistry(s *site) {
	address := testenv.FreeAddress(s)
	settings := s.write("registry.yaml", fmt.Sprintf(
		"version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", s.path("registry"), address))
	registry := testenv.Spawn(s, s.program(testenv.Tool(s, "docker-registry"), nil, "serve", settings))
	must(registry.Await(s.ctx, func() error { return testenv.Listening(s.ctx, address) }))
	url := "oci://" + address + "/tenants"
	s.source = fmt.Sprintf("{oci: {url: %q, plainHTTP: true}}", url)
	s.publish = func() { s.run("push", "--plain-http", ".", url) }
}

func withSecrets(s *site) {
	etcd := testenv.Private(s, testenv.Etcd37, testenv.Options{Durable: true, NoAuth: true})
	cluster := kube.Start(s, kube.Options{Etcd: kube.Etcd{Endpoints: etcd.Addresses}})
	namespace := cluster.Namespace(s)
	s.settings = fmt.Sprintf("credentials: {kubernetes: {namespaces: [%s]}}\n", namespace)
	s.env = append(s.env, "KUBECONFIG="+cluster.Kubeconfig(s, cluster.Token))
	s.delivered = func(name, user string) (login, error) {
		secret, err := cluster.Secret(s, namespace, name+"-"+user)
		return loginFrom(func(key string) string { return string(secret.Data[key]) }), err
	}
}

func overSlowLink(s *site) {
	proxy := testenv.NewProxy(s, s.server.Address())
	proxy.SetLatency(5 * time.Millisecond)
	s.address = proxy.Address
}
