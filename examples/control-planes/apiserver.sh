#!/bin/sh
# Usage: apiserver.sh TENANT PORT
# Runs a tenant's API server. All that it knows of etcd is the credential that grantd delivered.
set -eu
cd "$(dirname "$0")/run"
credential=credentials/$1/apiserver
. "./$credential.env"

# Compaction is off because it writes a key outside the prefix, and would affect every tenant.
exec kube-apiserver \
	--etcd-servers="$DB_ENDPOINTS" --etcd-prefix="$DB_PREFIX" --etcd-compaction-interval=0 \
	--etcd-cafile="$credential/ca.crt" --etcd-certfile="$credential/tls.crt" --etcd-keyfile="$credential/tls.key" \
	--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port="$2" \
	--tls-cert-file=kubernetes.crt --tls-private-key-file=kubernetes.key \
	--authorization-mode=RBAC --token-auth-file=tokens.csv \
	--service-account-issuer="https://$1.example.com" \
	--service-account-key-file=kubernetes.crt --service-account-signing-key-file=kubernetes.key \
	--service-cluster-ip-range=10.0.0.0/24 --endpoint-reconciler-type=none
