#!/bin/sh
# Makes a CA in run/, and certificates for etcd, for its root user and for the API servers' own ports.
set -eu
cd "$(dirname "$0")"
umask 077
mkdir run
cd run

new() {
	name=$1
	shift
	openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
	openssl req -x509 -days 365 -subj "/CN=$name" -key "$name.key" -out "$name.crt" "$@"
}

new ca
for name in etcd root kubernetes; do
	new "$name" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
done
echo "$(openssl rand -hex 16),admin,admin,system:masters" >tokens.csv
