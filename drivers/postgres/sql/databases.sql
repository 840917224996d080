WITH RECURSIVE reaching (role, member) AS (
    SELECT roleid, member FROM pg_auth_members WHERE roleid = ANY ('{pg_read_all_data,pg_write_all_data}'::regrole[]::oid[])
    UNION
    SELECT r.role, m.member FROM reaching r, LATERAL (SELECT member FROM pg_auth_members WHERE roleid = r.member OFFSET 0) AS m
)
SELECT d.oid, d.datname, pg_get_userbyid(d.datdba),
       -- A shared database on PostgreSQL 15 lists every owner login, so a long list is cut down to $2.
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
       shared,
       ARRAY(SELECT DISTINCT pg_get_userbyid(member)::text FROM reaching
             WHERE (SELECT rolcanlogin AND NOT rolsuper AND rolname <> session_user FROM pg_roles WHERE oid = member)
               AND has_database_privilege(member, d.oid, 'CONNECT')
             ORDER BY 1)
FROM pg_database d,
     LATERAL (SELECT EXISTS (SELECT FROM pg_shdescription c
                             WHERE c.objoid = d.oid AND c.classoid = 'pg_database'::regclass AND c.description = $3)
              OFFSET 0) AS marked (shared)
WHERE d.datname = ANY ($1::name[])
