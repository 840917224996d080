-- Default privileges for the whole database (everyone's if $1, or else those of roles $2), and for schemas $3.
SELECT defaclnamespace, pg_get_userbyid(defaclrole),
       CASE defaclobjtype WHEN 'r' THEN 'table' WHEN 'S' THEN 'sequence' WHEN 'f' THEN 'routine' ELSE 'schema' END,
       defaclacl::text[]
FROM (SELECT * FROM pg_default_acl WHERE $1 AND defaclnamespace = 0
      UNION ALL
      SELECT * FROM pg_default_acl
      WHERE NOT $1 AND defaclnamespace = 0
        AND defaclrole = ANY (ARRAY(SELECT oid FROM pg_roles WHERE rolname = ANY ($2::name[])))
      UNION ALL
      SELECT * FROM pg_default_acl
      WHERE oid = ANY (ARRAY(SELECT objid FROM pg_depend
                             WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY ($3::oid[])
                               AND classid::bigint = 'pg_default_acl'::regclass::bigint))) AS d
WHERE defaclobjtype IN ('r', 'S', 'f', 'n')
