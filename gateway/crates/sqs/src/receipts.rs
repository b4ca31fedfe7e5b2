//! `DeleteMessage`, `ChangeMessageVisibility`, and their batches.

use crate::call::Call;
use crate::handle::{Handle, wrapped_millis};
use crate::state::Sqs;
use crate::steps::{Step, apply_locally};
use qferry_contract::Receipt;
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{ErrorKind, Verdict};
use qferry_engine::audit;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Demand;
use qferry_rules::accounts::FullName;
use qferry_rules::batch::{self, BatchRequest, BatchResult};
use qferry_rules::error::{Code, Result, invalid, missing};
use qferry_rules::params::{Done, Int, in_range};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use uuid::Uuid;

/// A single call, or an entry of a batch.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct WithHandle {
    queue_url: Option<String>,
    id: String,
    receipt_handle: Option<String>,
    visibility_timeout: Option<Int>,
}

#[derive(Clone, Copy)]
enum Action {
    Delete,
    ChangeVisibility,
}

#[derive(Clone, Copy)]
enum Form {
    Single,
    Batch,
}

impl Form {
    /// In a batch, every stale handle gets the same code, because gocloud.dev stops its subscriber
    /// on any other.
    fn stale(self, code_when_single: Code) -> Code {
        match self {
            Self::Single => code_when_single,
            Self::Batch => Code::InvalidReceiptHandle,
        }
    }
}

pub async fn delete_message(call: &Call<'_>, request: WithHandle) -> Result<Done> {
    single(call, Action::Delete, request).await
}

pub async fn change_message_visibility(call: &Call<'_>, request: WithHandle) -> Result<Done> {
    single(call, Action::ChangeVisibility, request).await
}

pub async fn delete_message_batch(
    call: &Call<'_>,
    request: BatchRequest<WithHandle>,
) -> Result<BatchResult<Done>> {
    many(call, Action::Delete, request).await
}

pub async fn change_message_visibility_batch(
    call: &Call<'_>,
    request: BatchRequest<WithHandle>,
) -> Result<BatchResult<Done>> {
    many(call, Action::ChangeVisibility, request).await
}

async fn single(call: &Call<'_>, action: Action, request: WithHandle) -> Result<Done> {
    let work = |queue| act(call, action, Form::Single, queue, std::slice::from_ref(&request));
    batch::only(call.on_queue(request.queue_url.as_deref(), work).await?)
}

async fn many(
    call: &Call<'_>,
    action: Action,
    request: BatchRequest<WithHandle>,
) -> Result<BatchResult<Done>> {
    let entries = request.entries.0;
    let work = |queue| async {
        batch::check_ids(entries.iter().map(|entry| entry.id.as_str()))?;
        act(call, action, Form::Batch, queue, &entries).await
    };
    let outcomes = call.on_queue(request.queue_url.as_deref(), work).await?;
    Ok(BatchResult::of(entries.into_iter().map(|entry| entry.id), outcomes))
}

async fn act(
    call: &Call<'_>,
    action: Action,
    form: Form,
    queue: Arc<LiveQueue>,
    entries: &[WithHandle],
) -> Result<Vec<Result<Done>>> {
    let handles = open_handles(call, &queue, entries).await?;
    let check = |(handle, entry): (Result<Handle>, _)| {
        let Handle { placement, message_id, owner, issued_at, receipt } = handle?;
        let hide_for = match action {
            Action::Delete => None,
            Action::ChangeVisibility => {
                Some(new_timeout(queue.side_at(placement).unwrap_or(&queue), entry)?)
            }
        };
        let owner = owner.filter(|owner| Some(*owner) != call.sqs.peers.address);
        let step = Step { receipt: receipt.0, hide_for };
        Ok(((Place { placement, owner }, step), (hide_for, issued_at, message_id)))
    };
    let checked = handles.into_iter().zip(entries).map(check).collect();
    let verdicts = batch::call_with_valid(checked, |all| apply(call, &queue, all)).await?;
    let now = wrapped_millis(queue.now());
    queue.observe(|usage| {
        for done in verdicts.iter().flatten() {
            match done {
                (Verdict::Done, (Some(seconds), ..)) => usage.hidden_again(*seconds),
                (Verdict::Done, (None, Some(then), _)) => {
                    usage.settled_after(now.wrapping_sub(*then))
                }
                _ => {}
            }
        }
        if matches!(action, Action::Delete) {
            usage.called_with(entries.len());
        }
    });
    let done = verdicts.iter().flatten().filter(|(verdict, _)| *verdict == Verdict::Done);
    audit::note_messages(done.filter_map(|(_, (.., message_id))| *message_id));
    let fifo = queue.attributes.fifo;
    Ok(verdicts.into_iter().map(|verdict| answer(action, form, fifo, verdict?.0)).collect())
}

/// Where a receipt can be used. It has an owner if that is another replica.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    placement: Uuid,
    owner: Option<SocketAddr>,
}

/// For a consumer inside the gateway: deletes messages that it claimed at `placement`, or hides them.
pub async fn settle_own(
    sqs: &Sqs,
    name: &FullName,
    placement: Uuid,
    receipts: &[Receipt],
    hide_for: Option<u32>,
) -> Result<Vec<Verdict>> {
    let (call, place) =
        (&Call::by_operator(sqs, "DeleteMessage"), Place { placement, owner: None });
    let steps =
        || receipts.iter().map(|it| (place, Step { receipt: it.0.clone(), hide_for })).collect();
    call.on_queue(
        Some(name.as_str()),
        |queue| async move { Ok(apply(call, &queue, steps()).await?) },
    )
    .await
}

