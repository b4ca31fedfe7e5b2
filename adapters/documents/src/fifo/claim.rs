//! One round of a FIFO claim. A receive's groups are taken in one commit, with its attempt.

use super::delivery::deliver;
use super::{group, replay};
use crate::batches::side_by_side;
use crate::claim_state::{ClaimState, Overdue, Recipient};
use crate::records::{HEADS, Head, Held, Stored};
use crate::{Commit, Document, Write};
use qferry_contract::assignment::assign_groups;
use qferry_contract::{Fifo, Receive, Result};

/// The first messages of a group, with the head as it was before they were read.
struct Run {
    head: Document<Head>,
    messages: Vec<Document<Stored>>,
}

#[derive(Default)]
struct Survey {
    ready: Vec<Run>,
    overdue: Vec<Run>,
    /// Groups that are listed as ready, but start with a message that has expired or is hidden.
    untidy: Vec<String>,
}

pub async fn claim_round(state: &mut ClaimState<'_>, fifo: Fifo) -> Result<()> {
    let place = state.place;
    let mixed_groups = fifo.mixed_groups && place.layout().joins_groups();
    let fifo = Fifo { mixed_groups, ..fifo };
    let (positions, receives) = state.unserved();
    let Survey { ready, overdue, untidy } = survey(state, fifo, &receives).await?;
    state.cleared = !(overdue.is_empty() && untidy.is_empty());

    let shares = shares(fifo, &ready, &receives);
    let mut ready = ready.into_iter();
    let mut assignments = Vec::new();
    for (at, share) in positions.into_iter().zip(shares) {
        let mut runs: Vec<Run> = ready.by_ref().take(share.len()).collect();
        runs.iter_mut().zip(share).for_each(|(run, count)| run.messages.truncate(count));
        assignments.push((Recipient::Receive(at), runs));
    }
    for run in overdue {
        if state.local_target.is_some() {
            state.to_move.push(Overdue { head: Some(run.head), messages: run.messages });
        } else {
            assignments.push((Recipient::Forwarder, vec![run]));
        }
    }
    assignments.retain(|(_, runs)| {
        !runs.is_empty() && state.admits(runs.iter().flat_map(|run| &run.messages))
    });

    // Before the claims, whose timeouts should not run while this does.
    let tidied = side_by_side(untidy.iter().map(|lane| group::tidy(place, lane))).await;
    state.failure = state.failure.take().or(tidied.into_iter().find_map(Result::err));
    let recipients: Vec<Recipient> = assignments.iter().map(|(recipient, _)| *recipient).collect();
    let outcomes =
        side_by_side(assignments.into_iter().map(|(to, runs)| take(state, to, runs))).await;
    for (recipient, outcome) in recipients.into_iter().zip(outcomes) {
        let won = state.committed(outcome);
        deliver(state, recipient, won);
    }
    Ok(())
}

/// For each receive, how many messages it gets from each of the runs that come next.
fn shares(fifo: Fifo, ready: &[Run], receives: &[Receive]) -> Vec<Vec<usize>> {
    let by_group = ready.iter().enumerate().map(|(at, run)| vec![at; run.messages.len()]).collect();
    let share =
        |assignment: Vec<usize>| assignment.chunk_by(|a, b| a == b).map(<[usize]>::len).collect();
    assign_groups(fifo, by_group, receives).into_iter().map(share).collect()
}

/// One group may fill a receive, so it first reads one group for each receive, and more only if
/// those fall short.
async fn survey(state: &mut ClaimState<'_>, fifo: Fifo, receives: &[Receive]) -> Result<Survey> {
    let place = state.place;
    let sizes = receives.iter().map(|receive| receive.max_messages);
    let (wanted, largest) = (sizes.clone().sum::<usize>(), sizes.max().unwrap_or(1));
    let each = if fifo.group_batches { largest } else { 1 };
    let needed = if fifo.mixed_groups { wanted } else { receives.len() };
    let found = state.front_of(place.list(HEADS), needed).await?;
    let found = found.iter().map(Document::decode::<Head>).collect::<Result<_>>()?;
    let mut line = state.ready_candidates(found, needed, |head| head.due).into_iter().take(needed);

    let (mut survey, mut step) = (Survey::default(), receives.len());
    while step > 0 && line.len() > 0 && state.failure.is_none() {
        let heads: Vec<_> = line.by_ref().take(step).collect();
        let by_group = heads.iter().map(|head| group::first_messages(place, &head.data, each));
        let by_group = side_by_side(by_group).await;
        for (head, messages) in heads.into_iter().zip(by_group) {
            // If one throttled read failed them all, a claim over many groups would hardly ever
            // succeed.
            match messages {
                Ok(messages) => survey.add(state, Run { head, messages }),
                Err(error) => state.failure = Some(error),
            }
        }
        let assigned: usize = shares(fifo, &survey.ready, receives).iter().flatten().sum();
        let mean = (assigned / survey.ready.len().max(1)).max(1);
        step = (wanted - assigned).div_ceil(mean);
    }
    Ok(survey)
}

impl Survey {
    /// Cuts a run at the first message that is hidden or expired, or that differs from the run's
    /// first in being overdue.
    fn add(&mut self, state: &ClaimState<'_>, mut run: Run) {
        let (now, cutoff) = (state.place.now(), state.place.cutoff());
        let overdue = run.messages.first().is_some_and(|it| state.is_overdue(&it.data.lease));
        let goes = |Stored { lease, sent, .. }: &Stored| {
            lease.visible_at <= now && *sent > cutoff && state.is_overdue(lease) == overdue
        };
        let count = run.messages.iter().take_while(|message| goes(&message.data)).count();
        run.messages.truncate(count);
        match (count, overdue) {
            (0, _) => self.untidy.push(run.head.data.of),
            (_, true) => self.overdue.push(run),
            (_, false) => self.ready.push(run),
        }
    }
}

async fn take(
    state: &ClaimState<'_>,
    recipient: Recipient,
    mut runs: Vec<Run>,
) -> Result<Option<Vec<Document<Stored>>>> {
    let place = state.place;
    let all: Vec<_> = runs.iter().flat_map(|run| run.messages.clone()).collect();
    // Bodies are read first, so that a failure leaves nothing hidden.
    let mut filled = place.with_envelopes(&all).await?;
    let now = place.now();
    let stored = runs.iter_mut().flat_map(|run| &mut run.messages);
    for (message, filled) in stored.zip(&mut filled) {
        state.lease_to(recipient, &mut message.data.lease, now);
        filled.data.lease = message.data.lease;
    }
    let mut writes: Vec<Write> = Vec::new();
    for Run { mut head, messages } in runs {
        head.data.hold(messages.iter().map(Held::of).collect(), now);
        writes.push(place.put(&head));
    }
    writes.extend(replay::record(state, recipient, &filled));
    Ok((place.documents.commit(writes).await? == Commit::Applied).then_some(filled))
}
