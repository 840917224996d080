SELECT oid, rolname, rolcanlogin, rolinherit,
       CASE WHEN rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication OR rolbypassrls THEN
           array_remove(ARRAY[CASE WHEN rolsuper THEN 'superuser' END,
                              CASE WHEN rolcreaterole THEN 'createrole' END,
                              CASE WHEN rolcreatedb THEN 'createdb' END,
                              CASE WHEN rolreplication THEN 'replication' END,
                              CASE WHEN rolbypassrls THEN 'bypassrls' END], NULL)
       END,
       rolconnlimit,
       CASE WHEN rolvaliduntil IS NULL OR rolvaliduntil = 'infinity' THEN 0
            ELSE greatest(extract(epoch FROM rolvaliduntil), 1)::bigint END
FROM pg_roles
WHERE rolname = ANY ($1::name[])
