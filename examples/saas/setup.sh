#!/bin/sh
# Makes the two servers' data folders, each with an admin for grantd that is no superuser.
set -eu
umask 077
mkdir "$(dirname "$0")/run"
cd "$(dirname "$0")/run"
trap '[ $? = 0 ] || { tail setup.log; echo "Setup failed; remove run/ before you try again."; } >&2' EXIT
random() { od -An -N16 -tx1 /dev/urandom | tr -d ' '; }
random >admin.password
random >root.password
admin=$(cat admin.password)
root=$(cat root.password)

initdb --pgdata=postgres --username=postgres --pwfile=root.password --auth=scram-sha-256 --encoding=UTF8 --no-sync >setup.log 2>&1
echo "CREATE ROLE grantd LOGIN CREATEROLE CREATEDB PASSWORD '$admin'" | postgres --single -D postgres postgres >>setup.log 2>&1
echo "\"postgres\" \"$root\"" >pgbouncer.users

cat >admin.sql <<SQL
ALTER USER root@localhost IDENTIFIED BY '$root';
CREATE USER grantd IDENTIFIED BY '$admin';
GRANT CREATE USER, PROCESS, CONNECTION_ADMIN, SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, REFERENCES,
  INDEX, ALTER, CREATE TEMPORARY TABLES, LOCK TABLES, EXECUTE, CREATE VIEW, SHOW VIEW, CREATE ROUTINE,
  ALTER ROUTINE, EVENT, TRIGGER ON *.* TO grantd WITH GRANT OPTION;
SQL
mysqld --defaults-file=../mysql.cnf --datadir="$PWD/mysql" --initialize-insecure --init-file="$PWD/admin.sql" 2>>setup.log
