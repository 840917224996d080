#!/bin/sh
# dump.sh TENANT writes run/TENANT.dump as the tenant's readonly user.
set -eu
cd "$(dirname "$0")"
. ./credential.sh
use "$1" backup
case $backend in
postgres) pg_dump --format=custom ${DB_SCHEMA:+--schema="$DB_SCHEMA"} ;;
mysql) mysql_tool mysqldump --single-transaction --no-tablespaces --set-gtid-purged=OFF ;;
esac >"run/$1.dump"
