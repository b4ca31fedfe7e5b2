//! One queue in its current generation: where its documents are, and how messages are stored.

use crate::collection::Collection;
use crate::records::{Base64, Body, Control, Layout, Listed, MESSAGES, Stored};
use crate::{Document, Field, Home, Key, Limits, Search, Test, Write};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use qferry_contract::{Error, Micros, Result, random, seconds};

/// A standard queue's partitions. Each adds room and throughput, and three queries to a count.
pub const SHARDS: u32 = 8;

/// The most documents that one search of a whole list reads.
pub const MAX_READ: usize = 100_000;

pub struct Place<'a> {
    pub home: &'a Home,
    pub documents: Collection<'a>,
    pub control: Document<Control>,
}

/// It has a partition of its own, so that a full queue can still be purged.
pub fn control_key() -> Key {
    Key::new("control", "control")
}

/// A user's text as part of a key.
pub fn escaped(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(text)
}

pub fn unescaped(text: &str) -> Option<String> {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

pub fn body_id(message: &str) -> String {
    format!("b-{message}")
}

impl<'a> Place<'a> {
    pub async fn read(home: &'a Home, resource: &'a str) -> Result<Self> {
        let documents = Collection { store: home.store(), name: resource };
        let control = documents.get(&control_key()).await?.ok_or_else(Error::fenced)?;
        Ok(Self { home, documents, control })
    }

    pub fn now(&self) -> Micros {
        self.home.now()
    }

    pub fn limits(&self) -> Limits {
        self.documents.store.limits()
    }

    pub fn layout(&self) -> Layout {
        self.control.data.layout
    }

    pub fn generation(&self) -> u32 {
        self.control.data.current
    }

    /// A message that was sent at this time or earlier has expired.
    pub fn cutoff(&self) -> Micros {
        self.now() - seconds(self.control.data.retention_seconds)
    }

    /// The partition for `lane`, which is a FIFO group's escaped name or a standard queue's shard.
    pub fn partition(&self, lane: &str) -> String {
        let lane = if self.layout() == Layout::OnePartition { "" } else { lane };
        format!("{}-{lane}", self.generation())
    }

    /// A search of this generation.
    pub fn search(&self) -> Search {
        let partition = (self.layout() == Layout::OnePartition).then(|| self.partition(""));
        Search { partition, ..Search::default() }
    }

    pub fn list(&self, list: &str) -> Search {
        self.search().and(Field::List, Test::Is, self.list_name(list))
    }

    pub fn is_in(&self, document: &Document, list: &str) -> bool {
        document.data[Field::List.name()] == self.list_name(list)
    }

    pub fn messages(&self) -> Search {
        self.list(MESSAGES)
    }

    pub fn live_messages(&self) -> Search {
        self.messages().and(Field::Sent, Test::Above, self.cutoff())
    }

    pub fn expired_messages(&self) -> Search {
        self.messages().and(Field::Sent, Test::AtMost, self.cutoff())
    }

    fn list_name(&self, list: &str) -> String {
        format!("{}-{list}", self.generation())
    }

    pub fn listed<T: Listed>(&self, document: &Document<T>) -> Document {
        let mut encoded = document.encode();
        encoded.data[Field::List.name()] = self.list_name(document.data.list()).into();
        encoded.data[Field::Generation.name()] = self.generation().into();
        if let Some(until) = document.data.held_until().filter(|_| self.layout() == Layout::Spread)
        {
            encoded.data[Field::HeldUntil.name()] = until.into();
        }
        encoded
    }

    pub fn put<T: Listed>(&self, document: &Document<T>) -> Write {
        Write::Put(self.listed(document))
    }

    pub async fn find_messages(&self, search: Search) -> Result<Vec<Document<Stored>>> {
        self.as_messages(&self.documents.find(search).await?)
    }

    pub fn as_messages(&self, found: &[Document]) -> Result<Vec<Document<Stored>>> {
        found.iter().map(|document| document.decode_message(self.now())).collect()
    }

    /// The first `least` documents whose `field` is above a time, and all others that have the
    /// same time as the last of those. So the next page can start above that time.
    pub async fn page(
        &self,
        search: Search,
        field: Field,
        above: Micros,
        least: usize,
    ) -> Result<Vec<Document>> {
        Ok(self.page_and_end(search, field, above, least).await?.0)
    }

    /// As `page`, and whether no document follows. A short page does not show that, since documents
    /// can be deleted between its two searches.
    pub async fn page_and_end(
        &self,
        search: Search,
        field: Field,
        above: Micros,
        least: usize,
    ) -> Result<(Vec<Document>, bool)> {
        let from = |above| search.clone().and(field, Test::Above, above).in_order_of(field);
        let mut found = self.documents.find(from(above).first(least)).await?;
        let is_last = found.len() < least;
        let time_of = |document: &Document| document.data[field.name()].as_i64();
        if let Some(last) = found.last().filter(|_| !is_last).and_then(time_of) {
            found.retain(|document| time_of(document) != Some(last));
            let ties = from(last - 1).and(field, Test::AtMost, last).first(MAX_READ);
            found.extend(self.documents.find(ties).await?);
        }
        Ok((found, is_last))
    }

    /// The one or two writes that store a new message.
    pub fn insertion(&self, partition: &str, stored: Stored, envelope: &Bytes) -> Vec<Write> {
        // Not the message's own id: a dead letter can arrive twice.
        let id = random::id().simple().to_string();
        let body = stored.envelope.is_none().then(|| {
            let body = Body { envelope: Base64(envelope.clone()) };
            self.put(&Document::new(Key::new(partition, body_id(&id)), body))
        });
        let message = self.put(&Document::new(Key::new(partition, id), stored));
        std::iter::once(message).chain(body).collect()
    }

    /// The deletions of these messages' bodies. One that is missing would fail the whole commit.
    pub async fn body_deletions(&self, partition: &str, messages: &[&str]) -> Result<Vec<Write>> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<String> = messages.iter().map(|id| body_id(id)).collect();
        let search = Search::default().within(partition).first(ids.len()).keys();
        let found = self.documents.find(search.and(Field::Id, Test::OneOf, ids)).await?;
        Ok(found.iter().map(Document::deletion).collect())
    }

    /// The deletions of messages in one partition, with their bodies.
    pub async fn deletions(&self, messages: &[Document<Stored>]) -> Result<Vec<Write>> {
        let Some(first) = messages.first() else { return Ok(Vec::new()) };
        let mut writes = self.body_deletions(&first.key.partition, &with_bodies(messages)).await?;
        writes.extend(messages.iter().map(Document::deletion));
        Ok(writes)
    }

    /// Copies of messages that one commit could hold, each with its envelope. If a body is missing, either
    /// its message has just been deleted and cannot be claimed, or the gateway will set it aside.
    pub async fn with_envelopes(
        &self,
        messages: &[Document<Stored>],
    ) -> Result<Vec<Document<Stored>>> {
        let mut filled = messages.to_vec();
        let large = messages.iter().filter(|message| message.data.envelope.is_none());
        let keys = large.map(|it| Key::new(&it.key.partition, body_id(&it.key.id)));
        let bodies = self.documents.read_keys(&keys.collect::<Vec<_>>()).await?;
        for message in filled.iter_mut().filter(|message| message.data.envelope.is_none()) {
            let body =
                bodies.get(&body_id(&message.key.id)).and_then(|it| it.decode::<Body>().ok());
            message.data.envelope = body.map(|body| body.data.envelope);
        }
        Ok(filled)
    }
}

fn with_bodies(messages: &[Document<Stored>]) -> Vec<&str> {
    let large = messages.iter().filter(|message| message.data.envelope.is_none());
    large.map(|message| message.key.id.as_str()).collect()
}
