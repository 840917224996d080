SELECT current_setting('server_version'), rolcreaterole, rolcreatedb,
       coalesce((SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()), false),
       ARRAY(SELECT k.rolname::text FROM pg_roles k
             WHERE CASE WHEN starts_with(k.rolname, $1) AND substr(k.rolname, length($1) + 1) ~ '^[0-9]+$'
                        THEN NOT pg_has_role(k.oid, 'SET') END
             ORDER BY 1),
       ARRAY(SELECT datname::text FROM pg_database
             WHERE datallowconn AND has_database_privilege('public', oid, 'CONNECT')
             ORDER BY 1 LIMIT 20)
FROM pg_roles
WHERE rolname = session_user
