#!/bin/sh
# app.sh TENANT [PORT] takes payments until run/stop exists, and ends at the first error.
set -eu
cd "$(dirname "$0")"
. ./credential.sh
until [ -e run/stop ]; do
	# Reading the credential again before connecting is all that a rotation asks of an application.
	use "$1" app
	case $backend in
	postgres)
		pgbench --port="${2:-$DB_PORT}" --no-vacuum --file=load/pay.sql --client=2 --transactions=5
		;;
	mysql)
		sysbench load/pay.lua --mysql-host="$DB_HOST" --mysql-port="$DB_PORT" --mysql-db="$DB_NAME" \
			--mysql-user="$DB_USER" --mysql-password="$DB_PASSWORD" --mysql-ignore-errors=off --threads=2 --events=10 run
		;;
	esac >/dev/null
	echo "$1: 10 payments as $DB_USER"
	sleep 0.5
done
