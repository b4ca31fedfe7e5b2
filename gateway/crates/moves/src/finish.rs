//! Asking sweeps to end.
//!
//! A request counts only while its entry in the control store lasts. The command keeps renewing
//! that entry, so a command that is interrupted has no effect later.

use crate::origin::Origins;
use crate::rejection::{Rejection, Result, refuse_if_any};
use crate::state::{AT_ONCE, Moves};
use futures::{StreamExt, TryStreamExt, stream};
use qferry_contract::{KeyValueStore, random};
use qferry_control::Store;
use qferry_control::records::{Finish, Move};
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use uuid::Uuid;

/// How long a finish is waited for, unless the operator says otherwise.
pub const USUAL_TIMEOUT_SECONDS: u32 = 1200;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// Names the request, so that it can be renewed or withdrawn.
    pub id: Uuid,
    /// How long it counts unless it is renewed.
    pub seconds: u32,
    /// Each source that an AWS service may still send to becomes an inlet.
    pub keep_inlet: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self { id: random::id(), seconds: USUAL_TIMEOUT_SECONDS, keep_inlet: false }
    }
}

fn key(id: Uuid) -> String {
    format!("finish/{id}")
}

/// Makes the request count for its `seconds` from now. With none, it is withdrawn.
pub async fn renew(store: &Store, request: &Request) -> qferry_contract::Result<()> {
    store
        .write(&[(key(request.id), String::new())], Duration::from_secs(request.seconds.into()))
        .await
}

/// The request on this move, if it still counts. An inlet whose closing has lapsed is to be an inlet
/// again.
pub(crate) async fn wanted(store: &Store, task: &Move) -> qferry_contract::Result<Option<Finish>> {
    let Some(finish) = task.finish else { return Ok(None) };
    if !store.unexpired_keys(&key(finish.id)).await?.is_empty() {
        return Ok(Some(finish));
    }
    Ok(task.closes_inlet.then_some(Finish { keeps_inlet: true, ..finish }))
}

/// Asks these moves to end, or none of them if one may not. With `keep_inlet`, the source of the
/// queue that was `named` becomes an inlet whoever sends to it.
pub async fn ask(
    moves: &Moves,
    all: &[Move],
    named: Option<&FullName>,
    request: &Request,
) -> Result<()> {
    moves.refuse_if_passive()?;
    let (origins, running) = (Origins::default(), || all.iter().filter(|task| !task.ended));
    let checks: Vec<_> = running()
        .map(|task| {
            keeps_inlet(moves, &origins, task, named == Some(&task.queue), request.keep_inlet)
        })
        .collect();
    let checked: Vec<_> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
    refuse_if_any(&checked.iter().filter_map(|it| it.clone().err()).collect::<Vec<_>>())?;
    apply(&moves.catalog.store, running().zip(checked.into_iter().flatten()).collect(), request)
        .await
}

/// Each move comes with whether its source is to become an inlet.
async fn apply(store: &Store, all: Vec<(&Move, bool)>, request: &Request) -> Result<()> {
    renew(store, request).await?;
    for (task, keeps_inlet) in all {
        let finish = Some(Finish { id: request.id, keeps_inlet });
        let ask = |task: &mut Move| std::mem::replace(&mut task.finish, finish) != finish;
        store.update_move(&task.queue, task.id, ask).await?;
    }
    // Writing to many moves takes a while, so the request starts afresh.
    Ok(renew(store, request).await?)
}

/// Whether the move's source is to become an inlet, or why the move may not end.
async fn keeps_inlet(
    moves: &Moves,
    origins: &Origins,
    task: &Move,
    is_named: bool,
    may_keep: bool,
) -> std::result::Result<std::result::Result<bool, String>, Rejection> {
    let (name, from) = (&task.queue, &task.from.backend);
    let Some(queue) = moves.catalog.fresh(name).await? else { return Ok(Ok(false)) };
    let source = queue.sides().find(|side| side.placement.backend == *from);
    let found = match source.filter(|_| queue.record.moving.now.is_some()) {
        Some(source) => origins.senders(source).await,
        None => return Ok(Ok(false)),
    };
    let Some(found) = found else {
        let only_sqs =
            || format!("{name}: only an SQS queue can be an inlet, and {from} has none.");
        return Ok(if may_keep && is_named { Err(only_sqs()) } else { Ok(false) });
    };
    let danger = match found.sending_services() {
        Ok(senders) if senders.is_empty() => None,
        Ok(senders) => {
            Some(format!("{} may still send to its queue on {from}", senders.join(", ")))
        }
        Err(unknown) => {
            let causes: Vec<_> =
                unknown.iter().map(|it| format!("{} ({})", it.error, it.permission)).collect();
            Some(format!(
                "it is unknown who may send to its queue on {from}: {}",
                causes.join("; ")
            ))
        }
    };
    Ok(match danger {
        None if !(may_keep && is_named) => Ok(false),
        Some(danger) if !may_keep => Err(format!(
            "{name} cannot finish: {danger}. End that subscription or take that grant out of the \
             SQS queue's policy, or pass --keep-inlet to go on draining the queue."
        )),
        _ if queue.record.moving.inlet.is_some() => {
            Err(format!("{name} has an inlet already, and can have only one."))
        }
        _ => Ok(true),
    })
}

/// Turns the inlets of these queues into sweeps, and asks those to end whoever still sends to them.
/// Returns those moves.
pub async fn close_inlets(
    moves: &Moves,
    names: &[FullName],
    request: &Request,
) -> Result<Vec<Move>> {
    moves.refuse_if_passive()?;
    let mut closing = Vec::new();
    for name in names {
        let queue = moves.find(name).await?;
        if let Some(inlet) = &queue.record.moving.inlet {
            if queue.record.moving.now.is_some() {
                return Err(Rejection::Refused(format!(
                    "{name} is moving. Close its inlet when that is done."
                )));
            } else if !moves.sweep_inlet(&queue, inlet).await? {
                return Err(Rejection::Outage(format!("{name} has just changed. Ask again.")));
            }
        }
        closing.extend(moves.catalog.store.move_of(name).await?.filter(|task| task.closes_inlet));
    }
    apply(&moves.catalog.store, closing.iter().map(|task| (task, false)).collect(), request)
        .await?;
    moves.wake_signal.notify_one();
    if closing.is_empty() {
        Err(Rejection::Refused("There is no inlet to close.".into()))
    } else {
        Ok(closing)
    }
}