/// Takes each step at the placement that issued its receipt, here or at the replica that owns it.
async fn apply(
    call: &Call<'_>,
    queue: &LiveQueue,
    steps: Vec<(Place, Step)>,
) -> qferry_contract::Result<Vec<Verdict>> {
    let here = Place { placement: queue.placement.id, owner: None };
    if steps.iter().all(|(place, _)| *place == here) {
        return apply_locally(queue, steps.into_iter().map(|(_, step)| step).collect()).await;
    }
    let mut by_place = BTreeMap::<_, (Vec<usize>, Vec<Step>)>::new();
    for (at, (place, step)) in steps.into_iter().enumerate() {
        by_place.entry(place).or_default().extend([(at, step)]);
    }
    let shares = by_place.into_iter().map(async |(place, (positions, steps))| {
        let verdicts = match (queue.side_at(place.placement), place.owner) {
            (Some(side), Some(owner)) => Ok(call.sqs.peers.forward(owner, side, steps).await),
            (Some(side), None) => apply_locally(side, steps).await,
            (None, _) => Err(qferry_contract::Error::fenced()),
        };
        let verdicts = match place.placement == here.placement {
            true => verdicts?,
            false => left_behind(queue, verdicts, positions.len())?,
        };
        qferry_contract::Result::Ok(positions.into_iter().zip(verdicts))
    });
    let shares = Box::pin(futures::future::try_join_all(shares)).await?;
    Ok(shares.into_iter().flatten().collect::<BTreeMap<_, _>>().into_values().collect())
}

/// Adjusts the verdicts of a placement that the queue has left, and that may have been retired.
fn left_behind(
    queue: &LiveQueue,
    verdicts: qferry_contract::Result<Vec<Verdict>>,
    count: usize,
) -> qferry_contract::Result<Vec<Verdict>> {
    // A message that is gone may have been copied, and a FIFO consumer must not think it deleted.
    let gone = if queue.attributes.fifo { Verdict::Lapsed } else { Verdict::Gone };
    match verdicts {
        Err(error) if error.kind == ErrorKind::Fenced => Ok(vec![gone; count]),
        verdicts => Ok(verdicts?
            .into_iter()
            .map(|it| if it == Verdict::Gone { gone } else { it })
            .collect()),
    }
}

async fn open_handles(
    call: &Call<'_>,
    queue: &LiveQueue,
    entries: &[WithHandle],
) -> Result<Vec<Result<Handle>>> {
    let mut foreign = false;
    let open = |entry: &WithHandle| {
        let handle = entry.receipt_handle.as_deref().filter(|handle| !handle.is_empty());
        let handle = call.sqs.handles.open(handle.ok_or_else(|| missing("ReceiptHandle"))?)?;
        if queue.record.all_placements().any(|placement| placement.id == handle.placement)
            || queue.record.moving.former.contains(&handle.placement)
        {
            return Ok(handle);
        }
        foreign = true;
        Err(Code::InvalidReceiptHandle
            .because("ReceiptHandle is from another queue, or an earlier one of this name."))
    };
    let receipts = entries.iter().map(open).collect();
    // The handle may be from a newer placement or incarnation that this replica has not read yet.
    if foreign {
        let current = Box::pin(call.sqs.catalog.fresh(&queue.record.name)).await?;
        if current.is_none_or(|current| current.placement.id != queue.placement.id) {
            return Err(qferry_contract::Error::fenced().into());
        }
    }
    Ok(receipts)
}

fn new_timeout(queue: &LiveQueue, entry: &WithHandle) -> Result<u32> {
    let seconds = in_range("VisibilityTimeout", entry.visibility_timeout, 0..=MAX_HIDDEN_SECONDS)?;
    let seconds = seconds.ok_or_else(|| missing("VisibilityTimeout"))?;
    queue.require(Demand::VisibilityChange(seconds))?;
    Ok(seconds)
}

fn answer(action: Action, form: Form, fifo: bool, verdict: Verdict) -> Result<Done> {
    match (verdict, action) {
        (Verdict::Done, _) | (Verdict::Gone, Action::Delete) => Ok(Done {}),
        (Verdict::Superseded, Action::Delete) if !fifo => Ok(Done {}),
        (Verdict::Superseded, Action::ChangeVisibility) if !fifo => Err(form.stale(Code::MessageNotInflight)
            .because("The message was received again; only the newest ReceiptHandle holds it.")),
        // taskiq-sqs looks for the words "receipt handle has expired".
        (Verdict::Superseded | Verdict::Lapsed, _) => Err(form.stale(Code::InvalidParameter).because(
            "The receipt handle has expired: its visibility timeout ran out, or its lock was lost.",
        )),
        (Verdict::Unsettled, _) => {
            Err(Code::Unavailable.because("The store did not answer for this receipt. Try again."))
        }
        (Verdict::Gone, Action::ChangeVisibility) => {
            Err(form.stale(Code::InvalidParameter).because("ReceiptHandle names a message that does not exist any more."))
        }
        (Verdict::TooLong { seconds_left }, _) => Err(invalid(format!(
            "VisibilityTimeout may be at most {seconds_left} now: \
             a receive hides a message for {MAX_HIDDEN_SECONDS} seconds in all."
        ))),
    }
}
