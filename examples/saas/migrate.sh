#!/bin/sh
# migrate.sh TENANT COMMAND... runs goose as the tenant's owner.
set -eu
cd "$(dirname "$0")"
. ./credential.sh
use "$1" migrator
shift
GOOSE_DRIVER=$backend GOOSE_DBSTRING=${DB_DSN:-$DATABASE_URL} exec goose -dir "migrations/$backend" "$@"
