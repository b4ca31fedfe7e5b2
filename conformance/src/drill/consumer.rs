//! Receives, sometimes extends, and then deletes, releases or lets the timeout run out.

use super::caller::{Batch, Caller, Entry};
use super::shared::{SECOND, Shared, pause, visibility};
use crate::fixture::lasting_visibility;
use crate::lean::{Failure, HandleBatch, Message, Received};
use anyhow::{Result, ensure};
use qferry_checker::history::{Delete, Delivery, Outcome, Receive, Time};
use qferry_profiles::Card;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::SeqCst;

/// The endpoint's timers may be this much coarser than ours.
const CLOCK_SLACK: Time = SECOND / 20;
const CHANGE: &str = "ChangeMessageVisibilityBatch";

pub struct Consumer {
    pub caller: Caller,
    pub rng: StdRng,
}

fn hidden_until(asked: Time, timeout: u32) -> Time {
    (asked + Time::from(timeout) * SECOND).saturating_sub(CLOCK_SLACK)
}

fn deliveries(shared: &Shared, held: &[Message<String>], hidden_until: Time) -> Vec<Delivery> {
    let delivery = |message: &Message<String>| Delivery {
        id: shared.id_in(&message.body),
        copy: BuildHasherDefault::<DefaultHasher>::default().hash_one(&message.message_id),
        hidden_until,
        late_change: None,
        delete: None,
    };
    held.iter().map(delivery).collect()
}

/// One receive's messages, kept for as long as a move takes to reach its cut.
pub struct Held {
    messages: Vec<Message<String>>,
    receive: Receive,
}

impl Held {
    /// `None` if the card promises no receipt that lasts so long.
    pub async fn take(caller: &mut Caller, shared: &Shared, card: &Card) -> Result<Option<Self>> {
        // A move is refused if its target lacks a timeout that has been in use.
        let timeout = lasting_visibility(&shared.card);
        if !card.visibility.per_receive || !card.receipts.survive_restart || timeout < 600 {
            return Ok(None);
        }
        let request = json!({
            "QueueUrl": shared.queue_url, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20,
            "VisibilityTimeout": timeout
        });
        let asked = shared.now();
        let Received { messages } = caller.call("ReceiveMessage", &request).await??;
        ensure!(!messages.is_empty(), "a receive found nothing of the backlog");
        let deliveries = deliveries(shared, &messages, hidden_until(asked, timeout));
        Ok(Some(Self { messages, receive: Receive { asked, answered: shared.now(), deliveries } }))
    }

    pub async fn delete(mut self, caller: &mut Caller, shared: &Shared) -> Result<Receive> {
        delete(caller, shared, &self.messages, &mut self.receive.deliveries).await?;
        let worked = self.receive.deliveries.iter().all(|it| it.maybe_deleted_from().is_some());
        ensure!(worked, "a receipt from before the cut was rejected");
        Ok(self.receive)
    }
}

impl Consumer {
    /// Works until the queue is drained.
    pub async fn run(mut self, shared: &Shared) -> Result<Vec<Receive>> {
        let url = &shared.queue_url;
        let request = json!({ "QueueUrl": url, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 1 });
        let mut receives = Vec::new();
        loop {
            while shared.is_down_to_backlog() {
                pause().await;
            }
            let asked = shared.now();
            shared.receives_out.fetch_add(1, SeqCst);
            let answer = self.caller.call::<Received<String>>("ReceiveMessage", &request).await?;
            shared.receives_out.fetch_sub(1, SeqCst);
            match answer {
                Ok(Received { messages }) if !messages.is_empty() => {
                    shared.note_hidden();
                    receives.push(self.work(shared, asked, &messages).await?);
                    shared.note_hidden();
                }
                Ok(_) if shared.is_drained_at(asked) => return Ok(receives),
                Ok(_) => {
                    shared.found_empty.fetch_max(asked, SeqCst);
                    pause().await;
                }
                Err(Failure::NotSent(..)) => pause().await,
                Err(Failure::Uncertain(_, why)) => {
                    shared.receives_lost.fetch_add(may_have_claimed(&why).into(), SeqCst);
                    shared.note_lost_receive();
                }
                Err(rejected) => return Err(rejected.into()),
            }
        }
    }

