//! One queue: its messages, locks and sessions.

use crate::faults::Refusal;
use crate::frames::{Sections, annotation};
use crate::ids::LinkId;
use crate::settings::Settings;
use crate::{Census, now};
use fe2o3_amqp::types::messaging::MessageId;
use fe2o3_amqp::types::primitives::{SimpleValue, Value};
use std::collections::{BTreeMap, HashMap};
use uuid::Uuid;

const MAX_ID_CHARS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subqueue {
    Main,
    Session(String),
    Dead,
}

#[derive(Clone)]
pub struct Stored {
    pub message: Sections,
    pub sequence: i64,
    pub enqueued_at: i64,
    pub failed_deliveries: u32,
    subqueue: Subqueue,
}

pub struct Lock {
    pub link: LinkId,
    pub until: i64,
}

pub enum Disposal {
    Complete,
    Abandon,
    Release,
    DeadLetter(Option<String>),
}

pub struct Entity {
    pub settings: Settings,
    last_sequence: i64,
    /// No subqueue is empty.
    subqueues: HashMap<Subqueue, BTreeMap<i64, Stored>>,
    scheduled: Vec<Stored>,
    pub locks: HashMap<Uuid, (Lock, Stored)>,
    pub sessions: HashMap<String, Lock>,
    /// Until when each message id is remembered.
    seen: HashMap<String, i64>,
}

fn id_of(message: &Sections) -> Option<&String> {
    match message.properties.as_ref()?.message_id.as_ref()? {
        MessageId::String(id) => Some(id),
        _ => None,
    }
}

fn session_of(message: &Sections) -> Option<&String> {
    message.properties.as_ref()?.group_id.as_ref()
}

impl Entity {
    pub fn new(settings: Settings) -> Self {
        let (subqueues, scheduled, locks, sessions, seen) = Default::default();
        Self { settings, last_sequence: 0, subqueues, scheduled, locks, sessions, seen }
    }

    /// Stores all or none. A duplicate is dropped silently.
    pub fn enqueue(&mut self, messages: Vec<Sections>) -> Result<(), Refusal> {
        let first_session = messages.first().and_then(session_of);
        for message in &messages {
            if [id_of(message), session_of(message)]
                .iter()
                .flatten()
                .any(|it| it.len() > MAX_ID_CHARS)
            {
                return Err(Refusal::invalid("A MessageId or a SessionId is too long."));
            }
            if self.settings.sessions
                && (first_session.is_none() || session_of(message) != first_session)
            {
                return Err(Refusal::invalid("Each message needs a SessionId, one to a batch."));
            }
        }
        // Whether the service finds duplicates within one batch is not documented, so this does not.
        let (now, window) = (now(), self.settings.dedup_window);
        let is_new = |it: &Sections| {
            id_of(it).and_then(|id| self.seen.get(id)).is_none_or(|end| *end <= now)
        };
        for message in messages.into_iter().filter(is_new).collect::<Vec<_>>() {
            self.seen
                .extend(window.zip(id_of(&message)).map(|(window, id)| (id.clone(), now + window)));
            let session = session_of(&message).filter(|_| self.settings.sessions);
            let subqueue = session.cloned().map_or(Subqueue::Main, Subqueue::Session);
            let enqueued_at = match annotation(&message, "x-opt-scheduled-enqueue-time") {
                Some(Value::Timestamp(due)) => due.milliseconds().max(now),
                _ => now,
            };
            let stored =
                Stored { message, sequence: 0, enqueued_at, failed_deliveries: 0, subqueue };
            if enqueued_at > now { self.scheduled.push(stored) } else { self.append(stored) }
        }
        Ok(())
    }

    fn append(&mut self, stored: Stored) {
        self.last_sequence += 1;
        self.put(Stored { sequence: self.last_sequence, ..stored });
    }

    fn put(&mut self, stored: Stored) {
        self.subqueues.entry(stored.subqueue.clone()).or_default().insert(stored.sequence, stored);
    }

    /// Says whether a scheduled message fell due.
    pub fn pass_time(&mut self, now: i64) -> bool {
        let due: Vec<_> = self.scheduled.extract_if(.., |it| it.enqueued_at <= now).collect();
        let any = !due.is_empty();
        due.into_iter().for_each(|stored| self.append(stored));
        any
    }

