//! The engine's statements, over ordered maps. One transaction runs at a time, so nothing is locked.
//!
//! Nothing is ever rolled back: the engine fails only where it finds no queue, before any write.

use crate::resource::Resource;
use bytes::Bytes;
use qferry_contract::{Error, Micros, Queue, Result, Sequence};
use qferry_profiles::Capabilities;
use qferry_sql::{Group, Marker, MessageKey, Row, Scope, Tables};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

#[derive(Default)]
pub struct Data {
    pub resources: BTreeMap<String, Resource>,
    last_counter: u64,
}

pub struct Transaction<'a> {
    pub data: &'a mut Data,
    pub now: Micros,
    pub can: &'a Capabilities,
    /// The resources that it has entered. A scope's generation is a position in this list.
    pub entered: Vec<String>,
}

impl Transaction<'_> {
    /// The queue's resource, unless the queue is fenced.
    pub fn find(&mut self, queue: &Queue) -> Result<&mut Resource> {
        let is_current = |found: &&mut Resource| {
            found.queue.epoch == queue.epoch || !self.can.rejects_stale_writes
        };
        self.data.resources.get_mut(&queue.resource).filter(is_current).ok_or_else(Error::fenced)
    }

    fn of(&mut self, scope: Scope) -> Result<&mut Resource> {
        let name = usize::try_from(scope.generation).ok().and_then(|at| self.entered.get(at));
        name.and_then(|name| self.data.resources.get_mut(name)).ok_or_else(Error::fenced)
    }

    fn ungrouped(&mut self, scope: Scope) -> Result<impl Iterator<Item = &Row>> {
        Ok(self.of(scope)?.unexpired(scope.cutoff).filter(|row| row.group.is_none()))
    }
}

