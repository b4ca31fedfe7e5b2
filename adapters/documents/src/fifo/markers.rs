//! The documents that make a send or an ingest a duplicate, and handing them over in a move.

use crate::batches::contended;
use crate::place::{Place, escaped, unescaped};
use crate::records::{Layout, MARKERS, Marker};
use crate::{Commit, Document, Field, Key, Search};
use qferry_contract::dedup::{dedup_keys, ingest_key};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Accepted, DedupRecord, Message, Outgoing, Queue, Result, seconds};

const PAGE: usize = 1000;

/// Starts the id of a marker that is named after one of the contract's keys.
const KEYED: &str = "k-";

/// Each has a partition of its own, so that rising deduplication ids are spread.
fn keyed(place: &Place<'_>, key: &str) -> Key {
    let id = format!("{KEYED}{}", escaped(key));
    Key::new(place.partition(&id), id)
}

/// The marker that decides whether a send is a duplicate, and one for the other scope if the
/// queue's scope can change.
pub fn of_send(place: &Place<'_>, queue: &Queue, message: &Outgoing) -> (Key, Option<Key>) {
    if let (Layout::Spread, [own, other]) = (place.layout(), &dedup_keys(queue, message)[..]) {
        return (keyed(place, own), Some(keyed(place, other)));
    }
    let dedup_id = message.dedup_id.clone().unwrap_or_else(|| message.id.to_string());
    (in_group(place, &message.group, format!("d-{}", escaped(&dedup_id))), None)
}

/// It includes the receive count, so that a message which returns through a cycle of dead-letter
/// queues is not taken for a duplicate.
pub fn of_ingest(place: &Place<'_>, message: &Message) -> Key {
    if place.layout() == Layout::Spread {
        return keyed(place, &ingest_key(message));
    }
    in_group(place, &message.group, format!("i-{}-{}", message.id.simple(), message.receives))
}

/// A marker is unique in its partition, which is what gives the partitioned layouts their scopes.
fn in_group(place: &Place<'_>, group: &Option<String>, id: String) -> Key {
    Key::new(place.partition(&escaped(group.as_deref().unwrap_or_default())), id)
}

/// A page of the last five minutes' records. `after` and the next page's key are times of expiry.
pub async fn export(place: &Place<'_>, after: &str) -> Result<(Vec<DedupRecord>, Option<String>)> {
    let now = place.now();
    let above = after.parse().unwrap_or(now);
    let page = place.page(Search::default(), Field::Expires, above, PAGE).await?;
    let last = page.last().filter(|_| page.len() >= PAGE);
    let next = last.map(|document| document.data[Field::Expires.name()].to_string());
    let mut records = Vec::new();
    for document in page.iter().filter(|document| place.is_in(document, MARKERS)) {
        let Some(key) = document.key.id.strip_prefix(KEYED).and_then(unescaped) else { continue };
        let Marker { message, number, mut expires } = document.decode()?.data;
        // An ingest's marker lasts for the whole retention, of which the first five minutes count.
        if key.starts_with("i ") {
            expires += DEDUP_WINDOW - seconds(place.control.data.retention_seconds);
        }
        let accepted = Accepted { id: message, sequence: Some(number.0) };
        records.extend((expires > now).then_some(DedupRecord {
            key,
            accepted,
            left: expires - now,
        }));
    }
    Ok((records, next))
}

/// Lets the markers of ingests that cannot be repeated expire in five minutes.
pub async fn shorten(place: &Place<'_>, keys: &[String]) -> Result<()> {
    let soon = place.now() + DEDUP_WINDOW;
    for some in keys.chunks(place.limits().entries(1)) {
        let keys: Vec<Key> = some.iter().map(|key| keyed(place, key)).collect();
        let found = place.documents.read_keys(&keys).await?;
        let mut markers = found.values().map(Document::decode).collect::<Result<Vec<_>>>()?;
        markers.retain(|marker: &Document<Marker>| marker.data.expires > soon);
        markers.iter_mut().for_each(|marker| marker.data.expires = soon);
        let writes = markers.iter().map(|marker| place.put(marker)).collect();
        if place.documents.commit(writes).await? == Commit::Lost {
            return Err(contended());
        }
    }
    Ok(())
}