    pub fn forget_ids(&mut self, now: i64) {
        self.seen.retain(|_, end| *end > now);
    }

    pub fn take(&mut self, subqueue: &Subqueue) -> Option<Stored> {
        loop {
            let line = self.subqueues.get_mut(subqueue)?;
            let (_, first) = line.pop_first()?;
            let expired = *subqueue != Subqueue::Dead
                && first.enqueued_at + self.settings.time_to_live <= now();
            // One expired message takes its session with it.
            if line.is_empty() || (expired && matches!(subqueue, Subqueue::Session(_))) {
                self.subqueues.remove(subqueue);
            }
            if !expired {
                return Some(first);
            }
        }
    }

    pub fn peek(&self, from: i64, most: usize) -> Vec<&Stored> {
        let ready = self.subqueues.values().flat_map(BTreeMap::values);
        let all = ready.chain(self.locks.values().map(|(_, stored)| stored));
        let mut found: Vec<_> =
            all.filter(|it| it.sequence >= from && it.subqueue != Subqueue::Dead).collect();
        found.sort_by_key(|it| it.sequence);
        found.truncate(most);
        found
    }

    /// The unlocked session with the oldest message.
    pub fn free_session(&self) -> Option<String> {
        let free = self.subqueues.iter().filter_map(|(subqueue, line)| match subqueue {
            Subqueue::Session(id) if !self.sessions.contains_key(id) => {
                Some((line.keys().next(), id))
            }
            _ => None,
        });
        free.min().map(|(_, id)| id.clone())
    }

    /// The link that has the message locked.
    pub fn holder(&self, token: Uuid) -> Option<LinkId> {
        self.locks.get(&token).map(|(lock, _)| lock.link)
    }

    pub fn dispose(&mut self, token: Uuid, disposal: Disposal) -> Result<(), Refusal> {
        let (_, mut stored) = self.locks.remove(&token).ok_or(Refusal::LOCK_LOST)?;
        stored.failed_deliveries += u32::from(matches!(disposal, Disposal::Abandon));
        let is_spent = stored.failed_deliveries >= self.settings.max_deliveries;
        let reason = match disposal {
            Disposal::Complete => return Ok(()),
            Disposal::DeadLetter(reason) => Some(reason.unwrap_or_default()),
            _ => is_spent.then(|| "MaxDeliveryCountExceeded".into()),
        };
        if let Some(reason) = reason {
            let properties = stored.message.application_properties.get_or_insert_default();
            properties.0.insert("DeadLetterReason".into(), SimpleValue::String(reason));
            stored.subqueue = Subqueue::Dead;
        }
        self.put(stored);
        Ok(())
    }

    /// Ends a session's lock. Its messages' deliveries count only if the lock ran out.
    pub fn unlock_session(&mut self, id: &str, link: LinkId, ran_out: bool) {
        if self.sessions.get(id).is_some_and(|lock| lock.link == link) {
            self.sessions.remove(id);
            self.give_back(ran_out, |lock, _| lock.link == link);
        }
    }

    /// Says whether any ran out. A session's lock stands for those of its messages.
    pub fn expire_message_locks(&mut self, now: i64) -> bool {
        self.give_back(true, |lock, it| {
            lock.until <= now && !matches!(it.subqueue, Subqueue::Session(_))
        })
    }

    fn give_back(&mut self, counts: bool, which: impl Fn(&Lock, &Stored) -> bool) -> bool {
        let locks = self.locks.iter().filter(|(_, (lock, stored))| which(lock, stored));
        let tokens: Vec<_> = locks.map(|(token, _)| *token).collect();
        for token in &tokens {
            let _ =
                self.dispose(*token, if counts { Disposal::Abandon } else { Disposal::Release });
        }
        !tokens.is_empty()
    }

    pub fn census(&self) -> Census {
        let dead_lettered = self.subqueues.get(&Subqueue::Dead).map_or(0, BTreeMap::len);
        let ready = self.subqueues.values().map(BTreeMap::len).sum::<usize>() - dead_lettered;
        Census { ready, locked: self.locks.len(), scheduled: self.scheduled.len(), dead_lettered }
    }
}
