-- A schema's owner, and one object outside it that DROP SCHEMA ... CASCADE would take along.
WITH dropped AS (
    SELECT oid, nspowner FROM pg_namespace WHERE nspname = $1
), member AS MATERIALIZED (
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = (SELECT oid FROM dropped)
), part AS MATERIALIZED (
    -- With their row types and array types, which do not name the schema themselves.
    SELECT classid, objid FROM member
    UNION ALL
    SELECT t.classid, t.objid
    FROM member m, LATERAL (SELECT classid, objid FROM pg_depend
                            WHERE refclassid = m.classid AND refobjid = m.objid AND deptype = 'i' OFFSET 0) AS t
)
SELECT coalesce((SELECT pg_get_userbyid(nspowner) FROM dropped), ''), coalesce((
    SELECT pg_describe_object(d.classid, d.objid, d.objsubid)
    FROM part p, LATERAL (SELECT classid, objid, objsubid FROM pg_depend
                          WHERE refclassid = p.classid AND refobjid = p.objid AND deptype IN ('n', 'a') OFFSET 0) AS d
    WHERE $1 <> CASE
        WHEN d.classid IN ('pg_rewrite'::regclass, 'pg_attrdef'::regclass, 'pg_trigger'::regclass, 'pg_policy'::regclass)
            THEN (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1]
        ELSE (parse_ident((pg_identify_object(d.classid, d.objid, 0)).schema))[1] END
    LIMIT 1), '')
