//! Beginning moves: every queue is checked before any is changed.

use crate::decision::{Action, check_answers, decide, describe};
use crate::estate::Estate;
use crate::origin::Unknown;
use crate::rejection::{Rejection, Result, or_refusal, refuse_if_any};
use crate::state::{MOST_MOVES, Moves};
use qferry_contract::random;
use qferry_control::records::Placement;
use qferry_engine::queue::LiveQueue;
use qferry_engine::routes::Choice;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// How often a queue's move is decided again because the queue changed meanwhile.
const ATTEMPTS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub to: String,
    pub profile: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
    /// Moves a queue even if a Lambda function that polls it at AWS then gets nothing.
    #[serde(default)]
    pub leave_triggers: bool,
}

/// What was asked for one queue.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub profile: Option<String>,
    pub leave_triggers: bool,
}

/// The queues that were named.
pub(crate) type Wanted = BTreeMap<FullName, Asked>;

/// Moves these queues with their families. Returns what the operator should know.
pub async fn begin(moves: &Moves, names: &[FullName], request: &Request) -> Result<Vec<String>> {
    let asked = Asked { profile: request.profile.clone(), leave_triggers: request.leave_triggers };
    let wanted = names.iter().map(|name| (name.clone(), asked.clone())).collect();
    begin_wanted(moves, &wanted, &request.to, request.dry_run).await
}

pub(crate) async fn begin_wanted(
    moves: &Moves,
    wanted: &Wanted,
    to: &str,
    dry_run: bool,
) -> Result<Vec<String>> {
    if !dry_run {
        moves.refuse_if_passive()?;
    }
    let (families, notes) = check_all(moves, wanted, to, dry_run).await?;
    for family in families.iter().filter(|_| !dry_run) {
        // Dead-letter queues move first. One can take dead letters at both placements while its
        // source queues catch up.
        for member in family.iter().rev() {
            begin_one(moves, member, to, profile_of(wanted, member), family).await?;
        }
    }
    moves.wake_signal.notify_one();
    Ok(notes)
}

fn profile_of<'a>(wanted: &'a Wanted, member: &FullName) -> Option<&'a str> {
    wanted.get(member)?.profile.as_deref()
}

/// Returns the families, and the notes on their members.
async fn check_all(
    moves: &Moves,
    wanted: &Wanted,
    to: &str,
    dry_run: bool,
) -> Result<(Vec<Vec<FullName>>, Vec<String>)> {
    let Estate { families: finder, consumers, origins } = Estate::new(moves, to).await?;
    let (mut families, mut seen) = (Vec::new(), BTreeSet::new());
    let (mut notes, mut refusals, mut new_moves, mut needs_target) =
        (Vec::new(), Vec::new(), 0, false);

    for (name, asked) in wanted {
        let family = finder.of(name).await?;
        let unseen: Vec<_> =
            family.iter().filter(|it| seen.insert(FullName::clone(it))).cloned().collect();
        for member in &unseen {
            let queue = moves.find(member).await?;
            match or_refusal(decide(moves, &queue, to, profile_of(wanted, member)).await)? {
                Ok(action) => {
                    new_moves += usize::from(matches!(action, Action::Begin(_)));
                    needs_target |= matches!(action, Action::Begin(_) | Action::Reverse(_));
                    notes.extend(describe(moves, &queue, &action, to, dry_run));
                    if let Action::Begin(target) = &action {
                        let leaves = wanted.get(member).unwrap_or(asked).leave_triggers;
                        let at_aws = if leaves { None } else { origins.dependants(&queue).await };
                        let objections =
                            consumers.objections(&queue, &target.card, at_aws.as_ref());
                        refusals.extend(
                            objections.iter().map(|why| format!("{member} cannot move: {why}")),
                        );
                        notes.extend(at_aws.filter(|it| it.functions.is_none()).and_then(|mut it| it.unknown.pop()).map(|Unknown { permission, error }| {
                            format!("{member}: a Lambda function that polls it at AWS gets nothing after the cut. Whether there is one is unknown without {permission}: {error}")
                        }));
                    }
                }
                Err(why) => refusals.push(format!("{member} cannot move: {why}")),
            }
        }
        families.extend((!unseen.is_empty()).then_some(family));
    }
    if moves.catalog.store.moves(false, MOST_MOVES).await?.len() + new_moves > MOST_MOVES {
        refusals.push(format!("At most {MOST_MOVES} queues move at once: finish some first."));
    }
    refuse_if_any(&refusals)?;
    if needs_target {
        check_answers(moves, to).await?;
    }
    Ok((families, notes))
}

async fn begin_one(
    moves: &Moves,
    name: &FullName,
    to: &str,
    profile: Option<&str>,
    family: &[FullName],
) -> Result<()> {
    let mut allotted = None;
    for _ in 0..ATTEMPTS {
        let queue = moves.find(name).await?;
        let action = decide(moves, &queue, to, profile).await?;
        if carry_out(moves, &queue, action, family, &mut allotted).await? {
            return Ok(());
        }
    }
    Err(Rejection::Outage(format!("{name} keeps changing")))
}

/// `allotted` keeps a new placement for the next attempt, since some backends have a fixed number
/// of resources to give out.
async fn carry_out(
    moves: &Moves,
    queue: &LiveQueue,
    action: Action,
    family: &[FullName],
    allotted: &mut Option<Placement>,
) -> qferry_contract::Result<bool> {
    let catalog = &moves.catalog;
    let target = match (action, &*allotted) {
        (Action::Nothing, _) => return Ok(true),
        (Action::CallOff, _) => return moves.call_off_move(queue, family).await,
        (Action::Reverse(source), _) => source,
        (Action::Begin(_), Some(placement)) => placement.clone(),
        (Action::Begin(Choice { backend, card, tolerate }), None) => {
            let (id, client) = (random::id(), catalog.backends.get(&backend)?);
            let resource = client.call(true, |to| to.allot(queue.record.name.short(), id)).await?;
            let (profile, epoch) = (card.name.clone(), queue.placement.epoch + 1);
            allotted.insert(Placement { id, backend, profile, tolerate, resource, epoch }).clone()
        }
    };
    moves.begin_move(queue, target, family).await
}
