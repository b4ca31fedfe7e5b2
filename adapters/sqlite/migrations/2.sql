-- Each queue's number of messages. An empty queue has no row, so that a load over many queues
-- rewrites few pages.
CREATE TABLE tallies (generation INTEGER PRIMARY KEY, stored INTEGER NOT NULL) STRICT;
INSERT INTO tallies SELECT generation, stored FROM queues WHERE stored <> 0;
ALTER TABLE queues DROP COLUMN stored;

-- Rows of `envelopes` that no message has any more.
CREATE TABLE spare_envelopes (id INTEGER PRIMARY KEY) STRICT;
