-- Every role that each of these is a member of, directly or not.
WITH RECURSIVE ancestor (login, role) AS (
    SELECT rolname, oid FROM pg_roles WHERE rolname = ANY ($1::name[])
    UNION
    SELECT a.login, m.roleid
    FROM ancestor a, LATERAL (SELECT roleid FROM pg_auth_members WHERE member = a.role OFFSET 0) AS m
)
SELECT login, pg_get_userbyid(role) FROM ancestor WHERE pg_get_userbyid(role) <> login ORDER BY 1, 2
