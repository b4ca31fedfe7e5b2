//! The required calls: the SQL engine's, less what the switches take away.

use crate::resource::Resource;
use crate::store::Memory;
use crate::tables::Transaction;
use async_trait::async_trait;
use qferry_contract::dedup::ingest_key;
use qferry_contract::{
    Accepted, Backend, Change, Claim, Claimed, Counts, Disposal, Handover, Ingested, Inspect,
    Maintained, Outgoing, Queue, Redrive, Result, Settlement, Topics, Verdict, VisibilityChange,
    random, seconds,
};
use qferry_profiles::card::DeadLetterMode;
use rand::RngExt;
use std::sync::Arc;
use uuid::Uuid;

/// A broker may take a message for a queue that it is removing, and say nothing.
fn swallows(tx: &mut Transaction, queue: &Queue) -> bool {
    !tx.can.rejects_stale_writes && tx.find(queue).is_err()
}

/// A broker asks only some of its servers, so a claim can come back empty though messages are ready.
fn misses(tx: &mut Transaction, queue: &Queue, claim: &Claim) -> Result<bool> {
    let is_too_short = claim.max_wait.as_secs() < tx.can.empty_claim_wait_seconds.into();
    let most_in_a_row = tx.can.empty_claim_repeats;
    let missed = &mut tx.find(queue)?.missed_claims;
    let may_miss = is_too_short || *missed < most_in_a_row;
    let misses = may_miss && random::with(|rng| rng.random_ratio(1, 3));
    *missed = if misses { *missed + 1 } else { 0 };
    Ok(misses)
}

/// The redrive that the queue was provisioned with, which applies to every claim, also a move's.
fn native_redrive(tx: &mut Transaction, queue: &Queue) -> Result<Option<Arc<Redrive>>> {
    let Some(native) = tx.find(queue)?.queue.native_redrive.clone() else { return Ok(None) };
    Ok(tx.data.resources.get(&native.target).map(|target| {
        let (source_arn, local_target) = (queue.arn.clone(), Some(target.queue.clone()));
        Arc::new(Redrive { max_receives: native.max_receives, source_arn, local_target })
    }))
}

