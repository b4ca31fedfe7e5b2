//! A claim: as few Get Messages calls as serve its receives.

use crate::account::{MOST_PER_GET, each};
use crate::backend::QueueStorage;
use crate::receipts::Held;
use azure_storage_queue::models::ReceivedMessage;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::broker::{Fate, Fetched, Sorted, fate_of};
use qferry_contract::{Claim, Claimed, Queue, Result, names};
use std::collections::BTreeMap;

/// As many of the largest messages as a claim's byte budget holds.
const MOST_PER_CLAIM: usize = (Claim::BYTE_BUDGET >> 16) as usize;

impl QueueStorage {
    pub(crate) async fn fetch_and_assign(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        // One call has one timeout, so receives share a call only if they agree on it.
        let mut by_timeout = BTreeMap::<u32, Vec<_>>::new();
        let mut assignments = vec![Vec::new(); claim.receives.len()];
        for (receive, assignment) in claim.receives.iter().zip(&mut assignments) {
            by_timeout
                .entry(receive.visibility_seconds)
                .or_default()
                .push((receive.max_messages, assignment));
        }
        let (mut sorted, mut room, mut drained) = (Sorted::default(), MOST_PER_CLAIM, false);
        for (timeout, receives) in by_timeout {
            let wanted = receives.iter().map(|(most, _)| most).sum::<usize>().min(room);
            let messages = match self.fetch(queue, wanted, timeout).await {
                Err(error) if room == MOST_PER_CLAIM => return Err(error),
                fetched => fetched.unwrap_or_default(),
            };
            (room, drained) = (room.saturating_sub(messages.len()), messages.len() < wanted);
            for message in messages {
                sorted.add(self.judge(queue, claim, message).await);
            }
            let mut ready = sorted.ready.drain(..);
            receives
                .into_iter()
                .for_each(|(most, assignment)| assignment.extend(ready.by_ref().take(most)));
            if drained || room == 0 {
                break;
            }
        }
        let claimed = sorted.into_claimed(assignments, claim);
        Ok(if drained {
            Claimed { next_due: Some(claim.poll_pause()), ..claimed }
        } else {
            claimed
        })
    }

    /// Each call is billed, so more go out only if the first came back full.
    async fn fetch(
        &self,
        queue: &Queue,
        wanted: usize,
        timeout: u32,
    ) -> Result<Vec<ReceivedMessage>> {
        let get = |from: usize| {
            self.account.get(&queue.resource, (wanted - from).min(MOST_PER_GET), timeout)
        };
        let mut messages = get(0).await?;
        if messages.len() == MOST_PER_GET {
            let rest = (MOST_PER_GET..wanted).step_by(MOST_PER_GET).map(get).collect();
            messages.extend(each(rest).await.into_iter().flatten().flatten());
        }
        Ok(messages)
    }

    async fn judge(&self, queue: &Queue, claim: &Claim, message: ReceivedMessage) -> Fate {
        let text = message.message_text.unwrap_or_default();
        let (id, pop) =
            (message.message_id.unwrap_or_default(), message.pop_receipt.unwrap_or_default());
        let held = Held { id: &id, pop: &pop, received_at: self.host.clock.now() };
        let fetched = Fetched {
            packed: BASE64.decode(&text).unwrap_or_default().into(),
            deliveries: message.dequeue_count.and_then(|count| count.try_into().ok()),
            receipt: held.receipt(),
        };
        let fate = fate_of(fetched, queue, claim, self.host.clock.now());
        // If this fails, the message stays hidden for now, and a later claim tries again.
        if matches!(fate, Fate::Unreadable(_)) && self.set_aside(queue, held, text).await.is_err() {
            return Fate::Newer;
        }
        fate
    }

    async fn set_aside(&self, queue: &Queue, held: Held<'_>, text: String) -> Result<()> {
        let place = names::set_aside(&self.prefix);
        self.account.create(&place, self.metadata()).await?;
        self.account.put(&place, text, 0, -1).await?;
        Ok(self.account.delete(&queue.resource, held.id, held.pop).await?)
    }
}
