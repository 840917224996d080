-- Each membership that has one of these roles on either side, once, with the name of the other side.
SELECT m.roleid, m.member, pg_get_userbyid(m.roleid), pg_get_userbyid(m.grantor),
       m.admin_option, m.inherit_option, m.set_option
FROM pg_auth_members m
WHERE m.member = ANY ($1::oid[])
UNION ALL
SELECT m.roleid, m.member, pg_get_userbyid(m.member), pg_get_userbyid(m.grantor),
       m.admin_option, m.inherit_option, m.set_option
FROM pg_auth_members m
WHERE m.roleid = ANY ($1::oid[]) AND m.member NOT IN (SELECT unnest($1::oid[]))
