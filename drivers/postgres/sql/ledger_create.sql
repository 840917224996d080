-- Instances that start together take turns. Locks with two keys are apart from the instances' own.
SELECT pg_advisory_xact_lock(0, 0);

CREATE SCHEMA IF NOT EXISTS grantd;

CREATE TABLE IF NOT EXISTS grantd.ledger (
    id       text COLLATE "C" PRIMARY KEY,
    instance text COLLATE "C" NOT NULL,
    counter  bigint NOT NULL,
    body     bytea NOT NULL
);
CREATE INDEX IF NOT EXISTS ledger_instance ON grantd.ledger (instance);

-- Who last took each instance's lock. The advisory lock itself says whether it is still held.
CREATE TABLE IF NOT EXISTS grantd.holders (
    instance text COLLATE "C" PRIMARY KEY,
    holder   text NOT NULL,
    pid      integer NOT NULL
);

-- The database is closed to PUBLIC, so CONNECT on it is the one right that another admin needs.
GRANT USAGE ON SCHEMA grantd TO PUBLIC;
GRANT SELECT, INSERT, UPDATE ON grantd.ledger, grantd.holders TO PUBLIC;
