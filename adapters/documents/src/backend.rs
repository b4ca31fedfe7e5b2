//! The contract's calls, on any store of documents.

use crate::batches::contended;
use crate::claims::Contention;
use crate::collection::Collection;
use crate::home::if_there;
use crate::place::{Place, control_key};
use crate::receipts::{self, Action};
use crate::records::{Control, Layout};
use crate::{Commit, Document, Home, Write, claims, classic, counts, fifo, purge, sweep};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, DedupScope, Error, ErrorKind, Ingested, Maintained,
    Micros, Outgoing, Queue, Result, Settlement, Verdict, VisibilityChange, names, seconds,
};
use uuid::Uuid;

/// A collection for each queue.
pub struct Documents {
    home: Home,
    contention: Contention,
    sweep_period: Micros,
}

impl Documents {
    /// Checks or sets the namespace's stamp.
    pub async fn open(home: Home, control_id: Uuid, sweep_seconds: u32) -> Result<Self> {
        home.stamp(control_id).await?;
        Ok(Self { home, contention: Contention::default(), sweep_period: seconds(sweep_seconds) })
    }

    async fn fence<'a>(&'a self, queue: &'a Queue) -> Result<Place<'a>> {
        let place = Place::read(&self.home, &queue.resource).await?;
        if place.control.data.epoch != queue.epoch {
            return Err(Error::fenced());
        }
        same_layout(&place.control.data, queue)?;
        Ok(place)
    }

    async fn enter<'a>(&'a self, queue: &'a Queue) -> Result<Place<'a>> {
        purge::wait_out(self.fence(queue).await?).await
    }

    fn collection<'a>(&'a self, queue: &'a Queue) -> Collection<'a> {
        Collection { store: self.home.store(), name: &queue.resource }
    }
}

fn layout_of(queue: &Queue) -> Layout {
    match queue.fifo.map(|fifo| fifo.dedup_scope) {
        None => Layout::Shards,
        Some(DedupScope::Queue) => Layout::OnePartition,
        Some(DedupScope::Group) => Layout::PartitionPerGroup,
    }
}

fn same_layout(control: &Control, queue: &Queue) -> Result<()> {
    let message = "the deduplication scope decides how a queue is partitioned, and cannot change";
    let same = control.layout == layout_of(queue);
    same.then_some(()).ok_or_else(|| Error::new(ErrorKind::Refused, message))
}

#[async_trait]
impl Backend for Documents {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(names::for_placement(&self.home.prefix, name, placement))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let Queue { epoch, revision, retention_seconds, .. } = *queue;
        let layout = layout_of(queue);
        let new =
            Control { epoch, revision, retention_seconds, layout, current: 0, purging: false };
        let documents = self.collection(queue);
        let control = match if_there(documents.get::<Control>(&control_key()).await)? {
            Some(old) => {
                same_layout(&old.data, queue)?;
                let Control { current, purging, .. } = old.data;
                (old.data.revision < revision)
                    .then(|| old.with(Control { current, purging, ..new }))
            }
            None => {
                documents.store.create(documents.name).await?;
                Some(Document::new(control_key(), new))
            }
        };
        let writes = control.iter().map(|control| Write::Put(control.encode())).collect();
        if documents.commit(writes).await? == Commit::Lost {
            return Err(contended());
        }
        self.home.schedule(&queue.resource, self.home.now() + self.sweep_period).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        if !names::is_placement(&self.home.prefix, &queue.resource) {
            let message = format!("{} does not have this backend's prefix", queue.resource);
            return Err(Error::new(ErrorKind::Failed, message));
        }
        // This fences at once, however long the store takes over the collection.
        let documents = self.collection(queue);
        if_there(documents.commit(vec![Write::Delete(control_key(), None)]).await.map(Some))?;
        documents.store.remove(documents.name).await?;
        self.home.forget(&queue.resource).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let place = self.enter(queue).await?;
        if queue.fifo.is_some() {
            return Ok(fifo::send(&place, messages).await);
        }
        let now = place.now();
        let arrivals: Vec<Ingested> = messages.iter().map(|one| one.sent_at(now)).collect();
        Ok(classic::store(&place, &arrivals).await)
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let place = self.enter(queue).await?;
        let outcomes = match queue.fifo {
            Some(_) => fifo::ingest(&place, messages).await,
            None => classic::store(&place, messages).await,
        };
        let some_stored = outcomes.iter().any(Result::is_ok);
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) if some_stored => Err(error.with_unknown_effect()),
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        claims::claim(&self.enter(queue).await?, queue.fifo, claim, &self.contention).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let entries = settlements.iter().map(|one| (&one.receipt, Action::Remove(one.disposal)));
        let entries: Vec<_> = entries.collect();
        receipts::redeem(&self.enter(queue).await?, &queue.arn, &entries).await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let entries = changes.iter().map(|one| (&one.receipt, Action::Change(one.change)));
        let entries: Vec<_> = entries.collect();
        receipts::redeem(&self.enter(queue).await?, &queue.arn, &entries).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        purge::purge(self.fence(queue).await?).await
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        counts::counts(&self.enter(queue).await?).await
    }

    async fn maintain(&self) -> Result<Maintained> {
        let more = sweep::maintain(&self.home, self.sweep_period).await?;
        Ok(Maintained { more, ..Maintained::default() })
    }

    async fn ping(&self) -> Result<()> {
        let lost = || Error::new(ErrorKind::Failed, format!("{} has no stamp", self.home.name()));
        self.home.owner().await?.map(drop).ok_or_else(lost)
    }
}
