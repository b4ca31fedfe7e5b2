-- Shortcuts of one round trip that store messages with no group. `owners` gives for each message
-- the position of its queue in `resources`. Each returns the generations.

CREATE OR REPLACE FUNCTION send_all(
    resources text[], epochs bigint[], counts bigint[], owners bigint[],
    ids uuid[], sent bigint[], visible bigint[], envelopes bytea[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    q record := enter_all(resources, epochs);
BEGIN
    WITH given AS NOT MATERIALIZED (
        SELECT q.generations[unnest(owners)] AS generation, q.now + unnest(sent) AS sent_at,
               unnest(ids) AS id, q.now + unnest(visible) AS due, unnest(envelopes) AS envelope),
    stored AS (
        INSERT INTO messages (generation, sent_at, id, visible_at, envelope, envelope_bytes)
        SELECT m.generation, m.sent_at, m.id, m.due, unless_small(m.envelope),
               octet_length(m.envelope)
        FROM given m WHERE m.generation IS NOT NULL),
    kept_apart AS (
        INSERT INTO small_envelopes SELECT m.generation, m.sent_at, m.id, m.envelope
        FROM given m WHERE m.generation IS NOT NULL AND unless_small(m.envelope) IS NULL)
    INSERT INTO tallies
    SELECT * FROM (SELECT unnest(q.generations) AS generation, unnest(counts)) t
    WHERE t.generation IS NOT NULL;
    RETURN q.generations;
END $$;

-- A message is due no earlier than now, so that it lies behind no cursor.
-- A repeat writes a row too, since only a commit that writes waits for a synchronous standby. The
-- first attempt may have been ended during that wait, with its messages on the primary alone.
CREATE OR REPLACE FUNCTION ingest_all(
                           resources text[], epochs bigint[], owners bigint[], ids uuid[],
                           sent bigint[], not_before bigint[], receive_counts bigint[],
                           first_receives bigint[], sources text[], envelopes bytea[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    q record := enter_all(resources, epochs);
BEGIN
    WITH given AS NOT MATERIALIZED (
        SELECT q.generations[unnest(owners)] AS generation, unnest(sent) AS sent_at,
               unnest(ids) AS id, unnest(not_before) AS due, unnest(receive_counts) AS receives,
               unnest(first_receives) AS first_received_at, unnest(sources) AS source,
               unnest(envelopes) AS envelope),
    added AS (
        INSERT INTO messages (generation, sent_at, id, visible_at, receives, first_received_at,
                              dead_letter_source, envelope, envelope_bytes)
        SELECT m.generation, m.sent_at, m.id, greatest(m.due, q.now), m.receives,
               m.first_received_at, m.source, unless_small(m.envelope), octet_length(m.envelope)
        FROM given m WHERE m.generation IS NOT NULL
        ON CONFLICT DO NOTHING RETURNING generation, sent_at, id, envelope_bytes),
    -- `IS TRUE` has the added rows searched by hash, where a join would be a nested loop.
    kept_apart AS (
        INSERT INTO small_envelopes SELECT m.generation, m.sent_at, m.id, m.envelope FROM given m
        WHERE unless_small(m.envelope) IS NULL AND (
            (m.generation, m.sent_at, m.id, octet_length(m.envelope)) IN (TABLE added)) IS TRUE
        ON CONFLICT DO NOTHING)
    INSERT INTO tallies SELECT generation, count(*) FROM added GROUP BY generation;
    IF NOT FOUND THEN
        INSERT INTO tallies SELECT g, 0 FROM unnest(q.generations) g WHERE g IS NOT NULL;
    END IF;
    RETURN q.generations;
END $$;
