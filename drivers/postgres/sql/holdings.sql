-- Privileges on databases can be revoked from any one. For a database that the admin cannot enter,
-- DROP ROLE will say what is left.
SELECT DISTINCT CASE WHEN d.dbid = 0 THEN current_database() ELSE db.datname END, r.rolname
FROM (SELECT oid, rolname FROM pg_roles WHERE rolname = ANY ($1::name[]) OFFSET 0) AS r
CROSS JOIN LATERAL (SELECT DISTINCT dbid FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid) AS d
LEFT JOIN pg_database db ON db.oid = d.dbid
WHERE d.dbid = 0 OR db.datallowconn AND has_database_privilege(db.oid, 'CONNECT')
