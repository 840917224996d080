-- A shared database on PostgreSQL 15 lists every owner login, so a long list is cut down to $2.
SELECT d.oid, d.datname, pg_get_userbyid(d.datdba),
       CASE WHEN cardinality(d.datacl) > 1000 AND shared THEN
           ARRAY(SELECT makeaclitem(grantee, grantor, privilege_type, is_grantable)
                 FROM aclexplode(d.datacl)
                 WHERE grantee = 0 OR grantee IN (SELECT oid FROM pg_roles WHERE rolname = ANY ($2::name[])))
       ELSE coalesce(d.datacl, acldefault('d', d.datdba)) END::text[],
       d.datacl IS NULL,
       d.datallowconn AND d.datconnlimit <> -2, -- which marks a drop that was cut short
       has_database_privilege(d.oid, 'CONNECT'),
       has_database_privilege(d.oid, 'CONNECT WITH GRANT OPTION')
           AND has_database_privilege(d.oid, 'CREATE WITH GRANT OPTION')
           AND has_database_privilege(d.oid, 'TEMPORARY WITH GRANT OPTION'),
       shared
FROM pg_database d,
     LATERAL (SELECT EXISTS (SELECT FROM pg_shdescription c
                             WHERE c.objoid = d.oid AND c.classoid = 'pg_database'::regclass AND c.description = $3)
              OFFSET 0) AS marked (shared)
WHERE d.datname = ANY ($1::name[])
