#!/bin/sh
# Usage: kubectl.sh PORT ARGUMENTS...
# Runs kubectl as the admin of the API server on that port.
set -eu
cd "$(dirname "$0")/run"
port=$1
shift
exec kubectl --kubeconfig=/dev/null --cache-dir=cache --server="https://127.0.0.1:$port" \
	--certificate-authority=ca.crt --token="$(cut -d, -f1 tokens.csv)" "$@"
