#!/bin/sh
# sql.sh TENANT USER STATEMENT runs one statement as a user.
set -eu
cd "$(dirname "$0")"
. ./credential.sh
use "$1" "$2"
case $backend in
postgres) psql --no-psqlrc --no-align --tuples-only --command="$3" ;;
mysql) mysql_tool mysql --batch --skip-column-names --execute="$3" ;;
esac
