-- While any session keeps an old snapshot, no vacuum can remove the rows that claims and deletes
-- leave behind. So a claim starts at a cursor: a time before which its queue has nothing due.

-- Shows other sessions, in `pg_locks`, when this transaction began. All that it writes is due after
-- that, so no cursor passes a message that is yet to be committed. The keys are "qf" and the time.
CREATE OR REPLACE FUNCTION show_start(at bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN current_setting('transaction_read_only') = 'off'
                THEN pg_advisory_xact_lock_shared(x'71660000'::integer + (at >> 41)::integer,
                                                  ((at >> 10) & 2147483647)::integer) IS NULL END
$$;

CREATE OR REPLACE FUNCTION earliest_start() RETURNS bigint LANGUAGE sql AS $$
    SELECT min(((classid::bigint & 65535) << 41) + (objid::bigint << 10)) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 2 AND classid::bigint >> 16 = x'7166'::integer
$$;

CREATE OR REPLACE FUNCTION enter(of_resource text, of_epoch bigint,
                                 OUT generation bigint, OUT now bigint, OUT cutoff bigint)
LANGUAGE plpgsql AS $$
DECLARE
    -- Expressions, where PERFORM would start the executor.
    locked boolean := pg_advisory_xact_lock_shared(hashtextextended(of_resource, 0)) IS NULL;
    durable boolean := commit_durably();
    began bigint := now_micros();
    shown boolean := show_start(began);
BEGIN
    -- Read again, since a cursor may have passed `began` before the lock could be seen.
    now := now_micros();
    SELECT q.generation, now - q.retention_seconds * 1000000 INTO generation, cutoff
    FROM queues q WHERE q.resource = of_resource AND q.epoch = of_epoch;
END $$;

CREATE OR REPLACE FUNCTION enter_all(resources text[], epochs bigint[],
                                     OUT generations bigint[], OUT cutoffs bigint[], OUT now bigint)
LANGUAGE plpgsql AS $$
DECLARE
    resource_name text;
    locked boolean;
    durable boolean := commit_durably();
BEGIN
    FOREACH resource_name IN ARRAY resources LOOP
        locked := pg_advisory_xact_lock_shared(hashtextextended(resource_name, 0)) IS NULL;
    END LOOP;
    now := now_micros();
    locked := show_start(now);
    now := now_micros();
    SELECT array_agg(q.generation ORDER BY r.n),
           array_agg(now - q.retention_seconds * 1000000 ORDER BY r.n)
    INTO generations, cutoffs
    FROM generate_subscripts(resources, 1) r (n)
    -- The limit has each queue looked up by its key, however few there are when this is planned.
    LEFT JOIN LATERAL (SELECT * FROM queues
                       WHERE resource = resources[r.n] AND epoch = epochs[r.n] LIMIT 1) q ON true;
END $$;

-- Where a search begins. A cursor that lies ahead was made before the clock was set back.
CREATE OR REPLACE FUNCTION search_from(
    cursor_at bigint, now bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN cursor_at <= now THEN cursor_at ELSE -9223372036854775807 END $$;

-- Moves each queue's two cursors up to its first message and its first group, and no further than
-- the earliest time at which an open transaction could make something due.
CREATE OR REPLACE FUNCTION advance_cursors(
    resources text[], ungrouped bigint[], grouped bigint[],
    leeway bigint)
RETURNS TABLE (resource text, to_ungrouped bigint, to_grouped bigint) LANGUAGE plpgsql AS $$
DECLARE
    now bigint := now_micros();
    horizon bigint := least(now, earliest_start()) - leeway;
BEGIN
    -- This takes its snapshot after the locks were read, and so sees all who had let theirs go.
    RETURN QUERY
    SELECT k.name,
           greatest(k.messages_at, least(horizon, (
               SELECT m.visible_at FROM messages m
               WHERE m.generation = q.generation AND m.grp IS NULL
                 AND m.visible_at BETWEEN k.messages_at AND horizon
               ORDER BY m.visible_at LIMIT 1))),
           greatest(k.groups_at, least(horizon, (
               SELECT g.ready_at FROM groups g
               WHERE g.generation = q.generation AND g.turn >= 0
                 AND g.ready_at BETWEEN k.groups_at AND horizon
               ORDER BY g.ready_at LIMIT 1)))
    FROM (SELECT name, search_from(a, now) AS messages_at, search_from(b, now) AS groups_at
          FROM unnest(resources, ungrouped, grouped) given (name, a, b)) k,
         LATERAL (SELECT generation FROM queues WHERE queues.resource = k.name LIMIT 1) q;
END $$;

-- With a `lookahead`, it searches only that far beyond now, and answers with the end of its search
-- if nothing is due by then. A message that has been visible since the cutoff has expired.
CREATE OR REPLACE FUNCTION next_due(
    of_generation bigint, cutoff bigint, now bigint,
    ungrouped bigint, grouped bigint, lookahead bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    until bigint := coalesce(now + lookahead, 9223372036854775807);
BEGIN
    RETURN least(
        now + lookahead,
        (SELECT ready_at FROM groups
         WHERE generation = of_generation AND turn >= 0
           AND ready_at BETWEEN search_from(grouped, now) AND until
         ORDER BY ready_at LIMIT 1),
        (SELECT visible_at FROM messages
         WHERE generation = of_generation AND grp IS NULL AND sent_at + 0 > cutoff
           AND visible_at BETWEEN greatest(search_from(ungrouped, now), cutoff + 1) AND until
         ORDER BY visible_at LIMIT 1));
END $$;

-- `hide_for` has an element for each message wanted, and a row's `slot` says which it fills. Each
-- queue has `counts` of them, after the first `skips`. If any went unfilled, a row follows for each
-- queue: minus its position, in `sent_at` the time until more is due, in `claimed_at` its generation.
CREATE OR REPLACE FUNCTION claim_from(
    resources text[], epochs bigint[], counts bigint[], skips bigint[],
    max_receives bigint[], hide_for bigint[], byte_budget bigint,
    ungrouped bigint[], grouped bigint[], lookaheads bigint[])
RETURNS TABLE (slot bigint, sent_at bigint, id uuid, claimed_at bigint, receives bigint,
               first_received_at bigint, dead_letter_source text, envelope bytea)
LANGUAGE plpgsql AS $$
DECLARE
    q record := enter_all(resources, epochs);
    filled bigint;
BEGIN
    RETURN QUERY
    UPDATE messages m
    SET visible_at = q.now + hide_for[s.slot],
        claimed_at = greatest(q.now, m.claimed_at + 1),
        receives = m.receives + 1,
        first_received_at = coalesce(m.first_received_at, q.now)
    FROM generate_subscripts(resources, 1) n, LATERAL (
        SELECT due.place, skips[n] + row_number() OVER () AS slot,
               max(due.receives) OVER () < max_receives[n] AND sum(due.bytes) OVER () <= byte_budget
                   AS plain
        FROM (SELECT d.ctid AS place, d.receives, envelope_size(d) AS bytes
              FROM messages d
              WHERE d.generation = q.generations[n] AND d.grp IS NULL
                AND d.visible_at >= greatest(search_from(ungrouped[n], q.now), q.cutoffs[n] + 1)
                AND d.visible_at <= q.now AND d.sent_at + 0 > q.cutoffs[n]
                AND NOT EXISTS (SELECT FROM groups g
                                WHERE g.generation = q.generations[n] AND g.turn >= 0
                                  AND g.ready_at BETWEEN search_from(grouped[n], q.now) AND q.now)
              ORDER BY d.visible_at LIMIT counts[n] FOR UPDATE SKIP LOCKED) due) s
    WHERE m.ctid = s.place AND s.plain
    RETURNING s.slot, m.sent_at, m.id, m.claimed_at, m.receives, m.first_received_at,
              m.dead_letter_source,
              (SELECT * FROM envelope_of(m.generation, m.sent_at, m.id, m.envelope));
    GET DIAGNOSTICS filled = ROW_COUNT;
    IF filled < cardinality(hide_for) THEN
        FOR at IN 1..cardinality(resources) LOOP
            slot := -at;
            claimed_at := q.generations[at];
            sent_at := next_due(q.generations[at], q.cutoffs[at], q.now,
                                ungrouped[at], grouped[at], lookaheads[at]) - q.now;
            RETURN NEXT;
        END LOOP;
    END IF;
END $$;
