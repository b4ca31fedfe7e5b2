-- Each queue's latest move to another backend. `record` is JSON.
CREATE TABLE {schema}moves (
    queue TEXT {bytewise} PRIMARY KEY,
    -- Differs with each write.
    version TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX moves_in_order ON {schema}moves (ended, started_at);
