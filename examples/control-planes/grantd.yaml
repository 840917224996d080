name: control-planes
source:
  dir: tenants
  interval: 2s
removal:
  grace: 10m
stores:
  kv:
    url: etcd://root@127.0.0.1:23790
    # root has no password: etcd takes its name from this certificate.
    tls: {caFile: run/ca.crt, certFile: run/root.crt, keyFile: run/root.key}
    clientCA: {certFile: run/ca.crt, keyFile: run/ca.key}
    allowDelete: true
credentials:
  dir: run/credentials
stateDir: run/state
