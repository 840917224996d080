-- The tables, sequences and routines in these schemas, grouped by access list, and each column that has one.
-- pg_class has no index on the schema, so they are found through pg_depend.
WITH member AS MATERIALIZED (
    SELECT m.refobjid AS schema, m.classid, m.objid,
           EXISTS (SELECT FROM pg_depend e
                   WHERE e.classid = m.classid AND e.objid = m.objid AND e.objsubid = 0
                     AND (e.deptype = 'e' OR e.deptype = 'i' AND m.classid = 'pg_proc'::regclass)
                   OFFSET 0) AS extension
    FROM pg_depend m
    WHERE m.refclassid = 'pg_namespace'::regclass AND m.refobjid = ANY ($1::oid[])
      AND (m.classid = 'pg_class'::regclass OR m.classid = 'pg_proc'::regclass)
), relation AS MATERIALIZED (
    SELECT m.schema, m.extension, c.*
    FROM member m,
         LATERAL (SELECT oid, relname, relkind = 'S' AS sequence, relowner, relacl FROM pg_class
                  WHERE oid = m.objid AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') OFFSET 0) AS c
    WHERE m.classid = 'pg_class'::regclass
)
SELECT schema, CASE WHEN sequence THEN 'sequence' ELSE 'table' END, pg_get_userbyid(relowner),
       coalesce(relacl, acldefault(CASE WHEN sequence THEN 's' ELSE 'r' END::"char", relowner))::text[],
       false, extension, array_agg(relname::text), NULL::text[]
FROM relation
GROUP BY schema, sequence, relowner, relacl, extension
UNION ALL
SELECT r.schema, 'table', pg_get_userbyid(r.relowner), a.attacl::text[],
       false, false, ARRAY[r.relname::text], ARRAY[a.attname::text]
FROM relation r,
     LATERAL (SELECT attname, attacl FROM pg_attribute
              WHERE attrelid = r.oid AND attacl IS NOT NULL AND NOT attisdropped AND attnum > 0 OFFSET 0) AS a
WHERE NOT r.sequence AND NOT r.extension
UNION ALL
SELECT m.schema, 'routine', pg_get_userbyid(p.proowner), coalesce(p.proacl, acldefault('f', p.proowner))::text[],
       p.prosecdef, m.extension, array_agg(p.proname::text), array_agg(oidvectortypes(p.proargtypes))
FROM member m,
     LATERAL (SELECT proname, proargtypes, proowner, proacl, prosecdef FROM pg_proc WHERE oid = m.objid OFFSET 0) AS p
WHERE m.classid = 'pg_proc'::regclass
GROUP BY m.schema, p.proowner, p.proacl, p.prosecdef, m.extension
