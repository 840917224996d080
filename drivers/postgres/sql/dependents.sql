-- A schema's owner, and one object outside it that DROP SCHEMA ... CASCADE would take along.
WITH RECURSIVE dropped AS (
    SELECT oid, nspowner FROM pg_namespace WHERE nspname = $1
), part AS (
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = (SELECT oid FROM dropped)
    UNION
    -- Row types, array types and TOAST tables do not name the schema themselves.
    SELECT t.classid, t.objid
    FROM part p, LATERAL (SELECT classid, objid FROM pg_depend
                          WHERE refclassid = p.classid AND refobjid = p.objid AND deptype = 'i' OFFSET 0) AS t
)
SELECT coalesce((SELECT pg_get_userbyid(nspowner) FROM dropped), ''), coalesce((
    SELECT pg_describe_object(d.classid, d.objid, d.objsubid)
    FROM part p, LATERAL (SELECT classid, objid, objsubid FROM pg_depend
                          WHERE refclassid = p.classid AND refobjid = p.objid AND deptype IN ('n', 'a') OFFSET 0) AS d
    WHERE CASE
        WHEN d.classid IN ('pg_rewrite'::regclass, 'pg_attrdef'::regclass, 'pg_trigger'::regclass, 'pg_policy'::regclass)
            THEN (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1]
        ELSE (parse_ident((pg_identify_object(d.classid, d.objid, 0)).schema))[1] END NOT IN ($1, 'pg_toast')
    LIMIT 1), '')