#[async_trait]
impl Backend for Memory {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(format!("{name}-{:08x}", placement.as_fields().0))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        self.run(async |tx| {
            let new = || Resource { queue: queue.clone(), ..Resource::default() };
            let resource = tx.data.resources.entry(queue.resource.clone()).or_insert_with(new);
            resource.apply_settings(queue, tx.now);
            Ok(())
        })
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        self.run(async |tx| {
            if tx.find(queue).is_ok() {
                tx.data.resources.remove(&queue.resource);
            }
            Ok(())
        })
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let accepted = |message: &Outgoing| Ok(Accepted { id: message.id, sequence: None });
        self.write(async |tx| match swallows(tx, queue) {
            true => Ok(messages.iter().map(accepted).collect()),
            false => qferry_sql::send(tx, queue, messages).await,
        })
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        self.write(async |tx| {
            if swallows(tx, queue) {
                return Ok(());
            }
            qferry_sql::ingest(tx, queue, messages).await?;
            if !tx.can.keeps_ids {
                let (now, resource) = (tx.now, tx.find(queue)?);
                messages.iter().for_each(|copy| resource.make_new(&copy.message, now));
            }
            if tx.can.needs_handover() {
                return Ok(());
            }
            // A broker remembers a copy for five minutes, and not until that is confirmed.
            let keys: Vec<_> = messages.iter().map(|copy| ingest_key(&copy.message)).collect();
            qferry_sql::confirm_ingest(tx, queue, &keys).await
        })
    }

    async fn claim(&self, queue: &Queue, asked: &Claim) -> Result<Claimed> {
        let can = &self.switches().capabilities;
        let hold = queue.hold.clone().filter(|_| can.holds_groups);
        let queue = &Queue { hold, ..queue.clone() };
        let mut claim =
            Claim { uncounted: asked.uncounted && can.uncounted_claims, ..asked.clone() };
        let work = async |tx: &mut Transaction<'_>| {
            if self.switches().dead_letters == DeadLetterMode::Native {
                claim.redrive = native_redrive(tx, queue)?;
            }
            if misses(tx, queue, &claim)? {
                let deliveries = vec![Vec::new(); claim.receives.len()];
                let next_due = Some(claim.poll_pause());
                return Ok(Claimed { deliveries, next_due, ..Claimed::default() });
            }
            let claimed = qferry_sql::claim(tx, queue, &claim).await?;
            if !can.uncounted_claims {
                tx.find(queue)?.count_as_received(&claimed.overdue);
            }
            Ok(claimed)
        };
        // What it hides is due again at a time that the other long polls do not know.
        let changed = |it: &Claimed| {
            it.dead_lettered.len() + it.overdue.len() + it.deliveries.iter().flatten().count() > 0
        };
        let mut claimed = self.run_and_wake(work, changed)?;
        if !can.free_calls {
            let pause = if changed(&claimed) { Default::default() } else { claim.poll_pause() };
            claimed.next_due = Some(pause);
        }
        if self.switches().dead_letters == DeadLetterMode::Native {
            claimed.dead_lettered.clear();
        }
        if !can.counts_receives && claim.redrive.is_none() {
            for delivery in claimed.deliveries.iter_mut().flatten() {
                (delivery.message.receives, delivery.message.first_received_at) = (0, None);
            }
        }
        Ok(claimed)
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let mut settlements = settlements.to_vec();
        for Settlement { disposal, .. } in &mut settlements {
            if *disposal == Disposal::DeleteEvenIfSuperseded && !self.switches().stale_detected {
                *disposal = Disposal::Delete;
            }
        }
        self.write(async |tx| qferry_sql::settle(tx, queue, &settlements).await)
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let (switches, mut changes) = (self.switches(), changes.to_vec());
        for VisibilityChange { change, .. } in &mut changes {
            let is_possible = match change {
                Change::HideFor(_) => true,
                Change::HideEvenIfSuperseded(_) => switches.stale_detected,
                Change::Undeliver => switches.capabilities.undoes_receives,
            };
            if !is_possible {
                *change = Change::HideFor(change.seconds());
            }
        }
        self.write(async |tx| qferry_sql::change_visibility(tx, queue, &changes).await)
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        self.run(async |tx| tx.find(queue).map(Resource::purge))
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let exact = self.run(async |tx| {
            let (now, lag) = (tx.now, seconds(tx.can.count_lag_seconds));
            let resource = tx.find(queue)?;
            Ok(if lag > 0 { resource.counts_at(now - lag) } else { resource.counts(now) })
        })?;
        let known = &self.switches().counts;
        let hidden = [(exact.in_flight, known.in_flight), (exact.delayed, known.delayed)];
        let is_included = |(_, is_known): &&(_, bool)| known.visible_includes_hidden && !is_known;
        let included: u64 = hidden.iter().filter(is_included).filter_map(|(count, _)| *count).sum();
        let [in_flight, delayed] = hidden.map(|(count, is_known)| count.filter(|_| is_known));
        let visible = exact.visible.filter(|_| known.visible).map(|count| count + included);
        Ok(Counts { visible, in_flight, delayed })
    }

    async fn maintain(&self) -> Result<Maintained> {
        self.run(async |tx| {
            let (now, mut expiring, mut more) = (tx.now, Vec::new(), false);
            for resource in tx.data.resources.values_mut() {
                resource.markers.retain(|_, marker| marker.expires_at > now);
                let oldest = resource.messages.keys().next();
                if oldest.is_some_and(|key| key.sent_at <= resource.cutoff(now)) {
                    expiring.push(resource.queue.clone());
                }
            }
            for queue in expiring {
                let removed = qferry_sql::expire(tx, &queue, now).await?;
                more |= self.0.expiries.note(&queue.resource, removed);
            }
            Ok(self.0.expiries.report(more))
        })
    }

    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    fn topics(&self) -> Option<&dyn Topics> {
        self.switches().capabilities.topics.then_some(self)
    }

    fn inspect(&self) -> Option<&dyn Inspect> {
        self.switches().capabilities.inspect.then_some(self)
    }

    fn handover(&self) -> Option<&dyn Handover> {
        self.switches().capabilities.needs_handover().then_some(self)
    }
}
