//! The engine's statements. With one writer there is nothing to lock, and no call ever waits.

use crate::envelopes;
use crate::error::Classify;
use crate::known_queues::QueueRow;
use crate::transaction::Transaction;
use bytes::Bytes;
use qferry_contract::lease::Lease;
use qferry_contract::{Micros, Queue, Result, Sequence, seconds};
use qferry_sql::{Group, Marker, MessageKey, Row, Scope, Tables};
use rusqlite::{OptionalExtension, Params, params};
use uuid::Uuid;

/// A search steps over this many expired messages at most, in all its groups together, since every
/// queue waits for the writer. What lies behind more of them is looked for again after a pause.
const MOST_EXPIRED_PASSED: usize = 500;
const LOOK_AGAIN_AFTER: Micros = seconds(1) / 4;

impl Transaction<'_> {
    /// As `select`, for a statement whose first column is `sent_at`. It adds the expired messages
    /// that it steps over to `passed`. If it gives up among those, it also returns the last one.
    fn select_unexpired<T>(
        &self,
        scope: Scope,
        (sql, params): (&str, impl Params),
        limit: usize,
        passed: &mut usize,
        read: impl Fn(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<(Vec<T>, Option<T>)> {
        let search = move || {
            let mut query = self.connection.prepare_cached(sql)?;
            let (mut rows, mut found) = (query.query(params)?, Vec::new());
            while found.len() < limit
                && let Some(row) = rows.next()?
            {
                if row.get::<_, Micros>(0)? > scope.cutoff {
                    found.push(read(row)?);
                } else if *passed == MOST_EXPIRED_PASSED {
                    return Ok((found, Some(read(row)?)));
                } else {
                    *passed += 1;
                }
            }
            Ok((found, None))
        };
        search().classify()
    }

    fn row_of(&mut self, queue: &Queue) -> Result<Option<QueueRow>> {
        if let Some(row) = self.known_queues.get(queue) {
            return Ok(Some(row));
        }
        let sql = "SELECT epoch, generation, retention_seconds FROM queues WHERE resource = ?";
        let found = self.select_one(sql, [&queue.resource])?.map(
            |(epoch, generation, retention_seconds)| QueueRow {
                epoch,
                generation,
                retention_seconds,
            },
        );
        Ok(found.inspect(|row| self.known_queues.remember(queue, *row)))
    }

    fn add_to_counter(&self, scope: Scope, rows: i64) -> Result<()> {
        let if_emptied = "DELETE FROM tallies WHERE generation = ? AND stored = ?";
        if rows == 0 || (rows < 0 && self.execute(if_emptied, (scope.generation, -rows))? == 1) {
            return Ok(());
        }
        let sql =
            "INSERT INTO tallies VALUES (?1, ?2) ON CONFLICT DO UPDATE SET stored = stored + ?2";
        self.execute(sql, (scope.generation, rows)).map(drop)
    }
}

macro_rules! select_rows {
    ($rest:literal) => {
        concat!(
            "SELECT sent_at, id, grp, sequence, visible_at, claimed_at, receives, first_received_at,
                    dead_letter_source, envelope_bytes, envelope_row FROM messages ",
            $rest
        )
    };
}

fn read_row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    Ok(Row {
        key: MessageKey { sent_at: row.get(0)?, id: Uuid::from_bytes(row.get(1)?) },
        group: row.get(2)?,
        sequence: Row::sequence_from(row.get_ref(3)?.as_blob()?),
        lease: Lease {
            visible_at: row.get(4)?,
            claimed_at: row.get(5)?,
            receives: row.get(6)?,
            first_received_at: row.get(7)?,
        },
        dead_letter_source: row.get(8)?,
        envelope_bytes: row.get(9)?,
        envelope_row: row.get(10)?,
    })
}

fn read_group(row: &rusqlite::Row) -> rusqlite::Result<Group> {
    Ok(Group { name: row.get(0)?, ready_at: row.get(1)?, turn: row.get(2)? })
}

