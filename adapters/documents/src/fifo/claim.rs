//! One round of a FIFO claim. A receive's groups are taken in one commit, with its attempt.

use super::{group, replay};
use crate::batches::side_by_side;
use crate::claims::{Table, Taker};
use crate::records::{HEADS, Head, Held, Layout, Stored};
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
    /// Groups that are in line, but start with a message that has expired or is hidden.
    untidy: Vec<String>,
}

pub async fn claim_round(table: &mut Table<'_>, fifo: Fifo) -> Result<()> {
    let place = table.place;
    // A commit cannot span partitions.
    let mixed_groups = fifo.mixed_groups && place.layout() == Layout::OnePartition;
    let fifo = Fifo { mixed_groups, ..fifo };
    let (positions, receives) = table.unserved();
    let Survey { ready, overdue, untidy } = survey(table, fifo, &receives).await?;
    table.cleared = !(overdue.is_empty() && untidy.is_empty());

    let shares = shares(fifo, &ready, &receives);
    let mut ready = ready.into_iter();
    let mut hands = Vec::new();
    for (at, share) in positions.into_iter().zip(shares) {
        let mut runs: Vec<Run> = ready.by_ref().take(share.len()).collect();
        runs.iter_mut().zip(share).for_each(|(run, count)| run.messages.truncate(count));
        hands.push((Taker::Receive(at), runs));
    }
    hands.extend(overdue.into_iter().map(|run| (Taker::Forwarder, vec![run])));
    hands.retain(|(_, runs)| {
        !runs.is_empty() && table.admits(runs.iter().flat_map(|run| &run.messages))
    });

    // Before the claims, whose timeouts should not run while this does.
    let tidied = side_by_side(untidy.iter().map(|lane| group::tidy(place, lane))).await;
    table.failure = table.failure.take().or(tidied.into_iter().find_map(Result::err));
    let takers: Vec<Taker> = hands.iter().map(|(taker, _)| *taker).collect();
    let outcomes = side_by_side(hands.into_iter().map(|(to, runs)| take(table, to, runs))).await;
    for (taker, outcome) in takers.into_iter().zip(outcomes) {
        let won = table.winnings(outcome);
        hand_over(table, taker, won);
    }
    Ok(())
}

pub(super) fn hand_over(table: &mut Table<'_>, taker: Taker, messages: Vec<Document<Stored>>) {
    for message in messages {
        let head = message.data.lane.as_ref().map(|lane| group::head_key(table.place, lane).id);
        table.taken.extend(head);
        table.hand_over(taker, message);
    }
}

/// For each receive, how many messages it gets from each of the runs that come next.
fn shares(fifo: Fifo, ready: &[Run], receives: &[Receive]) -> Vec<Vec<usize>> {
    let lanes = ready.iter().enumerate().map(|(at, run)| vec![at; run.messages.len()]).collect();
    let share = |hand: Vec<usize>| hand.chunk_by(|a, b| a == b).map(<[usize]>::len).collect();
    assign_groups(fifo, lanes, receives).into_iter().map(share).collect()
}

/// One group may fill a receive, so it looks into a group for each, and into more if they do not.
async fn survey(table: &mut Table<'_>, fifo: Fifo, receives: &[Receive]) -> Result<Survey> {
    let place = table.place;
    let sizes = receives.iter().map(|receive| receive.max_messages);
    let (wanted, largest) = (sizes.clone().sum::<usize>(), sizes.max().unwrap_or(1));
    let each = if fifo.group_batches { largest } else { 1 };
    let needed = if fifo.mixed_groups { wanted } else { receives.len() };
    let found = place.documents.find_as::<Head>(table.front_of(place.list(HEADS), needed)).await?;
    let mut line = table.line_up(found, needed, |head| head.due).into_iter().take(needed);

    let (mut survey, mut step) = (Survey::default(), receives.len());
    while step > 0 && line.len() > 0 && table.failure.is_none() {
        let heads: Vec<_> = line.by_ref().take(step).collect();
        let lanes = heads.iter().map(|head| group::first_messages(place, &head.data, each));
        let lanes = side_by_side(lanes).await;
        for (head, messages) in heads.into_iter().zip(lanes) {
            // If one 429 spoiled them all, a wide claim would hardly ever get through.
            match messages {
                Ok(messages) => survey.add(table, Run { head, messages }),
                Err(error) => table.failure = Some(error),
            }
        }
        let dealt: usize = shares(fifo, &survey.ready, receives).iter().flatten().sum();
        let mean = (dealt / survey.ready.len().max(1)).max(1);
        step = (wanted - dealt).div_ceil(mean);
    }
    Ok(survey)
}

impl Survey {
    /// Cuts a run at the first message that cannot go where its first one goes.
    fn add(&mut self, table: &Table<'_>, mut run: Run) {
        let (now, cutoff) = (table.place.now(), table.place.cutoff());
        let overdue = run.messages.first().is_some_and(|it| table.is_overdue(&it.data.lease));
        let goes = |Stored { lease, sent, .. }: &Stored| {
            lease.visible_at <= now && *sent > cutoff && table.is_overdue(lease) == overdue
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
    table: &Table<'_>,
    taker: Taker,
    mut runs: Vec<Run>,
) -> Result<Option<Vec<Document<Stored>>>> {
    let place = table.place;
    let all: Vec<_> = runs.iter().flat_map(|run| run.messages.clone()).collect();
    // Bodies are read first, so that a failure leaves nothing hidden.
    let mut filled = place.with_envelopes(&all).await?;
    let now = place.now();
    let stored = runs.iter_mut().flat_map(|run| &mut run.messages);
    for (message, filled) in stored.zip(&mut filled) {
        table.lease_to(taker, &mut message.data.lease, now);
        filled.data.lease = message.data.lease;
    }
    let mut writes: Vec<Write> = Vec::new();
    for Run { mut head, messages } in runs {
        head.data.hold(messages.iter().map(Held::of).collect(), now);
        writes.push(place.put(&head));
    }
    writes.extend(replay::record(table, taker, &filled));
    Ok((place.documents.commit(writes).await? == Commit::Applied).then_some(filled))
}
