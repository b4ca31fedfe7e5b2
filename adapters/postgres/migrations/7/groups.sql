-- Locking groups, storing their messages, and keeping their rows true.

CREATE OR REPLACE FUNCTION group_row(of_generation bigint, of_name text)
RETURNS TABLE (place tid, head bytea, ready_at bigint, turn integer) LANGUAGE sql STABLE AS $$
    SELECT g.ctid, g.head, g.ready_at, g.turn FROM groups g
    WHERE g.generation = of_generation AND g.name = of_name ORDER BY g.version DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION first_message(
    of_generation bigint, of_name text, head bytea, cutoff bigint)
RETURNS TABLE (sequence bytea, sent_at bigint, visible_at bigint) LANGUAGE sql STABLE AS $$
    SELECT m.sequence, m.sent_at, m.visible_at FROM messages m
    WHERE m.generation = of_generation AND m.grp = of_name AND m.sequence >= head
      AND (cutoff IS NULL OR m.sent_at + 0 > cutoff)
    ORDER BY m.sequence, m.visible_at LIMIT 1
$$;

-- Locks in sorted order, so that transactions cannot deadlock, and creates those that are missing.
CREATE OR REPLACE FUNCTION lock_groups(
    of_generation bigint, now bigint, names text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
    created tid;
BEGIN
    IF cardinality(names) > 1 THEN
        names := ARRAY(SELECT name FROM unnest(names) name ORDER BY name COLLATE "C");
    END IF;
    <<each_group>> FOREACH wanted IN ARRAY names LOOP
        FOR attempt IN 1..10 LOOP
            PERFORM FROM groups WHERE generation = of_generation AND name = wanted
            ORDER BY version DESC LIMIT 1 FOR UPDATE;
            CONTINUE each_group WHEN FOUND;
            -- Version 0 is unique, so this waits for anyone else who is creating the group. That
            -- one may have given its row a later version since, and then its row is the one to use.
            INSERT INTO groups (generation, name, version, ready_at, turn)
            VALUES (of_generation, wanted, 0, now, -1)
            ON CONFLICT DO NOTHING RETURNING ctid INTO created;
            CONTINUE WHEN NOT FOUND;
            DELETE FROM groups WHERE ctid = created AND EXISTS (
                SELECT FROM groups WHERE generation = of_generation AND name = wanted AND version > 0);
            CONTINUE each_group WHEN NOT FOUND;
        END LOOP;
        RAISE serialization_failure USING MESSAGE = 'a group keeps being created and removed';
    END LOOP;
    RETURN true;
END $$;

-- As `lock_groups`, for the engine, to which an empty group is one that is ready at `never`.
CREATE OR REPLACE FUNCTION take_groups(of_generation bigint, now bigint, names text[], never bigint)
RETURNS TABLE (name text, ready_at bigint, turn integer) LANGUAGE plpgsql AS $$
DECLARE
    locked boolean := lock_groups(of_generation, now, names);
BEGIN
    RETURN QUERY
    SELECT k.name, CASE WHEN r.turn < 0 THEN never ELSE r.ready_at END, greatest(r.turn, 0)
    FROM unnest(names) k (name), group_row(of_generation, k.name) r;
END $$;

-- Stores the messages that are not `skipped`, and passes over one whose key exists.
-- Their groups are locked. One that gets a message before its head starts again from the beginning.
CREATE OR REPLACE FUNCTION insert_messages(
    of_generation bigint, sent bigint[], ids uuid[], grps text[],
    sequences bytea[], visible bigint[], receive_counts bigint[],
    first_receives bigint[], sources text[], envelopes bytea[],
    skipped boolean[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    WITH given AS NOT MATERIALIZED (
        SELECT unnest(sent) AS sent_at, unnest(ids) AS id, unnest(grps) AS grp,
               unnest(sequences) AS sequence, unnest(visible) AS visible_at,
               unnest(receive_counts) AS receives, unnest(first_receives) AS first_received_at,
               unnest(sources) AS source, unnest(envelopes) AS envelope,
               unnest(skipped) AS is_skipped),
    added AS (
        INSERT INTO messages (generation, sent_at, id, grp, sequence, visible_at, receives,
                              first_received_at, dead_letter_source, envelope, envelope_bytes)
        SELECT of_generation, m.sent_at, m.id, m.grp, m.sequence, m.visible_at, m.receives,
               m.first_received_at, m.source, unless_small(m.envelope), octet_length(m.envelope)
        FROM given m WHERE m.is_skipped IS NOT TRUE
        ON CONFLICT DO NOTHING RETURNING sent_at, id, envelope_bytes, grp, sequence),
    -- As in `ingest_all`.
    kept_apart AS (
        INSERT INTO small_envelopes SELECT of_generation, m.sent_at, m.id, m.envelope FROM given m
        WHERE unless_small(m.envelope) IS NULL AND ((m.sent_at, m.id, octet_length(m.envelope))
            IN (SELECT sent_at, id, envelope_bytes FROM added)) IS TRUE
        ON CONFLICT DO NOTHING),
    restarted AS (
        UPDATE groups SET head = '' WHERE ctid = ANY (ARRAY(
            SELECT r.place FROM added, group_row(of_generation, added.grp) r
            WHERE added.grp IS NOT NULL AND added.sequence < r.head)))
    INSERT INTO tallies SELECT of_generation, count(*) FROM added;
    RETURN true;
END $$;

-- What the engine's `groups::refresh` does. An expired message counts for `head`, since a longer
-- retention or a corrected clock brings it back.
CREATE OR REPLACE FUNCTION refresh_groups(
    of_generation bigint, now bigint, cutoff bigint,
    names text[], served text[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE groups g
    SET version = greatest(g.version + 1, now), head = s.head, ready_at = greatest(s.due, now),
        turn = CASE WHEN s.due IS NULL THEN -1 ELSE s.last_turn + s.n END
    FROM (
        SELECT held.*, count(held.due) OVER (ROWS UNBOUNDED PRECEDING) AS n
        FROM (SELECT k.name, r.place, r.ready_at, r.turn, coalesce(m.sequence, r.head) AS head,
                     coalesce(max(r.turn) FILTER (WHERE r.ready_at = now AND r.turn >= 0) OVER (), 0)
                         AS last_turn,
                     CASE WHEN m.sent_at <= cutoff
                          THEN (SELECT visible_at
                                FROM first_message(of_generation, k.name, r.head, cutoff))
                          ELSE m.visible_at END AS due
              FROM unnest(names) k (name) CROSS JOIN group_row(of_generation, k.name) r
              LEFT JOIN first_message(of_generation, k.name, r.head, NULL) m ON true
              OFFSET 0) held
        WHERE CASE WHEN held.due IS NULL THEN held.turn >= 0
                   WHEN held.turn < 0 THEN true
                   WHEN held.due > now THEN held.ready_at <> held.due
                   ELSE held.ready_at > now OR held.name = ANY (served) END) s
    WHERE g.ctid = s.place;
    RETURN true;
END $$;
