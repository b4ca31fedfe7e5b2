//! One batch, from its claim through the function's calls to its delete.

use crate::formats::{Calls, Record};
use crate::held::Held;
use crate::pace::Turn;
use crate::partial_response::failed_ids;
use crate::state::{Trigger, Triggers};
use qferry_contract::{Delivery, ErrorKind, Receive};
use qferry_delivery::functions::{Failure, Format, FunctionSettings, Invocation, Mode};
use qferry_engine::audit::Service;
use qferry_engine::claiming::{Claimed, Consumer};
use qferry_engine::queue::LiveQueue;
use qferry_rules::batch::MAX_ENTRIES;
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::triggers::Hiding;
use qferry_sqs::receive::open_with_handles;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const LONG_POLL: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// How many messages one claim asks of a backend that takes large calls.
const BULK_CLAIM: usize = 500;

/// How long a batch that cannot reach its function is kept and tried again. Giving it back costs its
/// messages a receive, unless the backend can take that back.
const PATIENCE: Duration = Duration::from_secs(3600);
const PATIENCE_WHERE_UNDONE: Duration = Duration::from_secs(5);

/// What the errors start with that a working claim puts an end to.
const NOT_CLAIMING: &str = "it cannot receive: ";

pub struct Batch<'a> {
    pub triggers: &'a Triggers,
    pub trigger: &'a Trigger,
    /// Cancelled when this replica is to begin no more calls for this version of the trigger.
    pub stop: &'a CancellationToken,
    pub turn: Turn,
}

impl<'a> Batch<'a> {
    pub async fn run(mut self) {
        let gathered = match self.function() {
            Ok(function) => self.gather(&function).await.map(|it| it.map(|it| (function, it))),
            Err(error) => Err(error),
        };
        match gathered {
            Ok(gathered) => {
                self.trigger.status.recover(|error| error.starts_with(NOT_CLAIMING));
                let Some((function, (held, calls))) = gathered else {
                    return self.turn.claimed(0, false);
                };
                if let Err(error) = Box::pin(self.call_with(&function, held, calls)).await {
                    self.report(&format!("its messages will come again: {error}"));
                }
            }
            Err(error) => {
                self.report(&format!("{NOT_CLAIMING}{error}"));
                self.stop.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
            }
        }
    }

    fn function(&self) -> Result<Arc<FunctionSettings>> {
        self.triggers
            .functions
            .named(&self.trigger.record.function)
            .ok_or_else(|| invalid("its function is not in the configuration"))
    }

    fn report(&self, error: &str) {
        let Trigger { record, status, .. } = self.trigger;
        if status.fail(error, self.triggers.now()) {
            tracing::warn!(queue = %record.queue, function = record.function, error, "a trigger failed");
        }
    }

    /// Claims until the batch is full or its window ends. `None` if the queue has no message.
    async fn gather(&mut self, function: &FunctionSettings) -> Result<Option<(Held<'a>, Calls)>> {
        let (sqs, record) = (&*self.triggers.sqs, &self.trigger.record);
        let queue = sqs
            .catalog
            .cached(&record.queue)
            .await?
            .ok_or_else(|| invalid("its queue does not exist"))?;
        self.trigger.filters.as_ref().map_err(|why| invalid(format!("its filter {why}")))?;
        let (size, window) = match function.format {
            Format::Lambda => {
                (record.settings.batch_size as usize, record.settings.batch_window_seconds)
            }
            Format::Sqsd | Format::Cloudevents => (1, 0),
        };
        let hiding_on = |side: &LiveQueue| {
            Hiding::on(
                &side.card,
                side.attributes.visibility_seconds,
                function.timeout_seconds,
                window,
            )
            .map_err(invalid)
        };
        let ask = |side: &LiveQueue, wanted: usize| {
            let most = if side.card.capabilities.bulk_calls { BULK_CLAIM } else { MAX_ENTRIES };
            Ok(Receive {
                max_messages: wanted.min(most),
                visibility_seconds: hiding_on(side)?.seconds,
                attempt_id: None,
            })
        };
        let consumer = Consumer {
            catalog: &sqs.catalog,
            stop: self.stop,
            memory: (&sqs.catalog.backends.budget.triggers, 1),
        };
        let until = self.turn.may_wait.then(|| Instant::now() + LONG_POLL);
        let Claimed { side, deliveries, .. } =
            match consumer.receive(&queue, until, |side| ask(side, size)).await {
                // The queue has changed, and the next batch reads it again.
                Err(error)
                    if error.code == Code::of(ErrorKind::Fenced)
                        && queue.native.lease.is_outdated() =>
                {
                    return Ok(None);
                }
                claimed => claimed?,
            };
        queue.observe(|usage| {
            usage.received(deliveries.len(), queue.attributes.visibility_seconds, false)
        });
        if deliveries.is_empty() {
            return Ok(None);
        }

        let (hiding, began, mut calls) = (hiding_on(side)?, Instant::now(), Calls::default());
        let (placement, hidden_until) =
            (side.placement.id, began + Duration::from_secs(hiding.seconds.into()));
        let mut held = Held {
            sqs,
            queue: Arc::clone(&queue),
            placement,
            hiding,
            deliveries: Vec::new(),
            hidden_until,
        };
        let (window_ends, mut claimed) =
            (began + Duration::from_secs(hiding.window_seconds.into()), deliveries.len());
        self.add(function, &mut held, &mut calls, deliveries).await;
        while held.deliveries.len() < size && !calls.is_full() && Instant::now() < window_ends {
            let Ok(receive) = ask(side, size - held.deliveries.len()) else { break };
            // Whatever goes wrong now, the messages that are there are worth a call.
            let more =
                consumer.wait_at(&queue, side, receive, window_ends).await.unwrap_or_default();
            if more.is_empty() {
                break;
            }
            claimed += more.len();
            self.add(function, &mut held, &mut calls, more).await;
        }
        let bytes: usize = held.deliveries.iter().map(|it| it.message.envelope.len()).sum();
        // A FIFO claim may stop at the end of a group, however many others are waiting.
        self.turn
            .claimed(bytes.max(1), claimed >= size || calls.is_full() || queue.attributes.fifo);
        Ok(Some((held, calls)))
    }

