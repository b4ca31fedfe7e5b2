//! Deletes and visibility changes.
//!
//! Update Message replaces the pop receipt, and SQS gives a client no new handle. So where the
//! profile allows changes, the key-value store maps a handle's receipt to the current one. A change
//! first records that it is starting, so that if its new receipt is lost, the handle is reported as
//! lost and not as stale.

use crate::account::{Reply, each};
use crate::backend::QueueStorage;
use crate::error::Failure;
use qferry_contract::lease::too_long;
use qferry_contract::{
    Disposal, ErrorKind, Micros, Queue, Receipt, Result, Settlement, Verdict, VisibilityChange,
    seconds,
};
use std::time::Duration;

/// A change that has not recorded its outcome by now never will: its call's deadline is 10 s.
const CHANGE_TAKES: Micros = seconds(10);

/// How long past its timeout a changed receipt still works, if no other receive took the message.
const LATE_SECONDS: u32 = 600;

#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub id: &'a str,
    pub pop: &'a str,
    pub received_at: Micros,
}

impl<'a> Held<'a> {
    pub fn receipt(self) -> Receipt {
        Receipt(format!("{} {} {}", self.id, self.pop, self.received_at).into())
    }

    fn of(receipt: &'a Receipt) -> Self {
        let text = str::from_utf8(&receipt.0).unwrap_or_default();
        let mut words = text.split(' ');
        let mut next = || words.next().unwrap_or_default();
        Self { id: next(), pop: next(), received_at: next().parse().unwrap_or_default() }
    }

    fn key(self, kind: &str) -> String {
        format!("{kind}/{} {}", self.id, self.pop)
    }
}

/// What the key-value store knows of a handle's receipt.
struct Alias {
    pop: String,
    /// When a change of `pop` began, if its outcome is not recorded.
    changing_since: Option<Micros>,
}

