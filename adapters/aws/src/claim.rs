//! A claim: a ReceiveMessage for each receive, for as long as they find something.

use crate::backend::{AT_ONCE, Aws, MOST_ENTRIES};
use crate::{message, receipts};
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName};
use futures::future::join_all;
use qferry_contract::{Claim, Claimed, Delivery, Queue, Receive, Result};
use std::collections::VecDeque;
use std::time::Duration;

/// One request. The gateway's own work asks for more than one can bring.
struct Ask<'a> {
    position: usize,
    most: usize,
    receive: &'a Receive,
}

/// The position of a receive, and what a request found for it.
type Answer = (usize, Vec<Delivery>);

fn asks(claim: &Claim) -> VecDeque<Ask<'_>> {
    let mut asks = VecDeque::new();
    for (position, receive) in claim.receives.iter().enumerate() {
        let ask =
            |from| Ask { position, most: MOST_ENTRIES.min(receive.max_messages - from), receive };
        asks.extend((0..receive.max_messages).step_by(MOST_ENTRIES).map(ask));
    }
    asks
}

impl Aws {
    pub(crate) async fn receive_for(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (url, mut asks) = (self.url_of(&queue.resource).await?, asks(claim));
        let mut deliveries = vec![Vec::new(); claim.receives.len()];
        // The wait is rounded up, since SQS asks only some of its servers for a wait of zero.
        let wait = claim.max_wait.as_secs_f64().ceil().min(20.0) as i32;
        let mut answers = self.first_answers(&url, claim, &mut asks, wait).await?;
        let mut bytes = 0;
        while !answers.is_empty() {
            let ran_dry = answers.iter().any(|(_, found)| found.is_empty());
            for (position, found) in answers {
                bytes += found.iter().map(|it| it.message.envelope.len() as u64).sum::<u64>();
                deliveries[position].extend(found);
            }
            if ran_dry || bytes >= Claim::BYTE_BUDGET {
                // A repeated attempt finds its messages though the queue shows none.
                asks.retain(|ask| ask.receive.attempt_id.is_some());
            }
            answers = self.without_waiting(&url, &asks).await;
            asks.drain(..answers.len());
        }
        let pause = if bytes > 0 || wait > 0 { Duration::ZERO } else { claim.poll_pause() };
        Ok(Claimed { deliveries, next_due: Some(pause), ..Claimed::default() })
    }

    /// Removes the requests that it answers. Each request is billed, so one goes alone unless the
    /// queue is busy.
    async fn first_answers(
        &self,
        url: &str,
        claim: &Claim,
        asks: &mut VecDeque<Ask<'_>>,
        wait: i32,
    ) -> Result<Vec<Answer>> {
        // The claims of a move, which are uncounted, do not say how the last one went.
        let last_claim_found_some = !claim.uncounted && claim.serial > 1 && claim.empty_claims == 0;
        if last_claim_found_some && claim.receives.len() > 1 {
            let answers = self.without_waiting(url, asks).await;
            if answers.iter().any(|(_, found)| !found.is_empty()) {
                asks.drain(..answers.len());
                return Ok(answers);
            }
        }
        // Only one waits. Otherwise what one has found would lie hidden until all return.
        let Some(first) = asks.pop_front() else { return Ok(Vec::new()) };
        Ok(vec![(first.position, self.receive(url, &first, wait).await?)])
    }

    /// Makes the first few requests side by side. One may have hidden messages, so another's failure
    /// only leaves its receive without any.
    async fn without_waiting(&self, url: &str, asks: &VecDeque<Ask<'_>>) -> Vec<Answer> {
        let next = || asks.iter().take(AT_ONCE);
        let found = join_all(next().map(|ask| self.receive(url, ask, 0))).await;
        next()
            .map(|ask| ask.position)
            .zip(found.into_iter().map(Result::unwrap_or_default))
            .collect()
    }

    async fn receive(&self, url: &str, ask: &Ask<'_>, wait: i32) -> Result<Vec<Delivery>> {
        let Receive { visibility_seconds, attempt_id, .. } = ask.receive;
        let request = (self.sqs.receive_message().queue_url(url))
            .max_number_of_messages(ask.most as i32)
            .visibility_timeout(*visibility_seconds as i32)
            .wait_time_seconds(wait)
            .set_receive_request_attempt_id(attempt_id.clone())
            .message_attribute_names("All")
            .message_system_attribute_names(MessageSystemAttributeName::All);
        let messages = self.call("ReceiveMessage", request.send()).await?.messages;
        let now = self.host.clock.now();
        // A repeated attempt must give the same receipt, so that one has no time in it.
        let received_at = attempt_id.is_none().then_some(now);
        let deliver = |native: Message| Delivery {
            receipt: receipts::issue(native.receipt_handle().unwrap_or_default(), received_at),
            message: message::from_native(native, now),
        };
        Ok(messages.into_iter().flatten().map(deliver).collect())
    }
}
