//! The contract, on a PostgreSQL schema.

use crate::claim_cursors::ClaimCursors;
use crate::cursor::Search;
use crate::database::Database;
use crate::fast_path::{self, On, Slot};
use crate::grouped_calls::{self, Store};
use crate::oldest::Oldest;
use crate::shared_statements::SharedStatements;
use crate::sweep::Sweep;
use crate::wakeups::Wakeups;
use crate::{Server, Settings, open, queues, vacuum};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, BlockedGroup, Claim, Claimed, Counts, DedupRecord, Disposal, Handover, Host,
    Ingested, Inspect, Look, Looked, Maintained, Message, Micros, Outgoing, Published, Queue,
    Result, Seized, Settlement, Topics, Verdict, VisibilityChange,
};
use qferry_sql::{Proof, handover};
use std::sync::Arc;
use tokio::task::JoinSet;
use uuid::Uuid;

pub struct Postgres {
    pub(crate) database: Arc<Database>,
    /// Whether other replicas are notified of work on a queue. Their scans find it in any case.
    pub notifies: fn(&Queue) -> bool,
    sends: Arc<SharedStatements<On<Outgoing>>>,
    ingests: Arc<SharedStatements<On<Ingested>>>,
    claims: Arc<SharedStatements<On<Slot>>>,
    deletes: Arc<SharedStatements<On<Proof>>>,
    claim_cursors: Arc<ClaimCursors>,
    wakeups: Arc<Wakeups>,
    oldest: Oldest,
    sweep: Sweep,
    /// Dropping it ends the tasks.
    _background: JoinSet<()>,
}

/// Runs the engine or another body of statements in one transaction.
macro_rules! transact {
    ($self:ident, $($call:tt)*) => { transact!($self.begin, $($call)*) };
    ($self:ident.$begin:ident, $body:path $(, $argument:expr)*) => {
        async {
            let mut loan = $self.database.$begin().await?;
            let work = $body(&mut loan $(, $argument)*).await;
            loan.commit(work).await
        }
        .await
    };
}

impl Postgres {
    /// Opens or creates the schema, for the host's control store alone.
    pub async fn open(settings: &Settings, host: &Host) -> Result<Self> {
        let Settings { url, listen_url, schema, max_connections } = settings;
        open::probe(url).await?;
        let server = Server::at(url);
        let database = Arc::new(Database::new(&server, schema, *max_connections));
        open::prepare(Arc::clone(&database), host.control_id).await?;
        let listen_at = listen_url.as_ref().map_or(server, Server::at);
        let wakeups = Arc::new(Wakeups::new(Arc::clone(&database), Arc::clone(&host.hints)));
        let claim_cursors = Arc::new(ClaimCursors::new(Arc::clone(&database)));
        let mut background = JoinSet::new();
        background.spawn(Arc::clone(&claim_cursors).keep_advancing());
        background.spawn(Arc::clone(&claim_cursors).keep_checking());
        background.spawn(Arc::clone(&wakeups).keep_notifying());
        background.spawn(Arc::clone(&wakeups).keep_listening(listen_at));
        background.spawn(Arc::clone(&wakeups).keep_scanning(Arc::clone(&claim_cursors)));
        background.spawn(vacuum::keep_clean(Arc::clone(&database)));
        Ok(Self {
            sends: SharedStatements::on(&database),
            ingests: SharedStatements::on(&database),
            claims: SharedStatements::on(&database),
            deletes: SharedStatements::on(&database),
            database,
            notifies: |_| true,
            claim_cursors,
            wakeups,
            oldest: Oldest::default(),
            sweep: Sweep::new(Arc::clone(&host.clock)),
            _background: background,
        })
    }

    pub(crate) fn announcing<T>(&self, queue: &Queue, outcome: Result<T>) -> Result<T> {
        if outcome.is_ok() && (self.notifies)(queue) {
            self.wakeups.announce(&queue.resource);
        }
        outcome
    }

    async fn claim_at_once(
        &self,
        queue: &Queue,
        claim: &Claim,
        search: Search,
    ) -> Result<Option<Claimed>> {
        match queue.fifo {
            _ if claim.uncounted => Ok(None),
            Some(_) => grouped_calls::claim(&self.database, queue, claim, search).await,
            None => self.claims.call(On::claiming(queue, claim, search)).await,
        }
    }

    async fn claim_by_engine(
        &self,
        queue: &Queue,
        claim: &Claim,
        search: Search,
    ) -> Result<Claimed> {
        let mut loan = self.database.begin().await?;
        loan.search = search;
        let claimed = qferry_sql::claim(&mut loan, queue, claim).await;
        let claimed = loan.commit(claimed).await?;
        let target = claim.redrive.as_ref().and_then(|redrive| redrive.local_target.as_ref());
        if let Some(target) = target.filter(|_| !claimed.dead_lettered.is_empty()) {
            self.wakeups.announce(&target.resource);
        }
        Ok(claimed)
    }

