-- What the current role may do in schema $1, or in the whole database if that is empty.
WITH space AS MATERIALIZED (
    SELECT oid, nspname FROM pg_namespace WHERE nspname = $1::name
    UNION ALL
    SELECT oid, nspname FROM pg_namespace
    WHERE $1::name = '' AND nspname NOT LIKE 'pg\_%' AND nspname <> 'information_schema'
), member AS MATERIALIZED (
    SELECT s.nspname, m.classid, m.objid
    FROM space s, LATERAL (SELECT classid, objid FROM pg_depend
                           WHERE refclassid = 'pg_namespace'::regclass AND refobjid = s.oid OFFSET 0) AS m
    WHERE NOT EXISTS (SELECT FROM pg_depend e WHERE e.classid = m.classid AND e.objid = m.objid AND e.deptype = 'e' OFFSET 0)
), relation AS MATERIALIZED (
    SELECT m.nspname, c.*
    FROM member m, LATERAL (SELECT oid, relname, relkind FROM pg_class
                            WHERE oid = m.objid AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') OFFSET 0) AS c
    WHERE m.classid = 'pg_class'::regclass
)
SELECT 'schema', nspname::text, '', '', '', ARRAY(SELECT p FROM unnest('{usage,create}'::text[]) p WHERE has_schema_privilege(oid, p))
FROM space
UNION ALL
SELECT 'sequence', nspname, relname, '', '', ARRAY(SELECT p FROM unnest('{usage,select,update}'::text[]) p WHERE has_sequence_privilege(oid, p))
FROM relation WHERE relkind = 'S'
UNION ALL
SELECT 'table', nspname, relname, '', '',
       ARRAY(SELECT p FROM unnest('{select,insert,update,delete,truncate,references,trigger}'::text[]) p WHERE has_table_privilege(oid, p))
FROM relation WHERE relkind <> 'S'
UNION ALL
SELECT 'table', nspname, relname, attname, '',
       ARRAY(SELECT p FROM unnest('{select,insert,update,references}'::text[]) p
             WHERE has_column_privilege(r.oid, attnum, p) AND NOT has_table_privilege(r.oid, p))
FROM relation r, LATERAL (SELECT attname, attnum FROM pg_attribute
                          WHERE attrelid = r.oid AND attacl IS NOT NULL AND attnum > 0 AND NOT attisdropped OFFSET 0) AS a
UNION ALL
SELECT 'routine', nspname, proname, '', oidvectortypes(proargtypes),
       ARRAY(SELECT 'execute' WHERE has_function_privilege(m.objid, 'execute'))
FROM member m, LATERAL (SELECT proname, proargtypes FROM pg_proc WHERE oid = m.objid OFFSET 0) AS p
WHERE m.classid = 'pg_proc'::regclass
