-- The signing key joins the other secrets, so that the operator's key wraps it.
INSERT INTO {schema}notes SELECT 'secret/signing', 'hex:' || receipt_key, 0 FROM {schema}store;

-- Logical replication needs a primary key. The count has a new name on purpose: a replica of an
-- earlier release cannot read new receipt handles, and without the count it fails every call.
CREATE TABLE {schema}new_store (
    id TEXT PRIMARY KEY,
    -- Rises with every change to a queue or a topic, so a replica checks its cache with one read.
    change_count BIGINT NOT NULL
);
INSERT INTO {schema}new_store SELECT id, changes FROM {schema}store;
DROP TABLE {schema}store;
ALTER TABLE {schema}new_store RENAME TO store;
