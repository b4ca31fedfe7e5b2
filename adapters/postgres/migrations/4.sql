-- As `claim_all`, which stays for replicas of an earlier release. It passes over what was due
-- before each queue's `starts`, and says when each message was due.
CREATE FUNCTION claim_from(resources text[], epochs bigint[], counts bigint[], skips bigint[],
                           max_receives bigint[], hide_for bigint[], byte_budget bigint,
                           starts bigint[])
RETURNS TABLE (slot bigint, sent_at bigint, id uuid, claimed_at bigint, receives bigint,
               first_received_at bigint, dead_letter_source text, envelope bytea, due_at bigint)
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
        SELECT due.place, due.visible_at, skips[n] + row_number() OVER () AS slot,
               max(due.receives) OVER () < max_receives[n] AND sum(due.bytes) OVER () <= byte_budget
                   AS plain
        FROM (SELECT d.ctid AS place, d.visible_at, d.receives, octet_length(d.envelope) AS bytes
              FROM messages d
              WHERE d.generation = q.generations[n] AND d.grp IS NULL
                AND d.visible_at BETWEEN starts[n] AND q.now AND d.sent_at + 0 > q.cutoffs[n]
                AND NOT EXISTS (SELECT FROM groups g WHERE g.generation = q.generations[n]
                                AND g.turn >= 0 AND g.ready_at <= q.now)
              ORDER BY d.visible_at LIMIT counts[n] FOR UPDATE SKIP LOCKED) due) s
    WHERE m.ctid = s.place AND s.plain
    RETURNING s.slot, m.sent_at, m.id, m.claimed_at, m.receives, m.first_received_at,
              m.dead_letter_source, m.envelope, s.visible_at;
    GET DIAGNOSTICS filled = ROW_COUNT;
    IF filled < cardinality(hide_for) THEN
        FOR at IN 1..cardinality(resources) LOOP
            slot := -at;
            claimed_at := q.generations[at];
            sent_at := next_due(q.generations[at], q.cutoffs[at]) - q.now;
            RETURN NEXT;
        END LOOP;
    END IF;
END $$;

ALTER FUNCTION claim_from SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
    SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_sort = off SET jit = off;
