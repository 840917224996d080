#!/bin/sh
# Installs the servers and tools that the tests need and this machine lacks: Debian's packages
# where apt-get is to be had, conda-forge's where micromamba is, and goose, which neither has, with Go.
#
#   install.sh [NAME...]        install these, or all that the tests use
#   install.sh --report         name what is still missing; a failure if CI is set
#   install.sh --cache          print the folder that holds conda-forge's packages
set -eu

# Not under $HOME, because PostgreSQL runs as another user when the tests run as root.
cache=${GRANTD_TEST_CACHE:-/var/tmp/grantd-test-$(id -u)}

# name | registry | a file that proves it is installed | packages
catalog='
postgres-15|debian|/usr/lib/postgresql/15/bin/postgres|postgresql-15
mariadb|debian|/usr/sbin/mariadbd|mariadb-server
etcd-3.4|debian|/usr/bin/etcd|etcd-server
etcdctl|debian|/usr/bin/etcdctl|etcd-client
openssl|debian|/usr/bin/openssl|openssl
pgbouncer|debian|/usr/sbin/pgbouncer|pgbouncer
sysbench|debian|/usr/bin/sysbench|sysbench
docker-registry|debian|/usr/bin/docker-registry|docker-registry
sshd|debian|/usr/sbin/sshd|openssh-server
ssh-keygen|debian|/usr/bin/ssh-keygen|openssh-client
git|debian|/usr/bin/git|git
gpg|debian|/usr/bin/gpg|gnupg
chromium|debian|/usr/bin/chromium|chromium
promtool|debian|/usr/bin/promtool|prometheus
systemd-analyze|debian|/usr/bin/systemd-analyze|systemd
postgres-18|conda|bin/postgres|postgresql=18
mysql-8.4|conda|bin/mysqld|mysql-server=8.4 mysql-client=8.4
mysql-9|conda|bin/mysqld|mysql-server=9 mysql-client=9
cosign-2|conda|bin/cosign|cosign=2
tools|conda|bin/kube-apiserver|oras cosign=3 kubernetes-server kubernetes-client kubernetes-helm
goose|go|bin/goose|-tags=no_clickhouse,no_libsql,no_mssql,no_sqlite3,no_vertica,no_ydb github.com/pressly/goose/v3/cmd/goose@v3.30.2
'
# These are installed only when named.
extras='
lint|conda|bin/golangci-lint|golangci-lint=2
tofu|conda|bin/tofu|opentofu terraform-provider-postgresql
'

# missing REGISTRY [NAME...] prints "name|packages" for each entry that is not installed.
missing() {
	want=$1
	shift
	entries=$catalog
	[ $# -eq 0 ] || entries=$catalog$extras
	echo "$entries" | while IFS='|' read -r name registry proof packages; do
		[ "$registry" = "$want" ] || continue
		case " ${*:-$name} " in *" $name "*) ;; *) continue ;; esac
		[ "$registry" = debian ] || proof=$cache/$name/$proof
		[ -x "$proof" ] || echo "$name|$packages"
	done
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# RUNLEVEL=1 asks the packages not to start their services: the tests start servers of their own.
apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 \
		apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_debian() {
	packages=$(missing debian "$@" | cut -d'|' -f2 | xargs)
	[ -n "$packages" ] && command -v apt-get >/dev/null || return 0
	echo "Installing with apt-get: $packages"
	as_root apt-get update -qq || return 0
	# One package that this release lacks fails the whole command, so then try each by itself.
	# shellcheck disable=SC2086
	apt_install $packages || for package in $packages; do apt_install "$package" || true; done
}

install_conda() {
	command -v micromamba >/dev/null || return 0
	missing conda "$@" | while IFS='|' read -r name packages; do
		echo "Installing with micromamba: $packages"
		rm -rf "${cache:?}/$name"
		# shellcheck disable=SC2086
		micromamba create -y -q -p "$cache/$name" --override-channels -c conda-forge $packages </dev/null >/dev/null ||
			rm -rf "${cache:?}/$name"
	done
}

install_go() {
	missing go "$@" | while IFS='|' read -r name packages; do
		echo "Installing with go: $name"
		# shellcheck disable=SC2086
		GOBIN=$cache/$name/bin go install $packages || true
	done
}

report() {
	names=$({ missing debian; missing conda; missing go; } | cut -d'|' -f1 | xargs)
	[ -n "$names" ] || return 0
	echo "Not installed, so not tested: $names" >&2
	command -v micromamba >/dev/null || echo "Install micromamba to get those that come from conda-forge." >&2
	[ -z "${CI:-}" ]
}

case ${1:-} in
--cache) echo "$cache" ;;
--report) report ;;
*)
	umask 022
	mkdir -p "$cache"
	# Programs in here get run, and anyone may make a folder in /var/tmp.
	[ "$(stat -c %u "$cache")" = "$(id -u)" ] || { echo "$cache belongs to another user; set GRANTD_TEST_CACHE" >&2; exit 1; }
	install_debian "$@" &
	install_go "$@" &
	install_conda "$@"
	wait
	;;
esac
