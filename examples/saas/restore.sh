#!/bin/sh
# restore.sh FROM TO loads run/FROM.dump as the owner of tenant TO.
set -eu
cd "$(dirname "$0")"
. ./credential.sh
use "$2" migrator
# Owners, grants and definers in a dump are the other tenant's. grantd gives this one its own.
case $backend in
postgres) pg_restore --dbname="$DB_NAME" --single-transaction --no-owner --no-privileges ${DB_SCHEMA:+--schema="$DB_SCHEMA"} "run/$1.dump" ;;
mysql) sed '/^\/\*!50013 DEFINER=/d' "run/$1.dump" | mysql_tool mysql ;;
esac
