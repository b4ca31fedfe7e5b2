-- The control store, on SQLite and on PostgreSQL. Times are microseconds since the Unix epoch.
-- {schema} and {bytewise} are filled in for each database.

CREATE TABLE {schema}store (
    id TEXT NOT NULL,
    -- Authenticates receipt handles.
    receipt_key TEXT NOT NULL,
    -- Rises with every change to a queue, so a replica checks its whole cache with one read.
    changes BIGINT NOT NULL
);

-- `record` is JSON. The columns between `version` and it repeat parts of it, for searches.
CREATE TABLE {schema}queues (
    name TEXT {bytewise} PRIMARY KEY,
    incarnation TEXT NOT NULL,
    version BIGINT NOT NULL,
    state TEXT NOT NULL,
    dead_letter_queue TEXT NOT NULL,
    -- When background work should next look at the queue, or 0.
    attend_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX queues_by_dead_letter_queue ON {schema}queues (dead_letter_queue, name);
CREATE INDEX queues_to_attend ON {schema}queues (attend_at) WHERE attend_at > 0;

-- Placements of deleted queues whose native resources may still exist.
CREATE TABLE {schema}retirements (
    resource TEXT PRIMARY KEY,
    attend_at BIGINT NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE {schema}move_tasks (
    id TEXT PRIMARY KEY,
    -- The incarnation of the dead-letter queue.
    source TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    version BIGINT NOT NULL,
    -- When the running replica's lease ends, or 0 once the task has ended.
    attend_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX move_tasks_by_source ON {schema}move_tasks (source, started_at);
CREATE UNIQUE INDEX one_active_move_task ON {schema}move_tasks (source) WHERE attend_at > 0;
