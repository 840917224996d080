-- What each role owns or was granted outside its container. Objects from 16384 on are not the server's own.
SELECT DISTINCT asked.n, d.deptype = 'o',
       CASE WHEN d.dbid = 0 THEN pg_describe_object(d.classid, d.objid, 0)
            WHEN d.dbid = asked.database AND asked.schema <> '' THEN
                coalesce('objects in schema ' || quote_ident((pg_identify_object(d.classid, d.objid, 0)).schema),
                         pg_describe_object(d.classid, d.objid, 0))
            WHEN d.dbid = asked.database THEN 'system objects'
            ELSE 'objects in database ' || (SELECT quote_ident(datname) FROM pg_database WHERE oid = d.dbid)
       END
FROM (SELECT n, schema,
             (SELECT oid FROM pg_roles WHERE rolname = a.role) AS role,
             coalesce((SELECT oid FROM pg_database WHERE datname = a.database), 0) AS database,
             CASE WHEN schema <> '' THEN coalesce((SELECT oid FROM pg_namespace WHERE nspname = a.schema), 0) END AS namespace
      FROM unnest($1::name[], $2::name[], $3::name[]) WITH ORDINALITY AS a (role, database, schema, n)
      OFFSET 0) AS asked,
     LATERAL (SELECT dbid, classid, objid, deptype FROM pg_shdepend
              WHERE refclassid = 'pg_authid'::regclass AND refobjid = asked.role
                AND classid NOT IN ('pg_auth_members'::regclass, 'pg_default_acl'::regclass)
                AND deptype IN ('o', 'a')
              OFFSET 0) AS d
WHERE CASE
    WHEN d.dbid = 0 THEN
        NOT (d.classid = 'pg_database'::regclass AND d.objid = asked.database AND (d.deptype = 'a' OR asked.schema = ''))
    WHEN d.dbid <> asked.database THEN true
    WHEN asked.schema = '' THEN d.objid < 16384 AND d.classid NOT IN ('pg_namespace'::regclass, 'pg_largeobject'::regclass)
    WHEN d.classid = 'pg_namespace'::regclass THEN
        d.objid <> asked.namespace AND NOT (d.deptype = 'a' AND d.objid = coalesce(to_regnamespace('public'), 0))
    ELSE EXISTS (
        SELECT FROM (SELECT CASE d.classid
            WHEN 'pg_class'::regclass THEN (SELECT relnamespace FROM pg_class WHERE oid = d.objid AND relpersistence <> 't')
            WHEN 'pg_proc'::regclass THEN (SELECT pronamespace FROM pg_proc WHERE oid = d.objid)
            WHEN 'pg_type'::regclass THEN (SELECT typnamespace FROM pg_type WHERE oid = d.objid)
            END OFFSET 0) AS o (namespace)
        WHERE o.namespace <> asked.namespace AND NOT pg_is_other_temp_schema(o.namespace))
    END
