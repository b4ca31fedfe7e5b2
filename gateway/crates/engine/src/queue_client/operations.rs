//! The backend call that each kind of batch becomes.

use super::QueueClient;
use super::batch_queue::{BatchQueue, Operation};
use super::counters::add;
use qferry_contract::timing::Deadline;
use qferry_contract::{
    Accepted, Backend, Change, Counts, Disposal, Error, ErrorKind, Outgoing, Queue, Result,
    Settlement, Verdict, VisibilityChange,
};
use qferry_control::records::RemovedCounts;
use std::borrow::Cow;

impl QueueClient {
    pub(super) async fn settle_now(
        &self,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
        may_repeat: bool,
    ) -> Result<Vec<Verdict>> {
        let settle = |to, only| async move { Backend::settle(to, queue, &picked(all, only)).await };
        self.backend.call_for_each(deadline, may_repeat, unsettled, settle).await
    }
}

fn picked<T: Clone>(all: &[T], only: Option<Vec<usize>>) -> Cow<'_, [T]> {
    let pick =
        |indexes: Vec<usize>| indexes.iter().filter_map(|at| all.get(*at)).cloned().collect();
    only.map_or(Cow::Borrowed(all), pick)
}

fn unsettled(verdict: &Verdict) -> Option<Error> {
    let error = || Error::new(ErrorKind::Unavailable, "there was no answer for a receipt");
    (*verdict == Verdict::Unsettled).then(error)
}

pub(super) struct Sends;

impl Operation for Sends {
    type Entry = Outgoing;
    type Outcome = Result<Accepted>;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.sends
    }

    fn bytes(message: &Outgoing) -> usize {
        message.envelope.len()
    }

    async fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        all: &[Outgoing],
    ) -> Result<Vec<Self::Outcome>> {
        // Deduplication makes a FIFO send safe to repeat.
        let repeatable = queue.fifo.is_some();
        let send = |to, only| async move { Backend::send(to, queue, &picked(all, only)).await };
        let error = |outcome: &Self::Outcome| outcome.as_ref().err().cloned();
        let outcomes = on.backend.call_for_each(deadline, repeatable, error, send).await;
        on.wake();
        on.add_to_estimate(|events, now| {
            let sent = all.iter().zip(outcomes.iter().flatten()).filter(|(_, sent)| sent.is_ok());
            sent.for_each(|(message, _)| events.arrived(now, message.delay_seconds));
        });
        add(&on.counters.sent, outcomes.iter().flatten().filter(|sent| sent.is_ok()).count());
        outcomes
    }
}

pub(super) struct Settles;

impl Operation for Settles {
    type Entry = Settlement;
    type Outcome = Verdict;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.settles
    }

    async fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
    ) -> Result<Vec<Verdict>> {
        Self::settle_and_count(on, queue, deadline, all, true).await
    }
}

/// As `Settles`, but a call whose answer is lost is not repeated.
pub(super) struct SettlesOnce;

impl Operation for SettlesOnce {
    type Entry = Settlement;
    type Outcome = Verdict;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.settles_once
    }

    async fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
    ) -> Result<Vec<Verdict>> {
        Settles::settle_and_count(on, queue, deadline, all, false).await
    }
}

impl Settles {
    async fn settle_and_count(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        all: &[Settlement],
        may_repeat: bool,
    ) -> Result<Vec<Verdict>> {
        let verdicts = on.settle_now(queue, deadline, all, may_repeat).await;
        if queue.fifo.is_some() {
            on.wake();
        }
        let (mut deleted, mut set_aside) = (0, 0);
        for (settlement, verdict) in all.iter().zip(verdicts.iter().flatten()) {
            let counter = match settlement.disposal {
                Disposal::Delete | Disposal::DeleteEvenIfSuperseded => &mut deleted,
                Disposal::SetAside => &mut set_aside,
            };
            if *verdict == Verdict::Done {
                *counter += 1;
                on.add_to_estimate(|events, now| events.removed(now, true));
            }
        }
        on.count_settled(deleted, set_aside);
        verdicts
    }
}

pub(super) struct Changes;

impl Operation for Changes {
    type Entry = VisibilityChange;
    type Outcome = Verdict;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.changes
    }

    async fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        all: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let change = |to, only| async move {
            Backend::change_visibility(to, queue, &picked(all, only)).await
        };
        let verdicts = on.backend.call_for_each(deadline, true, unsettled, change).await;
        on.add_removed_counts(RemovedCounts::default());
        on.add_to_estimate(|events, now| {
            for (entry, verdict) in all.iter().zip(verdicts.iter().flatten()) {
                match (verdict, entry.change) {
                    (
                        Verdict::Done,
                        Change::HideFor(seconds) | Change::HideEvenIfSuperseded(seconds),
                    ) => events.hidden_again(now, seconds),
                    (Verdict::Done, Change::Undeliver) => events.hidden_again(now, 0),
                    _ => {}
                }
            }
        });
        on.wake();
        verdicts
    }
}

pub(super) struct Counting;

impl Operation for Counting {
    type Entry = ();
    type Outcome = Counts;

    fn batch_queue(client: &QueueClient) -> &BatchQueue<Self> {
        &client.counts
    }

    async fn call(
        on: &QueueClient,
        queue: &Queue,
        deadline: Deadline,
        askers: &[()],
    ) -> Result<Vec<Counts>> {
        let counts =
            on.backend.call_by(deadline, true, |to: &dyn Backend| to.counts(queue)).await?;
        Ok(vec![counts; askers.len()])
    }
}
