-- A claim writes its message's row anew, and under an old snapshot both versions stay on the disk.
-- PostgreSQL keeps a value of over 2 kB out of the row by itself, and this does so for smaller ones.
-- A row that holds its own envelope is valid at any size, so no stored message is rewritten.
ALTER TABLE messages ALTER envelope DROP NOT NULL, ADD envelope_bytes integer;

CREATE TABLE small_envelopes (
    generation bigint NOT NULL,
    sent_at bigint NOT NULL,
    id uuid NOT NULL,
    envelope bytea NOT NULL,
    PRIMARY KEY (generation, sent_at, id)
);
ALTER TABLE small_envelopes ALTER envelope SET STORAGE PLAIN;

-- Under an old snapshot, autovacuum would read this whole table each minute and remove nothing. The
-- adapter's vacuum waits for the snapshot to end, so autovacuum gets only what is too large for it.
ALTER TABLE small_envelopes SET (
    autovacuum_vacuum_threshold = 50000000, autovacuum_vacuum_insert_threshold = -1,
    autovacuum_vacuum_cost_delay = 0);

-- What a message's own row gets of its envelope.
CREATE FUNCTION unless_small(envelope bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN octet_length(envelope) >= 2048 THEN envelope END $$;

CREATE FUNCTION envelope_size(m messages) RETURNS integer LANGUAGE sql IMMUTABLE
AS $$ SELECT coalesce(m.envelope_bytes, octet_length(m.envelope)) $$;

-- It returns a table so that PostgreSQL puts it in line where it is used. An envelope that is
-- missing reads as an empty one, which the gateway sets aside as unreadable.
CREATE FUNCTION envelope_of(of_generation bigint, of_sent_at bigint, of_id uuid, in_row bytea)
RETURNS TABLE (whole bytea) LANGUAGE sql STABLE AS $$
    SELECT coalesce(in_row, (SELECT e.envelope FROM small_envelopes e
                             WHERE e.generation = of_generation AND e.sent_at = of_sent_at
                               AND e.id = of_id), '')
$$;

-- A trigger, so that no way of deleting a message leaves its envelope behind.
CREATE FUNCTION delete_small_envelopes() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM small_envelopes WHERE ctid = ANY (ARRAY(
        SELECT (SELECT e.ctid FROM small_envelopes e
                WHERE e.generation = m.generation AND e.sent_at = m.sent_at AND e.id = m.id)
        FROM deleted m WHERE m.envelope IS NULL));
    RETURN NULL;
END $$;

CREATE TRIGGER delete_small_envelopes AFTER DELETE ON messages REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION delete_small_envelopes();
