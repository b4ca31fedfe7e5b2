//! What receipts do: remove a message, give it back, or keep it hidden.

use super::OpenQueue;
use super::holds::{Hold, key_of};
use super::lock::Lock;
use crate::client::{Answer, Cause, Fault, Link, Outcome};
use futures::future::join_all;
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{Change, Disposal, Result, Settlement, Verdict, VisibilityChange};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

pub const SET_ASIDE: Outcome = Outcome::DeadLetter("qferry cannot read this message");

impl OpenQueue {
    pub async fn settle(&self, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let settle = |settlement: &Settlement| {
            let outcome = match settlement.disposal {
                Disposal::Delete | Disposal::DeleteEvenIfSuperseded => Outcome::Complete,
                Disposal::SetAside => SET_ASIDE,
            };
            self.dispose(key_of(&settlement.receipt), outcome)
        };
        verdicts(join_all(settlements.iter().map(settle).collect::<Vec<_>>()).await)
    }

    pub async fn change_visibility(&self, changes: &[VisibilityChange]) -> Result<Vec<Verdict>> {
        let mut short_locks = HashMap::new();
        let mut hide = |change: &VisibilityChange| match change.change.seconds() {
            0 => None,
            seconds => Some(self.hide(change, seconds, &mut short_locks)),
        };
        let hidden: Vec<_> = changes.iter().map(&mut hide).collect();
        // The messages of a session share one lock, and so one renewal.
        let renew = |(id, lock): (usize, Arc<Lock>)| async move { (id, self.renew(&lock).await) };
        let renewals: Vec<_> = short_locks.into_iter().map(renew).collect();
        let renewals: &HashMap<_, _> = &join_all(renewals).await.into_iter().collect();
        let mut answers = Vec::new();
        for (change, hidden) in changes.iter().zip(hidden) {
            let (key, undeliver) = (key_of(&change.receipt), change.change == Change::Undeliver);
            answers.push(async move {
                match hidden {
                    None if undeliver => self.dispose(key, Outcome::Release).await,
                    None => self.dispose(key, Outcome::Abandon).await,
                    Some(Err(verdict)) => Ok(verdict),
                    Some(Ok(lock)) => match renewals.get(&lock) {
                        None | Some(Ok(())) => Ok(Verdict::Done),
                        Some(Err(fault)) if is_final(fault) => Ok(self.holds.lock().lost(key)),
                        Some(Err(fault)) => Err(fault.clone()),
                    },
                }
            });
        }
        verdicts(join_all(answers).await)
    }

    /// Moves a hold's end, and names its lock. A lock that ends too soon is added to `short_locks`.
    fn hide(
        &self,
        change: &VisibilityChange,
        seconds: u32,
        short_locks: &mut HashMap<usize, Arc<Lock>>,
    ) -> std::result::Result<usize, Verdict> {
        let (key, now, mut holds) = (key_of(&change.receipt), Instant::now(), self.holds.lock());
        let hold = holds.usable(key)?;
        if hold.lock.has_ended_with_link() {
            return Err(holds.lost(key));
        }
        let used = (now - hold.received_at).as_secs_f64().ceil() as u32;
        let seconds_left = MAX_HIDDEN_SECONDS.saturating_sub(used);
        if seconds > seconds_left {
            return Err(Verdict::TooLong { seconds_left });
        }
        hold.hidden_until = now + Duration::from_secs(seconds.into());
        let id = Arc::as_ptr(&hold.lock).addr();
        // Once the link has ended, only a renewal shows whether the broker still has the lock.
        if !hold.lock.covers(hold.hidden_until) || !hold.lock.link.is_open() {
            short_locks.insert(id, Arc::clone(&hold.lock));
        }
        Ok(id)
    }

    pub(super) async fn renew(&self, lock: &Lock) -> Answer<()> {
        lock.renewed(self.node().await?.renew(&lock.link, &lock.on).await?);
        Ok(())
    }

    /// Takes the hold at once, so that no other call does. After an `Err` the message is held still.
    pub(super) fn dispose(
        &self,
        key: Uuid,
        outcome: Outcome,
    ) -> impl Future<Output = Answer<Verdict>> + Send + use<'_> {
        let taken = self.holds.lock().take(key);
        async move {
            match taken {
                Ok(hold) => self.let_go(key, hold, outcome).await,
                Err(verdict) => Ok(verdict),
            }
        }
    }

    pub(super) async fn let_go(&self, key: Uuid, taken: Hold, outcome: Outcome) -> Answer<Verdict> {
        self.record(key, outcome, self.tell_broker(&taken, outcome).await)
    }

    async fn tell_broker(&self, hold: &Hold, outcome: Outcome) -> Answer<()> {
        let (lock, link) = (&hold.lock, &hold.lock.link);
        if hold.failed_at.is_none() || lock.has_ended_with_link() {
            match link.settle(hold.delivery_id, outcome).await {
                Err(fault)
                    if !fault.may_have_happened && lock.outlasts_link() && !link.is_open() => {}
                answer => return answer,
            }
        }
        self.node().await?.settle(link, hold.token, outcome).await
    }

    fn record(&self, key: Uuid, outcome: Outcome, answer: Answer<()>) -> Answer<Verdict> {
        let removes = matches!(outcome, Outcome::Complete | Outcome::DeadLetter(_));
        let mut holds = self.holds.lock();
        match answer {
            Ok(()) if removes => holds.removed(key),
            Ok(()) => holds.returned(key),
            Err(fault) if is_final(&fault) && !fault.may_have_happened => {
                return Ok(holds.lost(key));
            }
            Err(fault) => {
                if let Some(hold) = holds.get(key) {
                    (hold.leaving, hold.failed_at) = (false, Some(Instant::now()));
                    hold.in_doubt |= removes && fault.may_have_happened;
                }
                return Err(fault);
            }
        }
        Ok(Verdict::Done)
    }
}

pub fn is_final(fault: &Fault) -> bool {
    matches!(fault.cause, Cause::LockLost | Cause::Missing)
}

/// A refusal of every entry is the call's error, which carries its reason and its pause.
fn verdicts(answers: Vec<Answer<Verdict>>) -> Result<Vec<Verdict>> {
    let refused = |answer: &Answer<_>| answer.as_ref().is_err_and(|it| !it.may_have_happened);
    match answers.first() {
        Some(Err(fault)) if answers.iter().all(refused) => Err(fault.clone().into()),
        _ => Ok(answers.into_iter().map(|it| it.unwrap_or(Verdict::Unsettled)).collect()),
    }
}
