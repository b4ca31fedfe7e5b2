//! The contract's calls, on any store of documents.

use crate::batches::contended;
use crate::claims::Contention;
use crate::collection::Collection;
use crate::floors::Floors;
use crate::home::if_there;
use crate::place::{Place, control_key};
use crate::receipts::{self, Action};
use crate::records::{Control, Layout};
use crate::{
    Commit, Document, Home, Write, claims, classic, counts, fifo, inspect, purge, seize, sweep,
};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, BlockedGroup, Claim, Claimed, Counts, DedupRecord, DedupScope, Error,
    ErrorKind, Handover, Ingested, Inspect, Look, Looked, Maintained, Message, Micros, Outgoing,
    Queue, Result, Seized, Settlement, Verdict, VisibilityChange, names, seconds,
};
use uuid::Uuid;

/// A collection for each queue.
pub struct Documents {
    home: Home,
    contention: Contention,
    floors: Floors,
    sweep_period: Micros,
}

impl Documents {
    /// Checks or sets the namespace's stamp.
    pub async fn open(home: Home, control_id: Uuid, sweep_seconds: u32) -> Result<Self> {
        home.stamp(control_id).await?;
        let (contention, floors) = Default::default();
        Ok(Self { home, contention, floors, sweep_period: seconds(sweep_seconds) })
    }

    async fn fence<'a>(&'a self, queue: &'a Queue) -> Result<Place<'a>> {
        let place = Place::read(&self.home, &queue.resource).await?;
        if place.control.data.epoch != queue.epoch {
            return Err(Error::fenced());
        }
        self.same_layout(&place.control.data, queue)?;
        Ok(place)
    }

    async fn enter<'a>(&'a self, queue: &'a Queue) -> Result<Place<'a>> {
        purge::wait_out(self.fence(queue).await?).await
    }

    fn collection<'a>(&'a self, queue: &'a Queue) -> Collection<'a> {
        Collection { store: self.home.store(), name: &queue.resource }
    }

    fn spans_partitions(&self) -> bool {
        self.home.documents().spans_partitions()
    }

    fn layout_of(&self, queue: &Queue) -> Layout {
        match queue.fifo.map(|fifo| fifo.dedup_scope) {
            None => Layout::Shards,
            Some(_) if self.spans_partitions() => Layout::Spread,
            Some(DedupScope::Queue) => Layout::OnePartition,
            Some(DedupScope::Group) => Layout::PartitionPerGroup,
        }
    }

    fn same_layout(&self, control: &Control, queue: &Queue) -> Result<()> {
        let message =
            "the deduplication scope decides how a queue is partitioned, and cannot change";
        let same = control.layout == self.layout_of(queue);
        same.then_some(()).ok_or_else(|| Error::new(ErrorKind::Refused, message))
    }

    /// A store that spans partitions takes writes to a retired queue, so new messages are not
    /// acknowledged until the queue has been seen again. Checking that inside each commit would
    /// make all of a queue's sends contend for one document.
    async fn fence_after_storing(&self, queue: &Queue) -> Result<()> {
        if !self.spans_partitions() {
            return Ok(());
        }
        let Err(error) = self.fence(queue).await else { return Ok(()) };
        if error.kind == ErrorKind::Fenced {
            // If this fails, the documents stay where no call reads them.
            let _ = self.home.schedule(&queue.resource, self.home.now()).await;
        }
        Err(error.with_unknown_effect())
    }
}

#[async_trait]
impl Backend for Documents {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(names::for_placement(&self.home.prefix, name, placement))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let Queue { epoch, revision, retention_seconds, delay_seconds, .. } = *queue;
        let layout = self.layout_of(queue);
        let (current, purging, mut delay_change) = (0, false, None);
        let new = Control {
            epoch,
            revision,
            retention_seconds,
            layout,
            current,
            purging,
            delay_seconds,
            delay_change,
        };
        let documents = self.collection(queue);
        let control = match if_there(documents.get::<Control>(&control_key()).await)? {
            Some(old) => {
                self.same_layout(&old.data, queue)?;
                let Control { current, purging, .. } = old.data;
                let is_newer = old.data.revision < revision;
                let changes_delay = is_newer && old.data.delay_seconds != delay_seconds;
                delay_change = (changes_delay && layout == Layout::Spread)
                    .then(|| fifo::delay::change_at(self.home.now()))
                    .or(old.data.delay_change);
                is_newer.then(|| old.with(Control { current, purging, delay_change, ..new }))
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
        let is_unfinished = match delay_change {
            Some(_) => fifo::delay::step(&Place::read(&self.home, &queue.resource).await?).await?,
            None => false,
        };
        let pause = if is_unfinished { 0 } else { self.sweep_period };
        self.home.schedule(&queue.resource, self.home.now() + pause).await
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
        sweep::clear_retired(&self.home, &queue.resource).await.map(drop)
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let place = self.enter(queue).await?;
        let answers = if queue.fifo.is_some() {
            fifo::send(&place, queue, messages).await
        } else {
            let now = place.now();
            let arrivals: Vec<Ingested> = messages.iter().map(|one| one.sent_at(now)).collect();
            classic::store(&place, &arrivals).await
        };
        self.fence_after_storing(queue).await.map(|()| answers)
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let place = self.enter(queue).await?;
        let outcomes = match queue.fifo {
            Some(_) => fifo::ingest(&place, messages).await,
            None => classic::store(&place, messages).await,
        };
        self.fence_after_storing(queue).await?;
        let some_stored = outcomes.iter().any(Result::is_ok);
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) if some_stored => Err(error.with_unknown_effect()),
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let place = self.enter(queue).await?;
        claims::claim(&place, queue.fifo, claim, &self.contention, &self.floors).await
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

    fn inspect(&self) -> Option<&dyn Inspect> {
        self.spans_partitions().then_some(self)
    }

    fn handover(&self) -> Option<&dyn Handover> {
        self.spans_partitions().then_some(self)
    }
}

#[async_trait]
impl Inspect for Documents {
    async fn browse(
        &self,
        queue: &Queue,
        after: (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        let looked = self.look(queue, &Look { after, most, ..Look::default() }).await?;
        Ok(looked.found.into_iter().map(|seen| seen.message).collect())
    }

    async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked> {
        inspect::look(&self.enter(queue).await?, look).await
    }

    async fn seize(
        &self,
        queue: &Queue,
        message: &Message,
        seconds: u32,
    ) -> Result<Option<Seized>> {
        seize::seize(&self.enter(queue).await?, message, seconds).await
    }

    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        inspect::oldest(&self.enter(queue).await?).await
    }

    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        inspect::blocked_groups(&self.enter(queue).await?, most).await
    }
}

/// The cards claim `exports_dedup`, and none of the capabilities that the other methods are for.
#[async_trait]
impl Handover for Documents {
    async fn take_over(&self, _: &Queue, _: &[Ingested]) -> Result<()> {
        Err(lacks("holds_groups"))
    }

    async fn groups(&self, _: &Queue, _: usize) -> Result<Vec<String>> {
        Err(lacks("lists_groups"))
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        fifo::markers::export(&self.enter(queue).await?, after).await
    }

    async fn retire_if_empty(&self, _: &Queue) -> Result<bool> {
        Err(lacks("retires_if_empty"))
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        if queue.fifo.is_none() {
            return Ok(());
        }
        fifo::markers::shorten(&self.enter(queue).await?, keys).await
    }
}

fn lacks(capability: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("it lacks capabilities.{capability}"))
}
