//! The keys by which a FIFO queue recognises a duplicate. These are stored formats.
//!
//! A space separates a key's parts, since no id can hold one.

use crate::{DedupScope, Message, Outgoing, Queue};

/// Both scopes' keys, the queue's own first, so that a change of scope forgets nothing.
pub fn dedup_keys(queue: &Queue, message: &Outgoing) -> Vec<String> {
    let (Some(fifo), Some(group), Some(id)) = (queue.fifo, &message.group, &message.dedup_id)
    else {
        return Vec::new();
    };
    let (of_queue, of_group) = (format!("q {id}"), format!("g {group} {id}"));
    match fifo.dedup_scope {
        DedupScope::Queue => vec![of_queue, of_group],
        DedupScope::Group => vec![of_group, of_queue],
    }
}

/// The key includes the receive count, so that a message which returns through a cycle of dead-letter
/// queues is not taken for a duplicate.
pub fn ingest_key(message: &Message) -> String {
    format!("i {} {}", message.id.simple(), message.receives)
}