impl Tables for Transaction<'_> {
    async fn enter(&mut self, queue: &Queue) -> Result<Option<Scope>> {
        let found = self.row_of(queue)?.filter(|row| row.epoch == queue.epoch);
        Ok(found.map(|row| Scope {
            generation: row.generation,
            now: self.clock.now,
            cutoff: self.clock.now - seconds(row.retention_seconds),
        }))
    }

    async fn lock_groups(&mut self, scope: Scope, names: &[&str]) -> Result<Vec<Group>> {
        let sql = "SELECT ready_at, turn FROM groups WHERE generation = ? AND name = ?";
        let find = |name: &&str| {
            let found = self.select_one(sql, (scope.generation, name))?;
            let (ready_at, turn) = found.unwrap_or((Group::NEVER, 0));
            Ok(Group { name: name.to_string(), ready_at, turn })
        };
        names.iter().map(find).collect()
    }

    async fn lock_ready_groups(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Group>> {
        let sql = "SELECT name, ready_at, turn FROM groups INDEXED BY groups_in_line
                   WHERE generation = ? AND ready_at <= ? ORDER BY ready_at, turn";
        let line =
            self.select(sql, (scope.generation, scope.now), held.len() + limit, read_group)?;
        Ok(line.into_iter().filter(|group| !held.contains(group)).take(limit).collect())
    }

    async fn save_groups(&mut self, scope: Scope, kept: &[Group], emptied: &[&str]) -> Result<()> {
        for Group { name, ready_at, turn } in kept {
            let sql =
                "INSERT INTO groups (generation, name, ready_at, turn) VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT DO UPDATE SET ready_at = ?3, turn = ?4";
            self.execute(sql, (scope.generation, name, ready_at, turn))?;
        }
        for name in emptied {
            let sql = "DELETE FROM groups WHERE generation = ? AND name = ?";
            self.execute(sql, (scope.generation, name))?;
        }
        Ok(())
    }

    async fn heads(
        &mut self,
        scope: Scope,
        groups: &[Group],
        each: usize,
    ) -> Result<Vec<Vec<Row>>> {
        let sql = select_rows!(
            "INDEXED BY by_group WHERE generation = ? AND grp = ? ORDER BY sequence, visible_at"
        );
        let mut passed = 0;
        let mut of = |name| {
            let search = (sql, (scope.generation, name));
            let (mut heads, gave_up_at) =
                self.select_unexpired(scope, search, each, &mut passed, read_row)?;
            // Reporting the first message as hidden keeps the group scheduled, and out of every
            // receive.
            let lease = Lease {
                visible_at: scope.now + LOOK_AGAIN_AFTER,
                claimed_at: 0,
                receives: 0,
                first_received_at: None,
            };
            heads.extend(gave_up_at.map(|expired| Row { lease, ..expired }));
            Ok(heads)
        };
        groups.iter().map(|group| of(&group.name)).collect()
    }

    async fn groups_ready_after(
        &mut self,
        scope: Scope,
        time: Micros,
        limit: usize,
    ) -> Result<Vec<Group>> {
        let sql = "SELECT name, ready_at, turn FROM groups INDEXED BY groups_in_line
                   WHERE generation = ? AND ready_at > ? ORDER BY ready_at DESC";
        self.select(sql, (scope.generation, time), limit, read_group)
    }

    async fn last_before(
        &mut self,
        scope: Scope,
        groups: &[Group],
        bound: Sequence,
    ) -> Result<Vec<Sequence>> {
        let sql = "SELECT sequence FROM messages INDEXED BY by_group
                   WHERE generation = ? AND grp = ? AND sequence < ? ORDER BY sequence DESC";
        let last = |group: &Group| {
            let found: Option<(Vec<u8>,)> =
                self.select_one(sql, (scope.generation, &group.name, bound.to_be_bytes()))?;
            Ok(found.and_then(|(stored,)| Row::sequence_from(&stored)).unwrap_or(0))
        };
        groups.iter().map(last).collect()
    }

    async fn lock_ungrouped(&mut self, scope: Scope, limit: usize) -> Result<Vec<Row>> {
        // A message that has been visible since the cutoff has expired.
        let sql = select_rows!(
            "INDEXED BY ungrouped_by_time
             WHERE generation = ? AND grp IS NULL AND visible_at <= ? AND visible_at > ?
             ORDER BY visible_at"
        );
        let search = (sql, (scope.generation, scope.now, scope.cutoff));
        Ok(self.select_unexpired(scope, search, limit, &mut 0, read_row)?.0)
    }

    async fn following(
        &mut self,
        scope: Scope,
        after: MessageKey,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let sql =
            select_rows!("WHERE generation = ? AND (sent_at, id) > (?, ?) ORDER BY sent_at, id");
        self.select(sql, (scope.generation, after.sent_at, after.id.as_bytes()), limit, read_row)
    }

    async fn lock_messages(&mut self, scope: Scope, keys: &[MessageKey]) -> Result<Vec<Row>> {
        let sql = select_rows!("WHERE generation = ? AND sent_at = ? AND id = ?");
        let (mut select, mut rows) = (self.prepare(sql)?, Vec::with_capacity(keys.len()));
        for key in keys.iter().filter(|key| key.sent_at > scope.cutoff) {
            let params = (scope.generation, key.sent_at, key.id.as_bytes());
            rows.extend(select.query_row(params, read_row).optional().classify()?);
        }
        Ok(rows)
    }

    async fn expired_groups(&mut self, scope: Scope, limit: usize) -> Result<Vec<String>> {
        let rows = self.lock_expired(scope, &[], limit).await?;
        Ok(rows.into_iter().filter_map(|row| row.group).collect())
    }

    /// Nothing has changed since `expired_groups`, so these rows' groups are the held ones.
    async fn lock_expired(&mut self, scope: Scope, _: &[Group], limit: usize) -> Result<Vec<Row>> {
        let sql = select_rows!("WHERE generation = ? AND sent_at <= ? ORDER BY sent_at, id");
        self.select(sql, (scope.generation, scope.cutoff), limit, read_row)
    }

    async fn next_due(&mut self, scope: Scope) -> Result<Option<Micros>> {
        let sql = "SELECT min(ready_at) FROM groups WHERE generation = ?";
        let group = self.select_one(sql, [scope.generation])?.and_then(|(due,)| due);
        let sql = "SELECT sent_at, visible_at FROM messages INDEXED BY ungrouped_by_time
                   WHERE generation = ? AND grp IS NULL AND visible_at > ? ORDER BY visible_at";
        let search = (sql, (scope.generation, scope.cutoff));
        let (first, gave_up_at) =
            self.select_unexpired(scope, search, 1, &mut 0, |row| row.get(1))?;
        let later = gave_up_at.map(|_: Micros| scope.now + LOOK_AGAIN_AFTER);
        Ok(first.into_iter().chain(later).chain(group).min())
    }

    async fn next_counters(&mut self, count: usize) -> Result<Vec<u64>> {
        let (last,): (i64,) =
            self.select_one("SELECT last_counter FROM store", [])?.unwrap_or_default();
        self.execute("UPDATE store SET last_counter = ?", [last + count as i64])?;
        Ok((last.unsigned_abs() + 1..).take(count).collect())
    }

    async fn insert(&mut self, scope: Scope, messages: &[(Row, Bytes)]) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (mut insert, mut added) = (self.prepare(sql)?, 0);
        let places = envelopes::store(self, messages.iter().map(|(_, envelope)| &envelope[..]))?;
        for ((row, _), envelope_row) in messages.iter().zip(places) {
            let Lease { visible_at, claimed_at, receives, first_received_at } = row.lease;
            let values = params![
                scope.generation,
                row.key.sent_at,
                row.key.id.as_bytes(),
                row.group,
                row.sequence_bytes(),
                visible_at,
                claimed_at,
                receives,
                first_received_at,
                row.dead_letter_source,
                row.envelope_bytes,
                envelope_row
            ];
            if insert.execute(values).classify()? == 1 {
                added += 1;
            } else {
                self.execute("DELETE FROM envelopes WHERE id = ?", [envelope_row])?;
            }
        }
        self.add_to_counter(scope, added)
    }

    async fn save_leases(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        // OR FAIL spares SQLite a statement journal: any error rolls the transaction back anyway.
        let sql = "UPDATE OR FAIL messages
                   SET visible_at = ?, claimed_at = ?, receives = ?, first_received_at = ?
                   WHERE generation = ? AND sent_at = ? AND id = ?";
        let mut update = self.prepare(sql)?;
        for Row { key, lease, .. } in rows {
            let Lease { visible_at, claimed_at, receives, first_received_at } = lease;
            let (generation, id) = (scope.generation, key.id.as_bytes());
            let values =
                (visible_at, claimed_at, receives, first_received_at, generation, key.sent_at, id);
            update.execute(values).classify()?;
        }
        Ok(())
    }

    /// A missing envelope reads as an empty one, which the gateway sets aside.
    async fn envelopes(&mut self, _: Scope, rows: &[&Row]) -> Result<Vec<Bytes>> {
        let mut select = self.prepare("SELECT envelope FROM envelopes WHERE id = ?")?;
        let read = |row: &&Row| {
            let found = select.query_row([row.envelope_row], |row| row.get::<_, Vec<u8>>(0));
            Ok(found.optional().classify()?.unwrap_or_default().into())
        };
        let envelopes = rows.iter().map(read).collect();
        self.bytes_read += rows.iter().map(|row| u64::from(row.envelope_bytes)).sum::<u64>();
        envelopes
    }

    async fn copy_aside(&mut self, _: Scope, queue: &Queue, rows: &[&Row]) -> Result<()> {
        let sql = "INSERT INTO set_aside (resource, id, grp, sent_at, envelope)
                   VALUES (?, ?, ?, ?, (SELECT envelope FROM envelopes WHERE id = ?))";
        for Row { key, group, envelope_row, .. } in rows {
            let values = (&queue.resource, key.id.as_bytes(), group, key.sent_at, envelope_row);
            self.execute(sql, values)?;
        }
        Ok(())
    }

    async fn delete(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        let sql = "DELETE FROM messages WHERE generation = ? AND sent_at = ? AND id = ?";
        let (mut delete, mut removed) = (self.prepare(sql)?, Vec::with_capacity(rows.len()));
        for row in rows {
            let key = (scope.generation, row.key.sent_at, row.key.id.as_bytes());
            if delete.execute(key).classify()? == 1 {
                removed.push(*row);
            }
        }
        envelopes::release(self, &removed)?;
        self.add_to_counter(scope, -(removed.len() as i64))
    }

    async fn markers(&mut self, scope: Scope, keys: &[&str]) -> Result<Vec<Marker>> {
        let sql = "SELECT value, expires_at FROM markers
                   WHERE generation = ? AND key = ? AND expires_at > ?";
        let mut markers = Vec::new();
        for key in keys {
            let found = self.select_one(sql, (scope.generation, key, scope.now))?;
            let marker = |(value, expires_at)| Marker { key: key.to_string(), value, expires_at };
            markers.extend(found.map(marker));
        }
        Ok(markers)
    }

    async fn markers_after(
        &mut self,
        scope: Scope,
        key: &str,
        limit: usize,
    ) -> Result<Vec<Marker>> {
        let sql = "SELECT key, value, expires_at FROM markers WHERE generation = ? AND key > ?
                   ORDER BY key";
        self.select(sql, (scope.generation, key), limit, |row| {
            Ok(Marker { key: row.get(0)?, value: row.get(1)?, expires_at: row.get(2)? })
        })
    }

    async fn add_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        self.replace_markers(scope, markers).await
    }

    async fn replace_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        for Marker { key, value, expires_at } in markers {
            let sql = "INSERT OR REPLACE INTO markers VALUES (?, ?, ?, ?)";
            self.execute(sql, (scope.generation, key, value, expires_at))?;
        }
        Ok(())
    }
}
