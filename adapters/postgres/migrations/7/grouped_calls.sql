
-- Shortcuts of one round trip for messages that have a group. Each does the plain case as the
-- engine would, and leaves anything else to it. `names` has each group once, in the order of mention.

-- A send, an ingest or a publish. With `from_now`, the times are counted from now.
--
-- A message is a duplicate if a marker has one of its two keys, and `firsts` then has that marker's
-- value. No two messages of a call have the same key. `numbers` has the sequence numbers that are
-- given, and NULL where one is wanted. `unmatched` has a run of flags for each outbox, with one
-- for each message. `firsts` is NULL if the queue is fenced.
CREATE OR REPLACE FUNCTION store_grouped(
    of_resource text, of_epoch bigint, names text[], from_now boolean,
    sent bigint[], ids uuid[], grps text[], numbers bytea[],
    visible bigint[], receive_counts bigint[], first_receives bigint[],
    sources text[], envelopes bytea[], keys text[], other_keys text[],
    remember_for bigint, unkept boolean[],
    outboxes text[], outbox_epochs bigint[], unmatched boolean[],
    OUT firsts bytea[], OUT sequences bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    q record := enter(of_resource, of_epoch);
    origin bigint := CASE WHEN from_now THEN q.now ELSE 0 END;
    total integer := cardinality(ids);
    counters bigint[];
    expected bigint;
    marked bigint;
    skipped boolean[];
    reached text[];
    done boolean;
BEGIN
    IF q.generation IS NULL THEN RETURN; END IF;
    done := lock_groups(q.generation, q.now, names);
    IF array_position(numbers, NULL) IS NOT NULL THEN
        counters := ARRAY(SELECT next_numbers('counters', total));
    END IF;
    SELECT array_agg(k.first), array_agg(k.sequence), array_agg(origin + k.sent_at),
           array_agg(coalesce(origin + k.visible_at, q.now)),
           array_agg(k.first IS NOT NULL OR k.is_unkept IS TRUE),
           count(k.key) FILTER (WHERE k.first IS NULL)
    INTO firsts, sequences, sent, visible, skipped, expected
    FROM (SELECT m.*, coalesce(m.number, int8send(of_epoch) || int8send(m.counter)) AS sequence,
                 coalesce((SELECT value FROM markers WHERE generation = q.generation
                           AND key = m.key AND expires_at + 0 > q.now),
                          (SELECT value FROM markers WHERE generation = q.generation
                           AND key = m.other_key AND expires_at + 0 > q.now)) AS first
          FROM (SELECT unnest(keys), unnest(other_keys), unnest(numbers), unnest(counters),
                       unnest(sent), unnest(visible), unnest(unkept))
               m (key, other_key, number, counter, sent_at, visible_at, is_unkept)
          OFFSET 0) k;

    INSERT INTO markers (generation, key, value, expires_at)
    SELECT q.generation, m.key, uuid_send(m.id) || m.sequence, q.now + remember_for
    FROM (SELECT unnest(keys), unnest(ids), unnest(sequences), unnest(firsts))
         m (key, id, sequence, first)
    WHERE m.key IS NOT NULL AND m.first IS NULL ORDER BY m.key COLLATE "C"
    ON CONFLICT (generation, key) DO UPDATE
    SET value = excluded.value, expires_at = excluded.expires_at WHERE markers.expires_at <= q.now;
    GET DIAGNOSTICS marked = ROW_COUNT;
    IF marked < expected THEN
        RAISE serialization_failure USING MESSAGE = 'another group took a deduplication id first';
    END IF;

    IF false = ANY (skipped) THEN
        done := insert_messages(q.generation, sent, ids, grps, sequences, visible, receive_counts,
                                first_receives, sources, envelopes, skipped);
        done := refresh_groups(q.generation, q.now, q.cutoff, names, '{}');
    END IF;

    -- The topic's groups stay locked until the commit, so each outbox gets a group in one order.
    FOR at IN 1..cardinality(outboxes) LOOP
        SELECT array_agg(m.first IS NOT NULL OR m.is_unmatched),
               array_agg(m.grp) FILTER (WHERE m.first IS NULL AND NOT m.is_unmatched)
        INTO skipped, reached
        FROM (SELECT unnest(firsts), unnest(unmatched[(at - 1) * total + 1 : at * total]), unnest(grps))
             m (first, is_unmatched, grp);
        CONTINUE WHEN reached IS NULL;
        q := enter(outboxes[at], outbox_epochs[at]);
        CONTINUE WHEN q.generation IS NULL;
        reached := ARRAY(SELECT name FROM unnest(names) name WHERE name = ANY (reached));
        done := lock_groups(q.generation, q.now, reached);
        done := insert_messages(q.generation, sent, ids, grps, sequences, visible, receive_counts,
                                first_receives, sources, envelopes, skipped);
        done := refresh_groups(q.generation, q.now, q.cutoff, reached, '{}');
    END LOOP;
END $$;

-- A FIFO claim. `wanted` and `hide_for` have an element for each receive. A row's `slot` orders the
-- messages, and `receive` says whose it is. A last row with slot 0 has, if a receive got nothing,
-- the time until more is due in `sent_at`. It gives no row at all if the queue is fenced, or if a
-- message is due for its dead-letter queue.
CREATE OR REPLACE FUNCTION claim_grouped(
    of_resource text, of_epoch bigint, wanted bigint[], hide_for bigint[],
    max_receives bigint, byte_budget bigint,
    ungrouped bigint, grouped bigint, lookahead bigint)
RETURNS TABLE (slot bigint, sent_at bigint, id uuid, claimed_at bigint, receives bigint,
               first_received_at bigint, dead_letter_source text, envelope bytea,
               grp text, sequence bytea, receive integer)
LANGUAGE plpgsql AS $$
DECLARE
    q record := enter(of_resource, of_epoch);
    start bigint := search_from(grouped, q.now);
    -- A cursor, so that no more groups are locked than the receives have room for.
    line CURSOR FOR SELECT g.name, g.head FROM groups g
                    WHERE g.generation = q.generation AND g.turn >= 0
                      AND g.ready_at BETWEEN start AND q.now
                    ORDER BY g.ready_at, g.turn FOR UPDATE SKIP LOCKED;
    next_group record;
    ready record;
    held text[] := '{}';
    served text[] := '{}';
    places tid[] := '{}';
    owners integer[] := '{}';
    room bigint;
    bytes bigint := 0;
    done boolean;
BEGIN
    IF q.generation IS NULL THEN RETURN; END IF;
    OPEN line;
    <<assigning>> FOR at IN 1..cardinality(wanted) LOOP
        EXIT WHEN bytes >= byte_budget;
        room := wanted[at];
        WHILE room > 0 LOOP
            FETCH line INTO next_group;
            IF NOT FOUND AND held = '{}' THEN
                -- Senders may hold a busy group nearly all the time, and must not starve its receivers.
                SELECT g.name, g.head INTO next_group FROM groups g
                WHERE g.generation = q.generation AND g.turn >= 0
                  AND g.ready_at BETWEEN start AND q.now
                ORDER BY g.ready_at, g.turn LIMIT 1 FOR UPDATE;
            END IF;
            EXIT assigning WHEN next_group.name IS NULL;
            held := held || next_group.name;
            SELECT array_agg(h.place) AS places, count(*)::integer AS messages,
                   max(h.receives) AS most_receives, sum(h.size) AS size
            INTO ready
            FROM (SELECT f.*, bool_and(f.visible_at <= q.now) OVER (ROWS UNBOUNDED PRECEDING) AS is_ready
                  FROM (SELECT m.ctid AS place, m.visible_at, m.receives, envelope_size(m) AS size
                        FROM messages m
                        WHERE m.generation = q.generation AND m.grp = next_group.name
                          AND m.sequence >= next_group.head AND m.sent_at + 0 > q.cutoff
                        ORDER BY m.sequence, m.visible_at LIMIT room) f) h
            WHERE h.is_ready;
            IF ready.most_receives >= max_receives THEN RETURN; END IF;
            -- Groups may have been marked as ready too early. Each claim corrects only so many.
            EXIT assigning WHEN ready.messages = 0 AND cardinality(held) - cardinality(served) >= 64;
            CONTINUE WHEN ready.messages = 0;
            served := served || next_group.name;
            places := places || ready.places;
            owners := owners || array_fill(at, ARRAY[ready.messages]);
            room := room - ready.messages;
            bytes := bytes + ready.size;
        END LOOP;
    END LOOP;
    CLOSE line;

    IF held <> '{}' THEN
        RETURN QUERY
        UPDATE messages m
        SET visible_at = q.now + hide_for[s.owner],
            claimed_at = greatest(q.now, m.claimed_at + 1),
            receives = m.receives + 1,
            first_received_at = coalesce(m.first_received_at, q.now)
        FROM unnest(places, owners) WITH ORDINALITY s (place, owner, position)
        WHERE m.ctid = s.place
        RETURNING s.position, m.sent_at, m.id, m.claimed_at, m.receives, m.first_received_at,
                  m.dead_letter_source,
                  (SELECT * FROM envelope_of(m.generation, m.sent_at, m.id, m.envelope)),
                  m.grp, m.sequence, s.owner;
        done := refresh_groups(q.generation, q.now, q.cutoff, held, served);
    END IF;
    slot := 0;
    IF cardinality(wanted) <> ALL (owners) THEN
        sent_at := next_due(q.generation, q.cutoff, q.now, ungrouped, grouped, lookahead) - q.now;
    END IF;
    RETURN NEXT;
END $$;

-- Returns the positions, from 1, of the receipts whose messages it deleted.
CREATE OR REPLACE FUNCTION delete_grouped(
    of_resource text, of_epoch bigint, names text[], fifo boolean,
    sent bigint[], ids uuid[], claims bigint[])
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    q record := enter(of_resource, of_epoch);
    deleted bigint[];
    done boolean;
BEGIN
    IF q.generation IS NULL THEN RETURN '{}'; END IF;
    done := lock_groups(q.generation, q.now, names);
    WITH gone AS (
        DELETE FROM messages m
        USING (SELECT k.*, (SELECT f.ctid FROM messages f WHERE f.generation = q.generation
                            AND f.sent_at = k.sent_at AND f.id = k.id) AS place
               FROM unnest(sent, ids, claims) WITH ORDINALITY k (sent_at, id, claimed_at, position)
               WHERE k.sent_at > q.cutoff OFFSET 0) s
        WHERE m.ctid = s.place AND m.claimed_at = s.claimed_at
          AND (m.visible_at > q.now OR NOT fifo)
        RETURNING s.position),
    counted AS (INSERT INTO tallies SELECT q.generation, -count(*) FROM gone)
    SELECT coalesce(array_agg(gone.position), '{}') INTO deleted FROM gone;
    done := refresh_groups(q.generation, q.now, q.cutoff, names, '{}');
    RETURN deleted;
END $$;

-- Lets the markers expire within `remember_for`. The keys are sorted. Returns false if it is fenced.
CREATE OR REPLACE FUNCTION shorten_markers(
    of_resource text, of_epoch bigint, keys text[], remember_for bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q record := enter(of_resource, of_epoch);
BEGIN
    UPDATE markers m SET expires_at = q.now + remember_for
    FROM (SELECT (SELECT f.ctid FROM markers f WHERE f.generation = q.generation AND f.key = k.key)
          FROM unnest(keys) k (key) OFFSET 0) s (place)
    WHERE m.ctid = s.place AND m.expires_at + 0 > q.now + remember_for;
    RETURN q.generation IS NOT NULL;
END $$;

-- These run outside the adapter's transactions, so each carries the settings that it needs.
DO $$
DECLARE
    function_name text;
BEGIN
    FOREACH function_name IN ARRAY ARRAY['advance_cursors', 'claim_from', 'send_all', 'ingest_all',
            'store_grouped', 'claim_grouped', 'delete_grouped', 'shorten_markers'] LOOP
        EXECUTE format('ALTER FUNCTION %I SET search_path FROM CURRENT
            SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
            SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
            SET enable_sort = off SET jit = off', function_name);
    END LOOP;
END $$;
