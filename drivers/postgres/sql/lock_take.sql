INSERT INTO grantd.holders (instance, holder, pid)
SELECT $1::text, $2::text, pg_backend_pid()
WHERE pg_try_advisory_lock($3::bigint)
ON CONFLICT (instance) DO UPDATE SET holder = excluded.holder, pid = excluded.pid
