//! Claims: find what is ready, dead-letter what was received too often, and assign the rest to the
//! receives.

use crate::send::ingest_into;
use crate::{Group, Row, Scope, Tables, groups, handover, replay};
use qferry_contract::assignment::{assign_fairly, assign_groups};
use qferry_contract::dedup::ingest_key;
use qferry_contract::lease::Lease;
use qferry_contract::{Claim, Claimed, Delivery, Error, Fifo, Ingested, Queue, Result};
use std::collections::BTreeSet;
use std::time::Duration;

/// A round that only dead-letters messages or skips groups is followed by another, up to this many
/// in one transaction.
const ROUNDS: usize = 8;

/// How long the gateway has to forward a dead letter before another claim finds it.
const FORWARDING_SECONDS: u32 = 30;

/// How many groups a claim looks at while some may be held back.
const GROUPS_UNDER_HOLD: usize = 64;

/// Locked groups, and for each the messages that could be delivered now.
#[derive(Default)]
struct Ready {
    groups: Vec<Group>,
    by_group: Vec<Vec<Row>>,
}

pub async fn claim(tables: &mut impl Tables, queue: &Queue, claim: &Claim) -> Result<Claimed> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let mut claimed = Claimed::default();
    let mut assignments = replay::repeat(tables, scope, &claim.receives).await?;
    let unserved =
        claim.receives.iter().zip(&assignments).filter(|(_, assignment)| assignment.is_empty());
    let receives = unserved.map(|(receive, _)| receive.clone()).collect();
    let rest = Claim { receives, redrive: claim.redrive.clone(), ..*claim };
    if !rest.receives.is_empty() {
        let assigned = assign(tables, queue, scope, &rest, &mut claimed).await?;
        for (assignment, assigned) in
            assignments.iter_mut().filter(|assignment| assignment.is_empty()).zip(assigned)
        {
            *assignment = assigned;
        }
    }
    replay::remember(tables, scope, &claim.receives, &assignments).await?;

    if assignments.iter().any(Vec::is_empty) {
        claimed.next_due = tables.next_due(scope).await?.map(|due| scope.time_until(due));
    }
    let sizes: Vec<usize> = assignments.iter().map(Vec::len).collect();
    let rows: Vec<Row> = assignments.into_iter().flatten().collect();
    let mut deliveries = with_envelopes(tables, scope, rows).await?.into_iter();
    claimed.deliveries =
        sizes.into_iter().map(|size| deliveries.by_ref().take(size).collect()).collect();
    Ok(claimed)
}

impl Scope {
    pub fn time_until(self, due: qferry_contract::Micros) -> Duration {
        Duration::from_micros(due.saturating_sub(self.now).try_into().unwrap_or(0))
    }
}

async fn assign(
    tables: &mut impl Tables,
    queue: &Queue,
    scope: Scope,
    claim: &Claim,
    claimed: &mut Claimed,
) -> Result<Vec<Vec<Row>>> {
    for _ in 0..ROUNDS {
        let Ready { groups, by_group } = match queue.fifo {
            Some(fifo) => ready_groups(tables, queue, scope, fifo, claim).await?,
            None => ready_tenants(tables, scope, claim).await?,
        };
        let mut assignments = match queue.fifo {
            Some(fifo) => assign_groups(fifo, by_group, &claim.receives),
            None => assign_fairly(by_group, &claim.receives),
        };
        keep_to_budget(&mut assignments);
        let nothing_ready = assignments.iter().all(Vec::is_empty);
        if dead_letter(tables, scope, claim, &assignments, claimed).await?
            || (nothing_ready && !groups.is_empty())
        {
            groups::refresh(tables, scope, &groups, &BTreeSet::new()).await?;
            if claimed.overdue.is_empty() {
                continue;
            }
            break;
        }
        if !nothing_ready {
            deliver(tables, scope, claim, &mut assignments, &groups).await?;
        }
        return Ok(assignments);
    }
    Ok(Vec::new())
}

/// One group may fill a receive, so it first locks one group for each receive, and more only if
/// those fall short.
async fn ready_groups(
    tables: &mut impl Tables,
    queue: &Queue,
    scope: Scope,
    fifo: Fifo,
    claim: &Claim,
) -> Result<Ready> {
    let largest = claim.receives.iter().map(|receive| receive.max_messages).max().unwrap_or(1);
    let each = if fifo.group_batches { largest } else { 1 };
    let mut ready = Ready::default();
    let mut limit = claim.receives.len().max(queue.hold.as_ref().map_or(0, |_| GROUPS_UNDER_HOLD));
    for _ in 0..2 {
        let groups = tables.lock_ready_groups(scope, &ready.groups, limit).await?;
        let line_is_empty = groups.len() < limit;
        let by_group = visible_heads(tables, scope, &groups, each).await?;
        let (groups, by_group) =
            handover::keep_back(tables, scope, queue, groups, by_group).await?;
        ready.by_group.extend(by_group);
        ready.groups.extend(groups);
        limit = claim.wanted().saturating_sub(ready.by_group.iter().map(Vec::len).sum());
        if line_is_empty || limit == 0 || !fifo.mixed_groups {
            break;
        }
    }
    Ok(ready)
}

