-- Bodies are JSON. Columns beside them exist for look-ups.

-- One row: the last good revision, and how the last fetch went.
CREATE TABLE source (id INTEGER PRIMARY KEY CHECK (id = 1), body BLOB NOT NULL);

-- The last good revision's declarations.
CREATE TABLE files (path TEXT PRIMARY KEY, hash TEXT NOT NULL, body BLOB NOT NULL);

-- An unsettled record is being written, so its copy in the ledger may be a step apart.
CREATE TABLE records (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, unsettled INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX records_by_tenant ON records (tenant);

CREATE TABLE statuses (tenant TEXT NOT NULL, store TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (tenant, store));

CREATE TABLE stores (name TEXT PRIMARY KEY, body BLOB NOT NULL);

-- An event is one tenant's changes in one pass. A compacted one keeps only additions that still hold.
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, compacted INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX events_by_tenant ON events (tenant, compacted, id);

-- Apart from the events, so that an outcome does not rewrite the changes.
CREATE TABLE outcomes (event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE, outcome TEXT NOT NULL, error TEXT NOT NULL);
CREATE INDEX outcomes_awaited ON outcomes (event) WHERE outcome = 'intended';

CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
