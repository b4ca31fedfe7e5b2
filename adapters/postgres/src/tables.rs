//! Binding the engine's calls to their statements.

use crate::cursor::{LEEWAY, Search};
use crate::database::FROZEN_AFTER_MS;
use crate::pool::{Loan, Query};
use crate::statements as sql;
use bytes::Bytes;
use qferry_contract::lease::Lease;
use qferry_contract::{Error, ErrorKind, Micros, Queue, Result, Sequence};
use qferry_sql::{Group, Marker, MessageKey, Row, Scope, Tables};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Row as _};
use uuid::Uuid;

/// An insert of more than this takes so long to arrive that the replica could be mistaken for a
/// frozen one.
const LARGE_INSERT_BYTES: usize = 1 << 20;

/// The slowest link that is allowed for, 16 Mbit/s.
const BYTES_PER_MILLISECOND: usize = 2000;

impl Loan<'_> {
    async fn allow_time_to_send(&mut self, bytes: usize) -> Result<()> {
        let allowance = FROZEN_AFTER_MS + bytes / BYTES_PER_MILLISECOND;
        let set = format!("SET LOCAL idle_in_transaction_session_timeout = {allowance}");
        self.execute_script(AssertSqlSafe(set)).await
    }

    async fn put_markers(&mut self, scope: Scope, markers: &[Marker], over: Micros) -> Result<u64> {
        let query = on(scope, sql::PUT_MARKERS)
            .bind(column(markers, |marker| marker.key.as_str()))
            .bind(column(markers, |marker| &marker.value[..]))
            .bind(column(markers, |marker| marker.expires_at));
        self.execute(query.bind(over)).await
    }
}

pub fn column<'a, T, V>(items: &'a [T], value: impl Fn(&'a T) -> V) -> Vec<V> {
    items.iter().map(value).collect()
}

pub fn on_queue(queue: &Queue, sql: impl sqlx::SqlSafeStr) -> Query {
    sqlx::query(sql).bind(&queue.resource).bind(i64::from(queue.epoch))
}

fn on(scope: Scope, sql: &'static str) -> Query {
    sqlx::query(sql).bind(scope.generation)
}

fn on_rows(scope: Scope, sql: &'static str, rows: &[&Row]) -> Query {
    on(scope, sql).bind(column(rows, |row| row.key.sent_at)).bind(column(rows, |row| row.key.id))
}

fn names(groups: &[Group]) -> Vec<&str> {
    column(groups, |group| group.name.as_str())
}

fn read_group(row: &PgRow) -> sqlx::Result<Group> {
    Ok(Group { name: row.try_get(0)?, ready_at: row.try_get(1)?, turn: row.try_get(2)? })
}

fn read_marker(row: &PgRow) -> sqlx::Result<Marker> {
    Ok(Marker { key: row.try_get(0)?, value: row.try_get(1)?, expires_at: row.try_get(2)? })
}

fn read_row(row: &PgRow) -> sqlx::Result<Row> {
    Ok(Row {
        key: MessageKey { sent_at: row.try_get(0)?, id: row.try_get::<Uuid, _>(1)? },
        group: row.try_get(2)?,
        sequence: Row::sequence_from(row.try_get(3)?),
        lease: Lease {
            visible_at: row.try_get(4)?,
            claimed_at: row.try_get(5)?,
            receives: row.try_get::<i64, _>(6)? as u32,
            first_received_at: row.try_get(7)?,
        },
        dead_letter_source: row.try_get(8)?,
        envelope_bytes: row.try_get::<i32, _>(9)? as u32,
        envelope_row: 0,
    })
}

