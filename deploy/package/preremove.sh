#!/bin/sh
set -e

# dpkg says "remove" and rpm says 0, unless this is an upgrade. /var/lib/grantd stays, even on a
# purge: it holds the only copy of each tenant's password.
case $1 in
remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --now grantd.service || true ;;
esac
