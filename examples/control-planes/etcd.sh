#!/bin/sh
# Runs the shared etcd, which knows each client by its certificate.
set -eu
cd "$(dirname "$0")/run"
client=https://127.0.0.1:23790
peer=http://127.0.0.1:23800
exec etcd --name=shared --data-dir=etcd \
	--listen-client-urls=$client --advertise-client-urls=$client \
	--listen-peer-urls=$peer --initial-advertise-peer-urls=$peer --initial-cluster=shared=$peer \
	--cert-file=etcd.crt --key-file=etcd.key --client-cert-auth --trusted-ca-file=ca.crt