async fn ready_tenants(tables: &mut impl Tables, scope: Scope, claim: &Claim) -> Result<Ready> {
    let wanted = claim.wanted();
    let groups = tables.lock_ready_groups(scope, &[], wanted).await?;
    // Each tenant is read up to four times its even share, so that a busy tenant can fill what
    // quiet ones leave.
    let each = (4 * wanted.div_ceil(groups.len().max(1))).min(wanted + 1 - groups.len());
    let mut by_group = visible_heads(tables, scope, &groups, each).await?;
    // Messages with no tenant count as one more tenant, which goes first in every other claim.
    let position = if claim.serial.is_multiple_of(2) { 0 } else { by_group.len() };
    by_group.insert(position, tables.lock_ungrouped(scope, wanted).await?);
    Ok(Ready { groups, by_group })
}

/// Each group's messages up to the first hidden one.
async fn visible_heads(
    tables: &mut impl Tables,
    scope: Scope,
    groups: &[Group],
    each: usize,
) -> Result<Vec<Vec<Row>>> {
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    let mut by_group = tables.heads(scope, groups, each).await?;
    for of_group in &mut by_group {
        let visible = of_group.iter().take_while(|row| row.lease.visible_at <= scope.now).count();
        of_group.truncate(visible);
    }
    Ok(by_group)
}

fn keep_to_budget(assignments: &mut [Vec<Row>]) {
    let mut bytes = 0;
    for assignment in assignments {
        if bytes >= Claim::BYTE_BUDGET {
            assignment.clear();
        }
        bytes += assignment.iter().map(|row| u64::from(row.envelope_bytes)).sum::<u64>();
    }
}

/// Takes overdue messages out of the way, and says whether there were any.
async fn dead_letter(
    tables: &mut impl Tables,
    scope: Scope,
    claim: &Claim,
    assignments: &[Vec<Row>],
    claimed: &mut Claimed,
) -> Result<bool> {
    let Some(redrive) = &claim.redrive else { return Ok(false) };
    let overdue: Vec<&Row> = assignments
        .iter()
        .flatten()
        .filter(|row| row.lease.receives >= redrive.max_receives)
        .collect();
    if overdue.is_empty() {
        return Ok(false);
    }
    let Some(target) = &redrive.local_target else {
        let mut held: Vec<Row> = overdue.into_iter().cloned().collect();
        held.iter_mut().for_each(|row| row.lease.hold(scope.now, FORWARDING_SECONDS));
        let rows: Vec<&Row> = held.iter().collect();
        tables.save_leases(scope, &rows).await?;
        claimed.overdue = with_envelopes(tables, scope, held).await?;
        return Ok(true);
    };
    // With its dead-letter queue deleted, a queue goes on delivering.
    let Some(target_scope) = tables.enter(target).await? else { return Ok(false) };
    let envelopes = tables.envelopes(scope, &overdue).await?;
    let mut dead_letters = Vec::with_capacity(overdue.len());
    for (row, envelope) in overdue.iter().zip(envelopes) {
        let message = Row::clone(row).into_message(envelope);
        let message =
            message.into_dead_letter(&redrive.source_arn, target.fifo.is_some(), scope.now);
        dead_letters.push(Ingested { message, not_before: None });
    }
    tables.delete(scope, &overdue).await?;
    // They leave their source in this transaction, so no deduplication record needs to be kept.
    ingest_into(tables, target, target_scope, &dead_letters, ingest_key, 0).await?;
    claimed.dead_lettered.extend(dead_letters.iter().map(|letter| letter.message.id));
    Ok(true)
}

async fn deliver(
    tables: &mut impl Tables,
    scope: Scope,
    claim: &Claim,
    assignments: &mut [Vec<Row>],
    held: &[Group],
) -> Result<()> {
    let hide = if claim.uncounted { Lease::hold } else { Lease::deliver };
    for (receive, assignment) in claim.receives.iter().zip(assignments.iter_mut()) {
        assignment
            .iter_mut()
            .for_each(|row| hide(&mut row.lease, scope.now, receive.visibility_seconds));
    }
    let rows: Vec<&Row> = assignments.iter().flatten().collect();
    tables.save_leases(scope, &rows).await?;
    let served: BTreeSet<&str> = rows.iter().filter_map(|row| row.group.as_deref()).collect();
    groups::refresh(tables, scope, held, &served).await
}

async fn with_envelopes(
    tables: &mut impl Tables,
    scope: Scope,
    rows: Vec<Row>,
) -> Result<Vec<Delivery>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let wanted: Vec<&Row> = rows.iter().collect();
    let envelopes = tables.envelopes(scope, &wanted).await?;
    Ok(rows.into_iter().zip(envelopes).map(|(row, bytes)| row.into_delivery(bytes)).collect())
}