    /// For each settlement, whether one statement could carry it out.
    async fn delete_at_once(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<bool>> {
        let plain = |one: &Settlement| {
            Proof::from_receipt(&one.receipt).filter(|_| one.disposal != Disposal::SetAside)
        };
        match settlements.iter().map(plain).collect::<Option<Vec<_>>>() {
            None => Ok(vec![false; settlements.len()]),
            Some(proofs) if proofs.iter().any(|proof| proof.group.is_some()) => {
                grouped_calls::delete(&self.database, queue, &proofs).await
            }
            Some(proofs) => self.deletes.call(On::queue(queue, proofs)).await,
        }
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn allot(&self, _: &str, placement: Uuid) -> Result<String> {
        Ok(placement.simple().to_string())
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        self.announcing(queue, transact!(self, queues::provision, queue))
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        self.announcing(queue, transact!(self, queues::retire, queue))
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        if messages.iter().any(|message| message.group.is_some()) {
            let sent = match Store::sending(queue, messages.iter()).run(&self.database).await? {
                Some(accepted) => Ok(accepted.into_iter().map(Ok).collect()),
                None => transact!(self, qferry_sql::send, queue, messages),
            };
            return self.announcing(queue, sent);
        }
        self.announcing(queue, self.sends.call(On::queue(queue, messages.to_vec())).await?)?;
        Ok(messages.iter().map(|message| Ok(Accepted { id: message.id, sequence: None })).collect())
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let is_plain =
            |one: &Ingested| one.message.group.is_none() && one.message.sequence.is_none();
        if queue.fifo.is_some() || !messages.iter().all(is_plain) {
            let ingested = match Store::ingesting(queue, messages).run(&self.database).await? {
                Some(_) => Ok(()),
                None => transact!(self, qferry_sql::ingest, queue, messages),
            };
            return self.announcing(queue, ingested);
        }
        self.announcing(queue, self.ingests.call(On::queue(queue, messages.to_vec())).await?)
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let search = self.claim_cursors.search(&queue.resource);
        let mut claiming = self.claim_cursors.claiming(&queue.resource);
        let claimed = match self.claim_at_once(queue, claim, search).await? {
            Some(claimed) => claimed,
            None => self.claim_by_engine(queue, claim, search).await?,
        };
        claiming.messages = claimed.deliveries.iter().map(Vec::len).sum();
        Ok(claimed)
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let deleted = self.delete_at_once(queue, settlements).await?;
        let missed = settlements.iter().zip(&deleted).filter(|(_, deleted)| !**deleted);
        let missed: Vec<Settlement> = missed.map(|(settlement, _)| settlement.clone()).collect();
        let mut judged = Vec::new().into_iter();
        if !missed.is_empty() {
            judged = transact!(self, qferry_sql::settle, queue, &missed)?.into_iter();
        }
        let verdict = |deleted| if deleted { Some(Verdict::Done) } else { judged.next() };
        let verdicts = Ok(deleted.into_iter().map_while(verdict).collect());
        if queue.fifo.is_some() { self.announcing(queue, verdicts) } else { verdicts }
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        self.announcing(queue, transact!(self, qferry_sql::change_visibility, queue, changes))
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        transact!(self, queues::purge, queue)
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        transact!(self.begin_reading, queues::counts, queue)
    }

    fn topics(&self) -> Option<&dyn Topics> {
        Some(self)
    }

    fn inspect(&self) -> Option<&dyn Inspect> {
        Some(self)
    }

    fn handover(&self) -> Option<&dyn Handover> {
        Some(self)
    }

    async fn maintain(&self) -> Result<Maintained> {
        let more = self.sweep.run(&self.database, |queue| self.wakeups.announce(&queue.resource));
        Ok(self.sweep.expiries.report(more.await?))
    }

    /// A standby answers too, but cannot serve a queue.
    async fn ping(&self) -> Result<()> {
        let mut loan = self.database.begin().await?;
        let writable = loan.execute(sqlx::query("DELETE FROM trash WHERE false")).await;
        loan.commit(writable).await.map(drop)
    }
}

#[async_trait]
impl Handover for Postgres {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        self.announcing(queue, transact!(self, handover::take_over, queue, copies))
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        transact!(self.begin_reading, handover::group_names, queue, most)
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        transact!(self.begin_reading, handover::dedup_records, queue, after)
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        transact!(self, queues::retire_if_empty, queue)
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        grouped_calls::confirm_ingest(&self.database, queue, keys).await
    }
}

#[async_trait]
impl Topics for Postgres {
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        let accepted = if messages.iter().any(|one| one.archived || one.message.group.is_some()) {
            match Store::publishing(topic, messages).run(&self.database).await? {
                Some(accepted) => accepted,
                None => transact!(self, qferry_sql::publish, topic, messages)?,
            }
        } else {
            fast_path::publish(&self.database, topic, messages).await?;
            messages.iter().map(|one| Accepted { id: one.message.id, sequence: None }).collect()
        };
        let outboxes = messages.iter().flat_map(|message| &message.outboxes);
        outboxes.for_each(|outbox| self.wakeups.announce(&outbox.resource));
        Ok(accepted)
    }
}

#[async_trait]
impl Inspect for Postgres {
    async fn browse(
        &self,
        queue: &Queue,
        after: (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        transact!(self.begin_reading, qferry_sql::browse, queue, after, most)
    }

    async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked> {
        transact!(self.begin_reading, qferry_sql::look, queue, look)
    }

    async fn seize(
        &self,
        queue: &Queue,
        message: &Message,
        seconds: u32,
    ) -> Result<Option<Seized>> {
        transact!(self, qferry_sql::seize, queue, message, seconds)
    }

    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        let mut loan = self.database.begin_reading().await?;
        let oldest = self.oldest.find(&mut loan, queue).await;
        loan.commit(oldest).await
    }

    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        transact!(self.begin_reading, qferry_sql::blocked_groups, queue, most)
    }
}