impl QueueStorage {
    async fn aliases(&self, queue: &Queue, held: &[Held<'_>]) -> Result<Vec<Alias>> {
        let keys: Vec<_> =
            held.iter().flat_map(|one| [one.key("pop"), one.key("changing")]).collect();
        let asks = queue.visibility_changes && !keys.is_empty();
        let mut records =
            if asks { self.host.key_values.read(&keys).await? } else { Vec::new() }.into_iter();
        let alias = |held: &Held| {
            let pop = records.next().flatten().unwrap_or_else(|| held.pop.into());
            let intent = records.next().flatten();
            let since =
                intent.and_then(|it| it.strip_prefix(&pop)?.strip_prefix(' ')?.parse().ok());
            Alias { pop, changing_since: since }
        };
        Ok(held.iter().map(alias).collect())
    }

    fn verdict(&self, failure: Failure, alias: &Alias) -> Result<Verdict> {
        let is_recent = |since| self.host.clock.now() < since + CHANGE_TAKES;
        match alias.changing_since {
            _ if failure.error.kind == ErrorKind::Unavailable => Ok(Verdict::Unsettled),
            _ if !failure.is_stale_receipt() => Err(failure.error),
            Some(since) if is_recent(since) => Ok(Verdict::Unsettled),
            Some(_) => Ok(Verdict::Lapsed),
            // The service answers 404 both for a deleted message and for a replaced receipt. In
            // neither case is the message in flight under this receipt.
            None => Ok(Verdict::Superseded),
        }
    }

    /// Most receipts were never changed, so the key-value store is read only for those that fail.
    pub(crate) async fn delete_all(
        &self,
        queue: &Queue,
        all: &[Settlement],
    ) -> Result<Vec<Verdict>> {
        let first_try = async |settlement: &Settlement| {
            let Held { id, pop, .. } = Held::of(&settlement.receipt);
            // Claims set aside what they cannot read. What else the gateway cannot open stays.
            match settlement.disposal {
                Disposal::Delete | Disposal::DeleteEvenIfSuperseded => {
                    self.account.delete(&queue.resource, id, pop).await.map(|()| Verdict::Done)
                }
                Disposal::SetAside => Ok(Verdict::Lapsed),
            }
        };
        let replies = each(all.iter().map(first_try).collect()).await;
        let (mut verdicts, mut failed) = (vec![Verdict::Done; all.len()], Vec::new());
        for ((reply, settlement), verdict) in replies.into_iter().zip(all).zip(&mut verdicts) {
            match reply {
                Ok(reply) => *verdict = reply,
                Err(failure) => failed.push((Held::of(&settlement.receipt), failure, verdict)),
            }
        }
        let held: Vec<_> = failed.iter().map(|(held, ..)| *held).collect();
        let aliases = self.aliases(queue, &held).await?;
        let second_tries =
            failed.into_iter().zip(&aliases).map(|((held, failure, verdict), alias)| async move {
                *verdict = self.delete_by_alias(queue, held, failure, alias).await?;
                Result::Ok(())
            });
        let second_tries: Vec<_> = second_tries.collect();
        each(second_tries).await.into_iter().collect::<Result<()>>()?;
        Ok(verdicts)
    }

    async fn delete_by_alias(
        &self,
        queue: &Queue,
        held: Held<'_>,
        first: Failure,
        alias: &Alias,
    ) -> Result<Verdict> {
        if alias.pop == held.pop || !first.is_stale_receipt() {
            return self.verdict(first, alias);
        }
        match self.account.delete(&queue.resource, held.id, &alias.pop).await {
            Ok(()) => Ok(Verdict::Done),
            Err(failure) => self.verdict_after_race(queue, held, failure, alias).await,
        }
    }

    /// Another change may have come between the read of the key-value store and the call.
    async fn verdict_after_race(
        &self,
        queue: &Queue,
        held: Held<'_>,
        failure: Failure,
        used: &Alias,
    ) -> Result<Verdict> {
        match self.aliases(queue, &[held]).await?.pop() {
            Some(alias) if alias.pop == used.pop => self.verdict(failure, &alias),
            _ => Ok(Verdict::Unsettled),
        }
    }

    pub(crate) async fn change_all(
        &self,
        queue: &Queue,
        all: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let now = self.host.clock.now();
        let refusal = |entry: &VisibilityChange| {
            too_long(Held::of(&entry.receipt).received_at, now, entry.change.seconds())
        };
        let allowed: Vec<_> =
            all.iter().filter(|entry| refusal(entry).is_none()).cloned().collect();
        let mut changed = self.update_all(queue, &allowed).await?.into_iter();
        Ok(all.iter().map_while(|entry| refusal(entry).or_else(|| changed.next())).collect())
    }

    async fn update_all(&self, queue: &Queue, all: &[VisibilityChange]) -> Result<Vec<Verdict>> {
        let keep =
            all.iter().map(|entry| entry.change.seconds()).max().unwrap_or_default() + LATE_SECONDS;
        let held: Vec<_> = all.iter().map(|entry| Held::of(&entry.receipt)).collect();
        let aliases = self.aliases(queue, &held).await?;

        let now = self.host.clock.now();
        let fresh = held.iter().zip(&aliases).filter(|(_, alias)| alias.changing_since.is_none());
        let intents =
            fresh.map(|(held, alias)| (held.key("changing"), format!("{} {now}", alias.pop)));
        self.record(queue, intents.collect(), keep).await?;

        let entries = held.iter().zip(&aliases).zip(all);
        let updates = entries.map(|((held, alias), entry)| {
            self.account.hide(&queue.resource, held.id, &alias.pop, entry.change.seconds())
        });
        let updates: Vec<_> = updates.collect();
        let replies = each(updates).await;
        let entries = held.iter().zip(&aliases).zip(&replies);
        let outcomes =
            entries.filter_map(|((held, alias), reply)| outcome_record(*held, alias, reply));
        self.record(queue, outcomes.collect(), keep).await?;

        let mut verdicts = Vec::with_capacity(all.len());
        for ((held, alias), reply) in held.iter().zip(&aliases).zip(replies) {
            verdicts.push(match reply {
                Ok(_) => Verdict::Done,
                Err(failure) => self.verdict_after_race(queue, *held, failure, alias).await?,
            });
        }
        Ok(verdicts)
    }

    async fn record(
        &self,
        queue: &Queue,
        records: Vec<(String, String)>,
        keep_seconds: u32,
    ) -> Result<()> {
        if !queue.visibility_changes || records.is_empty() {
            return Ok(());
        }
        self.host.key_values.write(&records, Duration::from_secs(keep_seconds.into())).await
    }
}

/// The record to write after a change: the new pop receipt or, if the change surely had no effect,
/// the old one with no change in progress.
fn outcome_record(held: Held, alias: &Alias, reply: &Reply<String>) -> Option<(String, String)> {
    match reply {
        Ok(pop) => Some((held.key("pop"), pop.clone())),
        Err(failure) if failure.error.may_have_happened || alias.changing_since.is_some() => None,
        Err(_) => Some((held.key("changing"), String::new())),
    }
}
