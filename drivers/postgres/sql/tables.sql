-- These tables' columns, each with a sequence that its default draws on.
SELECT t.schema, t.name, a.attname, coalesce(s.schema, ''), coalesce(s.name, '')
FROM (SELECT DISTINCT * FROM unnest($1::name[], $2::name[])) AS t (schema, name)
CROSS JOIN LATERAL (
    SELECT attrelid, attnum, attname FROM pg_attribute
    WHERE attrelid = (SELECT oid FROM pg_class
                      WHERE relname = t.name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = t.schema))
      AND attnum > 0 AND NOT attisdropped
    OFFSET 0) AS a
LEFT JOIN LATERAL (
    SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname FROM pg_class
    WHERE relkind = 'S' AND oid = ANY (ARRAY(
        SELECT refobjid FROM pg_depend
        WHERE classid = 'pg_attrdef'::regclass AND refclassid::bigint = 'pg_class'::regclass::bigint
          AND objid = (SELECT oid FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum)))
    OFFSET 0) AS s (schema, name) ON true
