-- All that tenants can have if $1, or else those named.
SELECT oid, nspname, pg_get_userbyid(nspowner), coalesce(nspacl, acldefault('n', nspowner))::text[]
FROM (SELECT * FROM pg_namespace n
      WHERE $1 AND nspname NOT LIKE 'pg\_%' AND nspname <> 'information_schema'
        AND NOT EXISTS (SELECT FROM pg_depend
                        WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e' OFFSET 0)
      UNION ALL
      SELECT * FROM pg_namespace WHERE NOT $1 AND nspname = ANY ($2::name[])) AS n
