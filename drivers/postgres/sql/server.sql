SELECT current_setting('server_version_num')::int,
       session_user::text,
       current_setting('is_superuser')::bool,
       current_setting('transaction_read_only')::bool,
       EXISTS (SELECT FROM pg_proc
               WHERE proname = 'pgaadauth_list_principals' AND pronamespace = 'pg_catalog'::regnamespace),
       to_regrole('rds_iam') IS NOT NULL,
       to_regrole('rds_replication') IS NOT NULL,
       coalesce(pg_has_role(session_user, to_regrole('rds_iam'), 'MEMBER'), false)
