
-- Groups that are found without stepping over their own dead rows, or those of their messages.
--
-- `version` rises with each change, so a group's live row is the last under its name in the index.
-- `head` is a sequence number below which the group has no message.
-- An emptied group keeps its row for a while, with a `turn` of -1 and the time in `ready_at`: a
-- search for a row that is missing would have to read all the dead ones.
SET LOCAL statement_timeout = 0;
ALTER TABLE groups
    ADD version bigint NOT NULL DEFAULT 1, ADD head bytea NOT NULL DEFAULT '',
    DROP CONSTRAINT groups_pkey, ADD PRIMARY KEY (generation, name, version), RESET (fillfactor);
CREATE INDEX emptied_groups ON groups (ready_at) WHERE turn < 0;

CREATE FUNCTION group_row(of_generation bigint, of_name text)
RETURNS TABLE (place tid, head bytea, ready_at bigint, turn integer) LANGUAGE sql STABLE AS $$
    SELECT g.ctid, g.head, g.ready_at, g.turn FROM groups g
    WHERE g.generation = of_generation AND g.name = of_name ORDER BY g.version DESC LIMIT 1
$$;

CREATE FUNCTION first_message(of_generation bigint, of_name text, head bytea, cutoff bigint)
RETURNS TABLE (sequence bytea, sent_at bigint, visible_at bigint) LANGUAGE sql STABLE AS $$
    SELECT m.sequence, m.sent_at, m.visible_at FROM messages m
    WHERE m.generation = of_generation AND m.grp = of_name AND m.sequence >= head
      AND (cutoff IS NULL OR m.sent_at + 0 > cutoff)
    ORDER BY m.sequence, m.visible_at LIMIT 1
$$;

-- Locks in sorted order, so that transactions cannot deadlock, and creates those that are missing.
CREATE FUNCTION lock_groups(of_generation bigint, now bigint, names text[]) RETURNS boolean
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
CREATE FUNCTION take_groups(of_generation bigint, now bigint, names text[], never bigint)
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
CREATE FUNCTION insert_messages(of_generation bigint, sent bigint[], ids uuid[], grps text[],
                                sequences bytea[], visible bigint[], receive_counts bigint[],
                                first_receives bigint[], sources text[], envelopes bytea[],
                                skipped boolean[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (
        INSERT INTO messages (generation, sent_at, id, grp, sequence, visible_at, receives,
                              first_received_at, dead_letter_source, envelope)
        SELECT of_generation, m.sent_at, m.id, m.grp, m.sequence, m.visible_at, m.receives,
               m.first_received_at, m.source, m.envelope
        FROM (SELECT unnest(sent), unnest(ids), unnest(grps), unnest(sequences), unnest(visible),
                     unnest(receive_counts), unnest(first_receives), unnest(sources),
                     unnest(envelopes), unnest(skipped))
             m (sent_at, id, grp, sequence, visible_at, receives, first_received_at, source,
                envelope, is_skipped)
        WHERE m.is_skipped IS NOT TRUE
        ON CONFLICT DO NOTHING RETURNING grp, sequence),
    restarted AS (
        UPDATE groups SET head = '' WHERE ctid = ANY (ARRAY(
            SELECT r.place FROM added, group_row(of_generation, added.grp) r
            WHERE added.grp IS NOT NULL AND added.sequence < r.head)))
    INSERT INTO tallies SELECT of_generation, count(*) FROM added;
    RETURN true;
END $$;

-- What the engine's `groups::refresh` does. An expired message counts for `head`, since a longer
-- retention or a corrected clock brings it back.
CREATE FUNCTION refresh_groups(of_generation bigint, now bigint, cutoff bigint,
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
