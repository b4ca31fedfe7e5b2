-- The adapters' notes, and estimated counts. A note with `expires_at` 0 is kept for good.
CREATE TABLE {schema}notes (
    name TEXT {bytewise} PRIMARY KEY,
    value TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX notes_by_expiry ON {schema}notes (expires_at) WHERE expires_at > 0;