    /// Adds the messages that the filters admit to the batch, and deletes the others.
    async fn add(
        &self,
        function: &FunctionSettings,
        held: &mut Held<'_>,
        calls: &mut Calls,
        claimed: Vec<Delivery>,
    ) {
        let (sqs, side, mut admitted, mut filtered) =
            (held.sqs, held.side(), Vec::new(), Vec::new());
        let ids = claimed.iter().map(|it| it.message.id);
        sqs.catalog.backends.audit.record_own_messages(
            Service::Sqs,
            "ReceiveMessage",
            &[&side.native.arn],
            ids,
        );
        let filters = self.trigger.filters.as_ref().ok().filter(|it| !it.is_empty());
        let add = |delivery: Delivery, content, handle: String| {
            let record =
                || serde_json::json!(Record::new(side, &delivery.message, &content, &handle));
            if filters.is_some_and(|it| !it.admit(record())) {
                return filtered.push(delivery);
            }
            calls.add(function, side, &delivery.message, content, &handle);
            admitted.push(delivery);
        };
        open_with_handles(sqs, side, claimed, false, add).await;
        held.deliveries.extend(admitted);
        match held.delete(&filtered).await {
            Ok(()) => self.trigger.status.count_messages("filtered", filtered.len()),
            Err(error) => self.report(&format!("filtered messages will come again: {error}")),
        }
    }

    /// A batch is one call, unless it is larger than Lambda's limit.
    async fn call_with(
        &mut self,
        function: &FunctionSettings,
        mut held: Held<'_>,
        calls: Calls,
    ) -> Result<()> {
        for (call, count) in calls.finish() {
            let Some((called_at, failed)) = self.call(function, &mut held, call, count).await?
            else {
                break;
            };
            let (failed, done): (Vec<_>, Vec<_>) =
                held.deliveries.drain(..count).partition(|it| failed.contains(&it.message.id));
            self.trigger.status.count_messages("succeeded", done.len());
            self.trigger.status.count_messages("failed", failed.len());
            held.delete(&done).await?;
            held.retry_later(&failed, called_at).await?;
            // The next call could have later messages of a failed group.
            if held.queue.attributes.fifo && !failed.is_empty() {
                break;
            }
        }
        let unseen = std::mem::take(&mut held.deliveries);
        held.give_back(unseen).await;
        Ok(())
    }

    /// Calls until the function takes the first `count` messages. Gives when that call began, and
    /// the ids that have failed. `None` if the function never took them.
    async fn call(
        &mut self,
        function: &FunctionSettings,
        held: &mut Held<'_>,
        call: Invocation,
        count: usize,
    ) -> Result<Option<(Instant, HashSet<Uuid>)>> {
        let (status, triggers) = (&self.trigger.status, self.triggers);
        let patience = if held.side().card.capabilities.undoes_receives {
            PATIENCE_WHERE_UNDONE
        } else {
            PATIENCE
        };
        let (give_up_at, ids) = (
            Instant::now() + patience,
            held.deliveries.iter().take(count).map(|it| it.message.id).collect(),
        );
        loop {
            let waiting =
                self.stop.run_until_cancelled(timeout_at(give_up_at, self.turn.next_call()));
            let Some(Ok(open)) = held.while_hidden(waiting).await else { return Ok(None) };
            // A reload may have mended the function's address or token since the batch was claimed.
            let Some(function) = self.function().ok().filter(|it| it.format == function.format)
            else {
                return Ok(None);
            };
            held.hide_for(function.timeout()).await?;
            if !open.is_leased() {
                continue;
            }
            let called_at = Instant::now();
            let calling = triggers.functions.invoke(
                &triggers.sqs.catalog.backends,
                &function,
                call.clone(),
                Mode::AwaitResult,
            );
            let outcome = held
                .while_hidden(calling)
                .await
                .and_then(|answer| self.failed_in(&function, &answer, &ids));
            open.end(outcome.as_ref().err());
            status.count_call(match &outcome {
                Ok(_) => "succeeded",
                Err(Failure::Failed(_)) => "failed",
                Err(Failure::Throttled(_)) => "throttled",
                Err(Failure::Unreachable(_)) => "unreachable",
            });
            match outcome.inspect_err(|failure| self.report(&failure.to_string())) {
                Ok(failed) => {
                    status.recover(|_| true);
                    return Ok(Some((called_at, failed)));
                }
                Err(Failure::Failed(_)) => return Ok(Some((called_at, ids))),
                Err(_) if Instant::now() >= give_up_at => return Ok(None),
                Err(_) => self.turn.mark_refused(),
            }
        }
    }

    fn failed_in(
        &self,
        function: &FunctionSettings,
        answer: &[u8],
        ids: &HashSet<Uuid>,
    ) -> std::result::Result<HashSet<Uuid>, Failure> {
        if !self.trigger.record.settings.report_batch_item_failures
            || function.format != Format::Lambda
        {
            return Ok(HashSet::new());
        }
        match failed_ids(answer, ids) {
            Ok(failed) if failed.len() == ids.len() => {
                Err(Failure::Failed("it reported every message as failed".into()))
            }
            outcome => outcome.map_err(|why| Failure::Failed(why.into())),
        }
    }
}