    async fn work(
        &mut self,
        shared: &Shared,
        asked: Time,
        held: &[Message<String>],
    ) -> Result<Receive> {
        let answered = shared.now();
        let so_far = shared.deliveries.fetch_add(held.len() as u64, SeqCst);
        let most = 3 * u64::from(shared.messages) + 10_000;
        ensure!(so_far < most, "messages keep coming back: {so_far} deliveries so far");
        let mut deliveries =
            deliveries(shared, held, hidden_until(asked, visibility(&shared.card)));
        if shared.card.visibility.changes && self.rng.random_ratio(1, 4) {
            self.extend(shared, held, &mut deliveries).await?;
        }
        let draw = self.rng.random_range(0..100);
        // The first receive is released, so that a short drill is sure of a dead letter.
        match if so_far == 0 { 1 } else { draw } {
            // Doing nothing shows whether the timeout, or its extension, holds.
            0 => {}
            draw if draw <= shared.releases && shared.card.visibility.release => {
                let released = shared.now();
                let batch = on_handles(&mut self.caller, shared, CHANGE, held, Some(0)).await?;
                for (delivery, entry) in deliveries.iter_mut().zip(&batch.entries) {
                    note_if_late(delivery, entry, released, shared.now());
                    delivery.hidden_until = delivery.hidden_until.min(released);
                }
            }
            _ => delete(&mut self.caller, shared, held, &mut deliveries).await?,
        }
        Ok(Receive { asked, answered, deliveries })
    }

    async fn extend(
        &mut self,
        shared: &Shared,
        held: &[Message<String>],
        deliveries: &mut [Delivery],
    ) -> Result<()> {
        let asked = shared.now();
        let batch =
            on_handles(&mut self.caller, shared, CHANGE, held, Some(shared.extension())).await?;
        let answered = shared.now();
        for (delivery, entry) in deliveries.iter_mut().zip(batch.entries) {
            note_if_late(delivery, &entry, asked, answered);
            // After a gap, the message may have been someone else's in between.
            if entry.outcome() == Outcome::Confirmed && answered < delivery.hidden_until {
                delivery.hidden_until = hidden_until(asked, shared.extension());
            }
        }
        Ok(())
    }
}

/// A gateway's 503 says whether the call may have had an effect, and the drill holds it to that.
fn may_have_claimed(failure: &str) -> bool {
    !failure.starts_with("HTTP 503") || failure.contains("may have taken effect")
}

/// A try that got no answer may be applied at any later time.
fn note_if_late(delivery: &mut Delivery, change: &Entry, asked: Time, answered: Time) {
    if change.uncertain_tries > 0 || answered >= delivery.hidden_until {
        delivery.late_change.get_or_insert(asked);
    }
}

async fn delete(
    caller: &mut Caller,
    shared: &Shared,
    held: &[Message<String>],
    deliveries: &mut [Delivery],
) -> Result<()> {
    let asked = shared.now();
    let batch = on_handles(caller, shared, "DeleteMessageBatch", held, None).await?;
    let answered = shared.now();
    for (delivery, entry) in deliveries.iter_mut().zip(batch.entries) {
        delivery.delete = Some(Delete { asked, answered, outcome: entry.outcome() });
    }
    Ok(())
}

async fn on_handles(
    caller: &mut Caller,
    shared: &Shared,
    action: &'static str,
    held: &[Message<String>],
    timeout: Option<u32>,
) -> Result<Batch> {
    let request = |open: &[usize]| {
        let handles = open.iter().filter_map(|&at| Some(held.get(at)?.receipt_handle.as_str()));
        HandleBatch::new(&shared.queue_url, handles, timeout)
    };
    caller.batch(action, held.len(), request).await
}
