INSERT INTO grantd.ledger AS stored (id, instance, counter, body)
SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bytea[])
ON CONFLICT (id) DO UPDATE
    SET instance = excluded.instance, counter = excluded.counter, body = excluded.body
    WHERE stored.counter < excluded.counter
