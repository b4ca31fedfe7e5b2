//! The engine's statements. `$1` is the queue's generation.
//!
//! Keys come as arrays, and each is looked up in a subquery of its own, which leaves the planner
//! no join order to get wrong.

macro_rules! row_columns {
    () => {
        "m.sent_at, m.id, m.grp, m.sequence, m.visible_at, m.claimed_at, m.receives,
         m.first_received_at, m.dead_letter_source, envelope_size(m)"
    };
}

/// The rows of `unnest(...) k`, each with the `place` of the message that it names.
macro_rules! located {
    ($keys:literal) => {
        concat!(
            "(SELECT k.*, (SELECT f.ctid FROM messages f
                           WHERE f.generation = $1 AND f.sent_at = k.sent_at AND f.id = k.id) AS place
              FROM ",
            $keys,
            " OFFSET 0) s"
        )
    };
}

pub const ENTER: &str = "SELECT * FROM enter($1, $2) WHERE generation IS NOT NULL";

pub const LOCK_GROUPS: &str = "SELECT * FROM take_groups($1, $2, $3, $4)";

macro_rules! ready_groups {
    ($lock:literal) => {
        concat!(
            "SELECT name, ready_at, turn FROM groups
             WHERE generation = $1 AND turn >= 0 AND ready_at BETWEEN search_from($5, $2) AND $2
               AND name <> ALL ($3)
             ORDER BY ready_at, turn LIMIT $4 ",
            $lock
        )
    };
}
pub const LOCK_FREE_GROUPS: &str = ready_groups!("FOR UPDATE SKIP LOCKED");
pub const WAIT_FOR_GROUPS: &str = ready_groups!("FOR UPDATE");

pub const SAVE_GROUPS: &str = "
    UPDATE groups g
    SET version = greatest(g.version + 1, $2), head = s.head, ready_at = s.ready_at, turn = s.turn
    FROM (SELECT k.*, r.place,
                 coalesce((SELECT sequence FROM first_message($1, k.name, r.head, NULL)), r.head) AS head
          FROM unnest($3::text[], $4::bigint[], $5::integer[]) k (name, ready_at, turn),
               group_row($1, k.name) r OFFSET 0) s
    WHERE g.ctid = s.place";

pub const HEADS: &str = concat!(
    "SELECT first.*, k.position FROM unnest($2::text[]) WITH ORDINALITY k (name, position),
     group_row($1, k.name) r, LATERAL (SELECT ",
    row_columns!(),
    " FROM messages m
      WHERE m.generation = $1 AND m.grp = k.name AND m.sequence >= r.head AND m.sent_at + 0 > $3
      ORDER BY m.sequence, m.visible_at LIMIT $4) first"
);

pub const LOCK_UNGROUPED: &str = concat!(
    "SELECT ",
    row_columns!(),
    " FROM messages m
      WHERE m.generation = $1 AND m.grp IS NULL AND m.sent_at + 0 > $3
        AND m.visible_at BETWEEN greatest(search_from($5, $2), $3 + 1) AND $2
      ORDER BY m.visible_at LIMIT $4 FOR UPDATE SKIP LOCKED"
);

pub const LOCK_MESSAGES: &str = concat!(
    "SELECT found.* FROM unnest($2::bigint[], $3::uuid[]) k (sent_at, id), LATERAL (SELECT ",
    row_columns!(),
    " FROM messages m WHERE m.generation = $1 AND m.sent_at = k.sent_at AND m.id = k.id
      FOR UPDATE) found"
);

pub const EXPIRED_GROUPS: &str = "
    SELECT grp FROM (SELECT grp FROM messages WHERE generation = $1 AND sent_at <= $2
                     ORDER BY sent_at, id LIMIT $3) oldest
    WHERE grp IS NOT NULL";

pub const LOCK_EXPIRED: &str = concat!(
    "SELECT ",
    row_columns!(),
    " FROM messages m
      WHERE m.generation = $1 AND m.sent_at <= $2 AND (m.grp IS NULL OR m.grp = ANY ($3))
      ORDER BY m.sent_at, m.id LIMIT $4 FOR UPDATE SKIP LOCKED"
);

pub const NEXT_DUE: &str = "SELECT next_due($1, $2, $3, $4, $5, $6)";

pub const NEXT_COUNTERS: &str = "SELECT next_numbers('counters', $1)";

pub const INSERT: &str = "SELECT insert_messages($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, '{}')";

pub const SAVE_LEASES: &str = concat!(
    "UPDATE messages m SET visible_at = s.visible_at, claimed_at = s.claimed_at,
                           receives = s.receives, first_received_at = s.first_received_at FROM ",
    located!(
        "unnest($2::bigint[], $3::uuid[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[])
         k (sent_at, id, visible_at, claimed_at, receives, first_received_at)"
    ),
    " WHERE m.ctid = s.place"
);

pub const ENVELOPES: &str = "
    SELECT (SELECT e.whole FROM messages m, envelope_of($1, m.sent_at, m.id, m.envelope) e
            WHERE m.generation = $1 AND m.sent_at = k.sent_at AND m.id = k.id)
    FROM unnest($2::bigint[], $3::uuid[]) k (sent_at, id)";

pub const COPY_ASIDE: &str = concat!(
    "INSERT INTO set_aside SELECT $4, m.id, m.grp, m.sent_at, e.whole
     FROM messages m, envelope_of($1, m.sent_at, m.id, m.envelope) e, ",
    located!("unnest($2::bigint[], $3::uuid[]) k (sent_at, id)"),
    " WHERE m.ctid = s.place"
);

pub const DELETE: &str = concat!(
    "WITH gone AS (DELETE FROM messages m USING ",
    located!("unnest($2::bigint[], $3::uuid[]) k (sent_at, id)"),
    " WHERE m.ctid = s.place RETURNING 1) INSERT INTO tallies SELECT $1, -count(*) FROM gone"
);

pub const MARKERS: &str = "
    SELECT found.* FROM unnest($2::text[]) k (key), LATERAL (
        SELECT m.key, m.value, m.expires_at FROM markers m
        WHERE m.generation = $1 AND m.key = k.key AND m.expires_at + 0 > $3 OFFSET 0) found";

/// Replaces only a marker that expires by `$5`.
pub const PUT_MARKERS: &str = "
    INSERT INTO markers (generation, key, value, expires_at)
    SELECT $1, unnest($2::text[]), unnest($3::bytea[]), unnest($4::bigint[])
    ON CONFLICT (generation, key) DO UPDATE
    SET value = excluded.value, expires_at = excluded.expires_at WHERE markers.expires_at <= $5";

pub const FOLLOWING: &str = concat!(
    "SELECT ",
    row_columns!(),
    " FROM messages m WHERE generation = $1 AND (sent_at, id) > ($2, $3)
      ORDER BY sent_at, id LIMIT $4"
);

pub const GROUPS_READY_AFTER: &str = "
    SELECT name, ready_at, turn FROM groups WHERE generation = $1 AND turn >= 0 AND ready_at > $2
    ORDER BY ready_at DESC LIMIT $3";

pub const LAST_BEFORE: &str = "
    SELECT coalesce((SELECT m.sequence FROM messages m
                     WHERE m.generation = $1 AND m.grp = k.name AND m.sequence < $3
                     ORDER BY m.sequence DESC LIMIT 1), '')
    FROM unnest($2::text[]) k (name)";

pub const MARKERS_AFTER: &str = "
    SELECT key, value, expires_at FROM markers WHERE generation = $1 AND key > $2
    ORDER BY key LIMIT $3";
