//! `qferry messages list`, `show` and `find`. A list is written as its messages arrive.

use super::counted;
use super::search::{Filter, Search, with_ids};
use crate::cli::gateway::Gateway;
use crate::cli::output::{Output, columns};
use qferry_api::admin::messages::Shown;
use serde_json::json;
use std::io::{self, Write};
use uuid::Uuid;

const PREVIEW_CHARS: usize = 80;

pub async fn list(
    gateway: &Gateway,
    queue: &str,
    filter: Filter,
    limit: u64,
    output: &Output,
) -> anyhow::Result<bool> {
    let search = Search::in_queue(gateway, queue, filter.into_query());
    write_all(search, limit, output, summary).await.map(|_| true)
}

pub async fn find(gateway: &Gateway, id: Uuid, output: &Output) -> anyhow::Result<bool> {
    let search = Search::everywhere(gateway, with_ids(&[id]));
    let line = |message: &Shown| format!("{}  {}", message.queue, summary(message));
    Ok(write_all(search, u64::MAX, output, line).await? > 0)
}

pub async fn show(
    gateway: &Gateway,
    queue: &str,
    id: Uuid,
    output: &Output,
) -> anyhow::Result<bool> {
    let mut search = Search::in_queue(gateway, queue, with_ids(&[id]));
    while !search.has_ended() {
        if let Some(message) = search.next_page(1).await?.pop() {
            drop(search);
            return output.print(&message, in_full).map(|()| true);
        }
    }
    anyhow::bail!("{queue} has no message {id}")
}

/// Returns how many it wrote.
async fn write_all(
    mut search: Search<'_>,
    limit: u64,
    output: &Output,
    as_line: impl Fn(&Shown) -> String,
) -> anyhow::Result<u64> {
    // Nothing is written before the first answer, so that a refusal leaves stdout empty.
    let (mut written, mut text) =
        (0, String::from(if output.is_json() { r#"{"messages": ["# } else { "" }));
    while !search.has_ended() && written < limit {
        for message in search.next_page(limit - written).await? {
            text += &match (output.is_json(), written) {
                (true, 0) => format!("\n  {}", serde_json::to_string(&message)?),
                (true, _) => format!(",\n  {}", serde_json::to_string(&message)?),
                (false, _) => as_line(&message) + "\n",
            };
            written += 1;
        }
        search.bar.suspend(|| io::stdout().write_all(std::mem::take(&mut text).as_bytes()))?;
    }
    search.bar.finish_and_clear();
    if output.is_json() {
        let (more, notes) = (!search.has_ended(), json!(search.notes));
        writeln!(io::stdout(), "\n], \"more\": {more}, \"notes\": {notes}}}")?;
    }
    if !search.has_ended() {
        eprintln!(
            "Stopped after {}, and there may be more. Pass --limit or --all.",
            counted(written)
        );
    } else if written == 0 {
        eprintln!("No message was found.");
    }
    Ok(written)
}

/// A sender's text must not move the cursor, or break the line.
fn printable(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|character| if character.is_control() { ' ' } else { character })
}

fn state_of(message: &Shown) -> String {
    json!(message.state).as_str().unwrap_or_default().into()
}

fn summary(message: &Shown) -> String {
    let Shown { id, sent_at, receives, group, body, unreadable, .. } = message;
    let mut preview: String = printable(body).take(PREVIEW_CHARS).collect();
    preview.extend(body.chars().nth(PREVIEW_CHARS).map(|_| "..."));
    preview.extend(unreadable.as_ref().map(|why| format!("(unreadable: {why})")));
    let group = group.as_ref().map(|group| format!("group={group}  ")).unwrap_or_default();
    format!("{id}  {sent_at:.0}  {:9}  receives={receives}  {group}{preview}", state_of(message))
}

fn in_full(message: &Shown) -> Vec<String> {
    let facts = [
        ("queue", Some(message.queue.to_string())),
        ("id", Some(message.id.to_string())),
        ("state", Some(state_of(message))),
        ("receives", Some(message.receives.to_string())),
        ("sent at", Some(message.sent_at.to_string())),
        ("sender", Some(message.sender.clone())),
        ("group", message.group.clone()),
        ("sequence", message.sequence.clone()),
        ("dead letter of", message.dead_letter_source.clone()),
        ("trace header", message.trace_header.clone()),
        ("unreadable", message.unreadable.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([name.into(), value?]));
    let attributes = message
        .attributes
        .iter()
        .map(|(name, value)| [format!("attribute {name}"), value.text().into()]);
    let mut lines = columns(
        facts.chain(attributes).map(|row: [String; 2]| row.map(|it| printable(&it).collect())),
    );
    lines.extend([String::new(), message.body.clone()]);
    lines
}
