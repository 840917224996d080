SELECT l.pid, coalesce((SELECT holder FROM grantd.holders h WHERE h.instance = $1 AND h.pid = l.pid), '')
FROM pg_locks l
WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND (l.classid::bigint << 32 | l.objid::bigint) = $2
