//! A small model of an SQS queue: a list, scanned for every question. It shares no code with the
//! stores. Where SQS leaves the choice of messages open, it checks the store's choice.

use qferry_contract::{DedupScope, Delivery, Fifo, Micros, Outgoing, Receive, Verdict};
use std::collections::HashSet;
use uuid::Uuid;

const SECOND: Micros = 1_000_000;

#[derive(Debug)]
struct Stored {
    id: Uuid,
    group: Option<String>,
    sent_at: Micros,
    hidden_until: Micros,
    receives: u32,
}

/// A receipt, as the model knows it: the message, and which receive of it.
pub type Ticket = (Uuid, u32);

pub struct Model {
    pub fifo: Option<Fifo>,
    retention: Micros,
    now: Micros,
    messages: Vec<Stored>,
    /// Group, dedup id, first message id, and when it was sent.
    seen: Vec<(Option<String>, Option<String>, Uuid, Micros)>,
}

impl Model {
    pub fn new(fifo: Option<Fifo>, retention_seconds: u32) -> Self {
        let retention = Micros::from(retention_seconds) * SECOND;
        Self { fifo, retention, now: 0, messages: Vec::new(), seen: Vec::new() }
    }

    pub fn set_time(&mut self, now: Micros) {
        self.now = now;
        self.messages.retain(|message| now < message.sent_at + self.retention);
        self.seen.retain(|(.., sent_at)| now < sent_at + 300 * SECOND);
    }

    /// The id that the send must be answered with.
    pub fn send(&mut self, new: &Outgoing) -> Uuid {
        if let Some(fifo) = self.fifo {
            let same = self.seen.iter().find(|(group, dedup_id, ..)| {
                *dedup_id == new.dedup_id
                    && (fifo.dedup_scope == DedupScope::Queue || *group == new.group)
            });
            if let Some((_, _, first, _)) = same {
                return *first;
            }
            self.seen.push((new.group.clone(), new.dedup_id.clone(), new.id, self.now));
        }
        self.messages.push(Stored {
            id: new.id,
            group: new.group.clone(),
            sent_at: self.now,
            hidden_until: self.now + Micros::from(new.delay_seconds) * SECOND,
            receives: 0,
        });
        new.id
    }

    /// The messages that could be delivered now, in the order of their sends.
    fn deliverable(&self) -> Vec<&Stored> {
        let mut stopped = HashSet::new();
        let can_go = |message: &&Stored| {
            let visible = message.hidden_until <= self.now;
            let Some(fifo) = self.fifo else { return visible };
            let can_go = visible && !stopped.contains(&message.group);
            if !visible || !fifo.group_batches {
                stopped.insert(message.group.clone());
            }
            can_go
        };
        self.messages.iter().filter(can_go).collect()
    }

    pub fn has_deliverable(&self) -> bool {
        !self.deliverable().is_empty()
    }

    /// Checks what one claim handed out, and then applies it.
    pub fn claim(&mut self, receives: &[Receive], assignments: &[Vec<Delivery>]) {
        assert_eq!(assignments.len(), receives.len());
        let ready = self.deliverable();
        let all: Vec<Uuid> = assignments.iter().flatten().map(|one| one.message.id).collect();
        assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len(), "delivered twice");
        assert!(all.iter().all(|id| ready.iter().any(|one| one.id == *id)), "delivered too early");
        assert!(
            assignments
                .iter()
                .zip(receives)
                .all(|(assignment, one)| assignment.len() <= one.max_messages)
        );
        let first = receives[0].max_messages.min(ready.len());
        match self.fifo {
            Some(fifo) => {
                assignments
                    .iter()
                    .for_each(|assignment| check_order(fifo, assignment, assignments, &ready));
                let fills = fifo.mixed_groups && receives.len() == 1;
                assert!(
                    assignments[0].len() >= if fills { first } else { first.min(1) },
                    "held back"
                );
            }
            None if ready.iter().all(|one| one.group.is_none()) => {
                let wanted: usize = receives.iter().map(|one| one.max_messages).sum();
                assert_eq!(all.len(), wanted.min(ready.len()), "held back");
            }
            None => assert!(assignments[0].len() >= first.min(1), "held back"),
        }
        for (assignment, receive) in assignments.iter().zip(receives) {
            for Delivery { message, .. } in assignment {
                let stored = self.messages.iter_mut().find(|one| one.id == message.id).unwrap();
                stored.receives += 1;
                stored.hidden_until = self.now + Micros::from(receive.visibility_seconds) * SECOND;
                assert_eq!((message.receives, &message.group), (stored.receives, &stored.group));
            }
        }
    }

    fn held_by(&self, (id, receive): Ticket) -> Result<usize, Verdict> {
        let position = self.messages.iter().position(|one| one.id == id).ok_or(Verdict::Gone)?;
        match &self.messages[position] {
            message if message.receives != receive => Err(Verdict::Superseded),
            message if self.fifo.is_some() && message.hidden_until <= self.now => {
                Err(Verdict::Lapsed)
            }
            _ => Ok(position),
        }
    }

    pub fn delete(&mut self, ticket: Ticket) -> Verdict {
        self.held_by(ticket).map(|at| self.messages.remove(at)).err().unwrap_or(Verdict::Done)
    }

    pub fn hide(&mut self, ticket: Ticket, seconds: u32) -> Verdict {
        let until = self.now + Micros::from(seconds) * SECOND;
        let hidden = self.held_by(ticket).map(|at| self.messages[at].hidden_until = until);
        hidden.err().unwrap_or(Verdict::Done)
    }

    pub fn purge(&mut self) {
        self.messages.clear();
        self.seen.clear();
    }

    /// Visible, in flight, and delayed.
    pub fn counts(&self) -> [u64; 3] {
        let mut counts = [0; 3];
        for message in &self.messages {
            let hidden = message.hidden_until > self.now;
            counts[if !hidden {
                0
            } else if message.receives > 0 {
                1
            } else {
                2
            }] += 1;
        }
        counts
    }
}

/// One receive gets whole runs, each from the start of its group, and only the last may be cut short.
fn check_order(fifo: Fifo, assignment: &[Delivery], all: &[Vec<Delivery>], ready: &[&Stored]) {
    let runs: Vec<_> = assignment.chunk_by(|a, b| a.message.group == b.message.group).collect();
    assert!(fifo.mixed_groups || runs.len() <= 1);
    for (position, run) in runs.iter().enumerate() {
        let group = &run[0].message.group;
        let expected = ready.iter().filter(|one| one.group == *group).map(|one| one.id);
        let (expected, got): (Vec<_>, Vec<_>) =
            (expected.collect(), run.iter().map(|one| one.message.id).collect());
        assert!(expected.starts_with(&got), "out of order");
        assert!(expected == got || position + 1 == runs.len(), "left a group too soon");
        assert!(run.is_sorted_by(|a, b| a.message.sequence < b.message.sequence));
        let everywhere = all.iter().flatten().filter(|one| one.message.group == *group).count();
        assert_eq!(everywhere, run.len(), "a group went to two receives");
    }
}
