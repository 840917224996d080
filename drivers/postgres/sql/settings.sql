-- The index begins with the database. The recursion steps through the few that have settings.
WITH RECURSIVE scope (database) AS (
    SELECT min(setdatabase) FROM pg_db_role_setting
    UNION ALL
    SELECT (SELECT min(setdatabase) FROM pg_db_role_setting WHERE setdatabase > scope.database)
    FROM scope
    WHERE scope.database IS NOT NULL
)
SELECT s.setrole, coalesce((SELECT datname FROM pg_database WHERE oid = scope.database), ''), s.setconfig
FROM scope,
     LATERAL (SELECT setrole, setconfig FROM pg_db_role_setting
              WHERE setdatabase = scope.database AND setrole = ANY ($1::oid[])
              OFFSET 0) AS s
