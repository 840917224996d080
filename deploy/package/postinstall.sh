#!/bin/sh
set -e

getent group grantd >/dev/null || groupadd --system grantd
getent passwd grantd >/dev/null ||
	useradd --system --gid grantd --home-dir /var/lib/grantd --no-create-home --shell /usr/sbin/nologin grantd

# Commands under sudo give their files to this folder's owner, so it must exist before the first.
[ -d /var/lib/grantd ] || install -d -o grantd -g grantd -m 0711 /var/lib/grantd

# A new install is not started, as it has no stores yet.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart grantd.service || true
fi
