SELECT r.rolname, r.rolsuper, r.rolcanlogin,
       r.rolsuper OR r.rolcreaterole OR r.rolreplication OR r.rolbypassrls OR r.rolname LIKE 'pg\_%',
       pg_has_role(r.oid, 'SET'),
       pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION'),
       ARRAY(SELECT pg_get_userbyid(m.member)::text FROM pg_auth_members m WHERE m.roleid = r.oid AND m.admin_option)
FROM pg_roles r
WHERE r.rolname = ANY ($1::name[])