impl Tables for Loan<'_> {
    async fn enter(&mut self, queue: &Queue) -> Result<Option<Scope>> {
        let found = self.fetch_one(on_queue(queue, sql::ENTER)).await?;
        Ok(found.map(|(generation, now, cutoff)| Scope { generation, now, cutoff }))
    }

    async fn lock_groups(&mut self, scope: Scope, names: &[&str]) -> Result<Vec<Group>> {
        let query = on(scope, sql::LOCK_GROUPS).bind(scope.now).bind(names).bind(Group::NEVER);
        self.fetch(query, read_group).await
    }

    async fn lock_ready_groups(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Group>> {
        let start = self.search.from.grouped;
        let ready = |sql, limit| {
            on(scope, sql).bind(scope.now).bind(names(held)).bind(limit as i64).bind(start)
        };
        let free = self.fetch(ready(sql::LOCK_FREE_GROUPS, limit), read_group).await?;
        if !free.is_empty() || !held.is_empty() {
            return Ok(free);
        }
        // Senders may hold a busy group nearly all the time, and must not starve its receivers.
        self.fetch(ready(sql::WAIT_FOR_GROUPS, 1), read_group).await
    }

    async fn save_groups(&mut self, scope: Scope, kept: &[Group], emptied: &[&str]) -> Result<()> {
        let empty = |name: &&str| Group { name: (*name).into(), ready_at: scope.now, turn: -1 };
        let groups = [kept, &column(emptied, empty)].concat();
        let query = on(scope, sql::SAVE_GROUPS)
            .bind(scope.now)
            .bind(names(&groups))
            .bind(column(&groups, |group| group.ready_at))
            .bind(column(&groups, |group| group.turn));
        self.execute(query).await.map(drop)
    }

    async fn heads(
        &mut self,
        scope: Scope,
        groups: &[Group],
        each: usize,
    ) -> Result<Vec<Vec<Row>>> {
        let query = on(scope, sql::HEADS).bind(names(groups)).bind(scope.cutoff).bind(each as i64);
        let read = |row: &PgRow| Ok((row.try_get::<i64, _>("position")?, read_row(row)?));
        let mut by_group = vec![Vec::new(); groups.len()];
        for (position, row) in self.fetch(query, read).await? {
            if let Some(of_group) = by_group.get_mut(position as usize - 1) {
                of_group.push(row);
            }
        }
        Ok(by_group)
    }

    async fn groups_ready_after(
        &mut self,
        scope: Scope,
        time: Micros,
        limit: usize,
    ) -> Result<Vec<Group>> {
        let query = on(scope, sql::GROUPS_READY_AFTER).bind(time).bind(limit as i64);
        self.fetch(query, read_group).await
    }

    async fn last_before(
        &mut self,
        scope: Scope,
        groups: &[Group],
        bound: Sequence,
    ) -> Result<Vec<Sequence>> {
        let query = on(scope, sql::LAST_BEFORE).bind(names(groups)).bind(bound.to_be_bytes());
        self.fetch(query, |row| Ok(Row::sequence_from(row.try_get(0)?).unwrap_or(0))).await
    }

    async fn lock_ungrouped(&mut self, scope: Scope, limit: usize) -> Result<Vec<Row>> {
        let query = on(scope, sql::LOCK_UNGROUPED).bind(scope.now).bind(scope.cutoff);
        self.fetch(query.bind(limit as i64).bind(self.search.from.ungrouped), read_row).await
    }

    async fn following(
        &mut self,
        scope: Scope,
        after: MessageKey,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let query = on(scope, sql::FOLLOWING).bind(after.sent_at).bind(after.id);
        self.fetch(query.bind(limit as i64), read_row).await
    }

    async fn lock_messages(&mut self, scope: Scope, keys: &[MessageKey]) -> Result<Vec<Row>> {
        let live: Vec<_> = keys.iter().filter(|key| key.sent_at > scope.cutoff).collect();
        let query = on(scope, sql::LOCK_MESSAGES).bind(column(&live, |key| key.sent_at));
        self.fetch(query.bind(column(&live, |key| key.id)), read_row).await
    }

    async fn expired_groups(&mut self, scope: Scope, limit: usize) -> Result<Vec<String>> {
        let query = on(scope, sql::EXPIRED_GROUPS).bind(scope.cutoff).bind(limit as i64);
        self.fetch(query, |row| row.try_get(0)).await
    }

    async fn lock_expired(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Row>> {
        let query = on(scope, sql::LOCK_EXPIRED).bind(scope.cutoff).bind(names(held));
        self.fetch(query.bind(limit as i64), read_row).await
    }

    async fn next_due(&mut self, scope: Scope) -> Result<Option<Micros>> {
        let Search { from, lookahead } = self.search;
        let query = on(scope, sql::NEXT_DUE).bind(scope.cutoff).bind(scope.now);
        let found =
            self.fetch_one(query.bind(from.ungrouped).bind(from.grouped).bind(lookahead)).await?;
        Ok(found.and_then(|(due,)| due))
    }

    async fn next_counters(&mut self, count: usize) -> Result<Vec<u64>> {
        let query = sqlx::query(sql::NEXT_COUNTERS).bind(count as i64);
        self.fetch(query, |row| row.try_get(0).map(i64::unsigned_abs)).await
    }

    async fn insert(&mut self, scope: Scope, messages: &[(Row, Bytes)]) -> Result<()> {
        let bytes = messages.iter().map(|(_, envelope)| envelope.len()).sum();
        if bytes > LARGE_INSERT_BYTES {
            self.allow_time_to_send(bytes).await?;
        }
        let rows = column(messages, |(row, _)| row);
        // A message with a group is found through that group, and so cannot lie behind a cursor.
        let earliest =
            |row: &Row| if row.group.is_some() { Micros::MIN } else { scope.now - LEEWAY };
        let query = on_rows(scope, sql::INSERT, &rows)
            .bind(column(&rows, |row| row.group.as_deref()))
            .bind(column(&rows, |row| row.sequence_bytes()))
            .bind(column(&rows, |row| row.lease.visible_at.max(earliest(row))))
            .bind(column(&rows, |row| i64::from(row.lease.receives)))
            .bind(column(&rows, |row| row.lease.first_received_at))
            .bind(column(&rows, |row| row.dead_letter_source.as_deref()))
            .bind(column(messages, |(_, envelope)| &envelope[..]));
        self.execute(query).await.map(drop)
    }

    async fn save_leases(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        let query = on_rows(scope, sql::SAVE_LEASES, rows)
            .bind(column(rows, |row| row.lease.visible_at))
            .bind(column(rows, |row| row.lease.claimed_at))
            .bind(column(rows, |row| i64::from(row.lease.receives)))
            .bind(column(rows, |row| row.lease.first_received_at));
        self.execute(query).await.map(drop)
    }

    async fn envelopes(&mut self, scope: Scope, rows: &[&Row]) -> Result<Vec<Bytes>> {
        let read = |row: &PgRow| {
            Ok(Bytes::from(row.try_get::<Option<Vec<u8>>, _>(0)?.unwrap_or_default()))
        };
        self.fetch(on_rows(scope, sql::ENVELOPES, rows), read).await
    }

    async fn copy_aside(&mut self, scope: Scope, queue: &Queue, rows: &[&Row]) -> Result<()> {
        self.execute(on_rows(scope, sql::COPY_ASIDE, rows).bind(&queue.resource)).await.map(drop)
    }

    async fn delete(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        self.execute(on_rows(scope, sql::DELETE, rows)).await.map(drop)
    }

    async fn markers(&mut self, scope: Scope, keys: &[&str]) -> Result<Vec<Marker>> {
        self.fetch(on(scope, sql::MARKERS).bind(keys).bind(scope.now), read_marker).await
    }

    async fn markers_after(
        &mut self,
        scope: Scope,
        key: &str,
        limit: usize,
    ) -> Result<Vec<Marker>> {
        self.fetch(on(scope, sql::MARKERS_AFTER).bind(key).bind(limit as i64), read_marker).await
    }

    async fn add_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        if self.put_markers(scope, markers, scope.now).await? == markers.len() as u64 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Conflict, "another group took a deduplication id first"))
    }

    async fn replace_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        self.put_markers(scope, markers, Micros::MAX).await.map(drop)
    }
}
