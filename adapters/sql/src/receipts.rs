//! Calls that come with a receipt: settling, and changing visibility.

use crate::{Group, MessageKey, Proof, Row, Scope, Tables, groups};
use qferry_contract::{
    Change, Disposal, Error, Queue, Reach, Result, Settlement, Verdict, VisibilityChange,
};
use std::collections::{BTreeMap, BTreeSet};

/// The locked messages that a call's receipts name.
struct Held {
    scope: Scope,
    fifo: bool,
    groups: Vec<Group>,
    rows: BTreeMap<MessageKey, Row>,
}

impl Held {
    async fn lock(
        tables: &mut impl Tables,
        queue: &Queue,
        proofs: &[Option<Proof>],
    ) -> Result<Self> {
        let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
        let names: Vec<&str> =
            proofs.iter().filter_map(|proof| proof.as_ref()?.group.as_deref()).collect();
        let groups = groups::lock(tables, scope, &names).await?;
        let mut keys: Vec<MessageKey> = proofs.iter().flatten().map(|proof| proof.key).collect();
        keys.sort_unstable();
        keys.dedup();
        let rows = tables.lock_messages(scope, &keys).await?;
        let rows = rows.into_iter().map(|row| (row.key, row)).collect();
        Ok(Self { scope, fifo: queue.fifo.is_some(), groups, rows })
    }

    /// The message, if the receipt may act on it.
    fn redeem(
        &mut self,
        proof: Option<&Proof>,
        reach: Reach,
    ) -> std::result::Result<&mut Row, Verdict> {
        let proof = proof.ok_or(Verdict::Gone)?;
        let row = self.rows.get_mut(&proof.key).ok_or(Verdict::Gone)?;
        match row.lease.judge(proof.claimed_at, reach, self.fifo, self.scope.now) {
            Verdict::Done => Ok(row),
            stale => Err(stale),
        }
    }
}

pub async fn settle(
    tables: &mut impl Tables,
    queue: &Queue,
    settlements: &[Settlement],
) -> Result<Vec<Verdict>> {
    let proofs: Vec<_> = settlements.iter().map(|one| Proof::from_receipt(&one.receipt)).collect();
    let mut held = Held::lock(tables, queue, &proofs).await?;
    let (mut verdicts, mut removed) = (Vec::new(), Vec::new());
    for (settlement, proof) in settlements.iter().zip(&proofs) {
        let redeemed = held.redeem(proof.as_ref(), settlement.disposal.reach()).map(|row| row.key);
        let row = redeemed.ok().and_then(|key| held.rows.remove(&key));
        removed.extend(row.map(|row| (row, settlement.disposal)));
        verdicts.push(redeemed.err().unwrap_or(Verdict::Done));
    }
    let unreadable = removed.iter().filter(|(_, disposal)| *disposal == Disposal::SetAside);
    let unreadable: Vec<&Row> = unreadable.map(|(row, _)| row).collect();
    if !unreadable.is_empty() {
        tables.copy_aside(held.scope, queue, &unreadable).await?;
    }
    let removed: Vec<&Row> = removed.iter().map(|(row, _)| row).collect();
    tables.delete(held.scope, &removed).await?;
    groups::refresh(tables, held.scope, &held.groups, &BTreeSet::new()).await?;
    Ok(verdicts)
}

pub async fn change_visibility(
    tables: &mut impl Tables,
    queue: &Queue,
    changes: &[VisibilityChange],
) -> Result<Vec<Verdict>> {
    let proofs: Vec<_> = changes.iter().map(|one| Proof::from_receipt(&one.receipt)).collect();
    let mut held = Held::lock(tables, queue, &proofs).await?;
    let now = held.scope.now;
    let (mut verdicts, mut changed) = (Vec::new(), BTreeSet::new());
    for (VisibilityChange { change, .. }, proof) in changes.iter().zip(&proofs) {
        let verdict = match (held.redeem(proof.as_ref(), change.reach()), change) {
            (Err(stale), _) => stale,
            (Ok(row), Change::Undeliver) => {
                row.lease.undeliver(now);
                Verdict::Done
            }
            (Ok(row), hide) => row.lease.hide_for(now, hide.seconds()),
        };
        changed.extend(proof.as_ref().filter(|_| verdict == Verdict::Done).map(|proof| proof.key));
        verdicts.push(verdict);
    }
    let changed: Vec<&Row> = changed.iter().filter_map(|key| held.rows.get(key)).collect();
    tables.save_leases(held.scope, &changed).await?;
    groups::refresh(tables, held.scope, &held.groups, &BTreeSet::new()).await?;
    Ok(verdicts)
}
