#!/bin/sh
# Usage: etcdctl.sh root|TENANT ARGUMENTS...
# Runs etcdctl as root, or with the certificate of a tenant's API server.
set -eu
cd "$(dirname "$0")/run"
pair=credentials/$1/apiserver/tls
[ "$1" != root ] || pair=root
shift
exec etcdctl --endpoints=https://127.0.0.1:23790 --cacert=ca.crt --cert="$pair.crt" --key="$pair.key" "$@"
