# shellcheck shell=sh
# use TENANT USER reads a delivered credential, and hands it on in the variables that each tool reads.
use() {
	# shellcheck disable=SC1090
	. "./run/credentials/$1/$2.env"
	backend=${DATABASE_URL%%:*} # postgres or mysql
	export PGHOST="$DB_HOST" PGPORT="$DB_PORT" PGDATABASE="$DB_NAME" PGUSER="$DB_USER" PGPASSWORD="$DB_PASSWORD"
	export MYSQL_PWD="$DB_PASSWORD"
}

# mysql_tool PROGRAM ARG... runs mysql or mysqldump on the tenant's database.
mysql_tool() {
	program=$1
	shift
	"$program" --no-defaults --host="$DB_HOST" --port="$DB_PORT" --user="$DB_USER" "$@" "$DB_NAME"
}