impl Tables for Transaction<'_> {
    async fn enter(&mut self, queue: &Queue) -> Result<Option<Scope>> {
        let (now, generation) = (self.now, self.entered.len() as i64);
        let Ok(cutoff) = self.find(queue).map(|found| found.cutoff(now)) else { return Ok(None) };
        self.entered.push(queue.resource.clone());
        Ok(Some(Scope { generation, now, cutoff }))
    }

    async fn lock_groups(&mut self, scope: Scope, names: &[&str]) -> Result<Vec<Group>> {
        let groups = &self.of(scope)?.groups;
        let new = |name: &str| Group { name: name.into(), ready_at: Group::NEVER, turn: 0 };
        Ok(names
            .iter()
            .map(|name| groups.get(*name).cloned().unwrap_or_else(|| new(name)))
            .collect())
    }

    async fn lock_ready_groups(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Group>> {
        let is_ready = |group: &&Group| group.ready_at <= scope.now && !held.contains(group);
        let mut ready: Vec<_> = self.of(scope)?.groups.values().filter(is_ready).collect();
        ready.sort_by_key(|group| (group.ready_at, group.turn));
        Ok(ready.into_iter().take(limit).cloned().collect())
    }

    async fn save_groups(&mut self, scope: Scope, kept: &[Group], emptied: &[&str]) -> Result<()> {
        let groups = &mut self.of(scope)?.groups;
        groups.extend(kept.iter().map(|group| (group.name.clone(), group.clone())));
        emptied.iter().for_each(|name| drop(groups.remove(*name)));
        Ok(())
    }

    async fn heads(
        &mut self,
        scope: Scope,
        groups: &[Group],
        each: usize,
    ) -> Result<Vec<Vec<Row>>> {
        let mut by_group: BTreeMap<&str, Vec<&Row>> =
            groups.iter().map(|group| (group.name.as_str(), Vec::new())).collect();
        for row in self.of(scope)?.unexpired(scope.cutoff) {
            if let Some(rows) = row.group.as_deref().and_then(|name| by_group.get_mut(name)) {
                rows.push(row);
            }
        }
        let first = |group: &Group| {
            let mut rows = by_group.get(group.name.as_str()).cloned().unwrap_or_default();
            rows.sort_by_key(|row| (row.sequence, row.lease.visible_at));
            rows.into_iter().take(each).cloned().collect()
        };
        Ok(groups.iter().map(first).collect())
    }

    async fn groups_ready_after(
        &mut self,
        scope: Scope,
        time: Micros,
        limit: usize,
    ) -> Result<Vec<Group>> {
        let groups = self.of(scope)?.groups.values();
        let mut later: Vec<_> = groups.filter(|group| group.ready_at > time).collect();
        later.sort_by_key(|group| group.ready_at);
        Ok(later.into_iter().rev().take(limit).cloned().collect())
    }

    async fn last_before(
        &mut self,
        scope: Scope,
        groups: &[Group],
        bound: Sequence,
    ) -> Result<Vec<Sequence>> {
        let messages = &self.of(scope)?.messages;
        let last = |group: &Group| {
            let rows = messages.values().filter(|(row, _)| row.group.as_ref() == Some(&group.name));
            rows.filter_map(|(row, _)| row.sequence).filter(|it| *it < bound).max().unwrap_or(0)
        };
        Ok(groups.iter().map(last).collect())
    }

    async fn lock_ungrouped(&mut self, scope: Scope, limit: usize) -> Result<Vec<Row>> {
        let is_visible = |row: &&Row| row.lease.visible_at <= scope.now;
        let mut visible: Vec<_> = self.ungrouped(scope)?.filter(is_visible).collect();
        visible.sort_by_key(|row| row.lease.visible_at);
        Ok(visible.into_iter().take(limit).cloned().collect())
    }

    async fn lock_messages(&mut self, scope: Scope, keys: &[MessageKey]) -> Result<Vec<Row>> {
        let messages = &self.of(scope)?.messages;
        let unexpired = keys.iter().filter(|key| key.sent_at > scope.cutoff);
        Ok(unexpired.filter_map(|key| Some(messages.get(key)?.0.clone())).collect())
    }

    async fn following(
        &mut self,
        scope: Scope,
        after: MessageKey,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let later = self.of(scope)?.messages.range((Excluded(after), Unbounded));
        Ok(later.take(limit).map(|(_, (row, _))| row.clone()).collect())
    }

    async fn expired_groups(&mut self, scope: Scope, limit: usize) -> Result<Vec<String>> {
        let rows = self.lock_expired(scope, &[], limit).await?;
        Ok(rows.into_iter().filter_map(|row| row.group).collect())
    }

    /// Nothing has changed since `expired_groups`, so these rows' groups are the held ones.
    async fn lock_expired(&mut self, scope: Scope, _: &[Group], limit: usize) -> Result<Vec<Row>> {
        let rows = self.of(scope)?.messages.values().map(|(row, _)| row);
        Ok(rows.take_while(|row| row.key.sent_at <= scope.cutoff).take(limit).cloned().collect())
    }

    async fn next_due(&mut self, scope: Scope) -> Result<Option<Micros>> {
        let group = self.of(scope)?.groups.values().map(|group| group.ready_at).min();
        Ok(self.ungrouped(scope)?.map(|row| row.lease.visible_at).chain(group).min())
    }

    async fn next_counters(&mut self, count: usize) -> Result<Vec<u64>> {
        let first = self.data.last_counter + 1;
        self.data.last_counter += count as u64;
        Ok((first..).take(count).collect())
    }

    async fn insert(&mut self, scope: Scope, messages: &[(Row, Bytes)]) -> Result<()> {
        let merges_copies = self.can.keys_by_message_id;
        let stored = &mut self.of(scope)?.messages;
        for (mut row, envelope) in messages.iter().cloned() {
            // A second copy gets a key of its own by being a microsecond younger.
            while !merges_copies && stored.contains_key(&row.key) {
                row.key.sent_at += 1;
            }
            stored.entry(row.key).or_insert((row, envelope));
        }
        Ok(())
    }

    async fn save_leases(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        let messages = &mut self.of(scope)?.messages;
        for row in rows {
            messages.entry(row.key).and_modify(|(stored, _)| stored.lease = row.lease);
        }
        Ok(())
    }

    async fn envelopes(&mut self, scope: Scope, rows: &[&Row]) -> Result<Vec<Bytes>> {
        let messages = &self.of(scope)?.messages;
        let envelope = |row: &&Row| messages.get(&row.key).map(|(_, envelope)| envelope.clone());
        Ok(rows.iter().map(|row| envelope(row).unwrap_or_default()).collect())
    }

    async fn copy_aside(&mut self, scope: Scope, _: &Queue, rows: &[&Row]) -> Result<()> {
        let envelopes = self.envelopes(scope, rows).await?;
        self.of(scope)?.set_aside.extend(envelopes);
        Ok(())
    }

    async fn delete(&mut self, scope: Scope, rows: &[&Row]) -> Result<()> {
        let messages = &mut self.of(scope)?.messages;
        rows.iter().for_each(|row| drop(messages.remove(&row.key)));
        Ok(())
    }

    async fn markers(&mut self, scope: Scope, keys: &[&str]) -> Result<Vec<Marker>> {
        let markers = &self.of(scope)?.markers;
        let found = keys.iter().filter_map(|key| markers.get(*key));
        Ok(found.filter(|marker| marker.expires_at > scope.now).cloned().collect())
    }

    async fn markers_after(
        &mut self,
        scope: Scope,
        key: &str,
        limit: usize,
    ) -> Result<Vec<Marker>> {
        let later = self.of(scope)?.markers.range::<str, _>((Excluded(key), Unbounded));
        Ok(later.take(limit).map(|(_, marker)| marker.clone()).collect())
    }

    async fn add_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        self.replace_markers(scope, markers).await
    }

    async fn replace_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()> {
        self.of(scope)?.markers.extend(markers.iter().map(|it| (it.key.clone(), it.clone())));
        Ok(())
    }
}
