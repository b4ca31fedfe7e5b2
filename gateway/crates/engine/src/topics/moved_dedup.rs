//! The deduplication records that a FIFO topic brings from its former backend. They are entries of
//! the control store, and a publish looks there for as long as one of them may still count.

use super::live::LiveTopic;
use qferry_contract::dedup::dedup_keys;
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Accepted, DedupRecord, KeyValueStore, Micros, Outgoing, Result};
use qferry_control::Store;
use qferry_control::records::read_record;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::time::Duration;
use uuid::Uuid;

#[derive(Serialize, Deserialize)]
struct Entry {
    id: Uuid,
    /// As text, since it does not fit a JSON number.
    sequence: Option<String>,
    until: Micros,
}

fn entry_key(topic: &LiveTopic, dedup_key: &str) -> String {
    format!("topic-dedup/{}/{dedup_key}", topic.record.placement.id)
}

/// Returns the time by which all of the records have ended.
pub async fn keep(store: &Store, topic: &LiveTopic, records: &[DedupRecord]) -> Result<Micros> {
    let now = store.now().await?;
    let entry = |DedupRecord { key, accepted, left }: &DedupRecord| {
        let sequence = accepted.sequence.map(|it| it.to_string());
        (
            entry_key(topic, key),
            json!(Entry { id: accepted.id, sequence, until: now + left }).to_string(),
        )
    };
    let entries: Vec<_> = records.iter().map(entry).collect();
    store.write(&entries, Duration::from_micros(DEDUP_WINDOW as u64)).await?;
    Ok(records.iter().map(|it| now + it.left).max().unwrap_or(0))
}

/// For each message, the answer that it got before the move, if it is a repeat.
pub async fn earlier_answers(
    store: &Store,
    topic: &LiveTopic,
    messages: &[&Outgoing],
) -> Result<Vec<Option<Accepted>>> {
    let keys_of = |message: &&Outgoing| -> Vec<String> {
        dedup_keys(&topic.native, message).iter().map(|key| entry_key(topic, key)).collect()
    };
    let keys: Vec<_> = messages.iter().map(keys_of).collect();
    let (mut found, now) = (store.read(&keys.concat()).await?.into_iter(), store.known_time());
    let mut answers = Vec::new();
    for of_message in keys {
        let mut answer = None;
        for text in found.by_ref().take(of_message.len()).flatten() {
            let Entry { id, sequence, until } = read_record(&text)?;
            let sequence = sequence.and_then(|it| it.parse().ok());
            answer = answer.or((now < until).then_some(Accepted { id, sequence }));
        }
        answers.push(answer);
    }
    Ok(answers)
}
