//! `qferry messages delete` and `redrive`.

use super::search::{Search, with_ids};
use crate::cli::gateway::{Gateway, queue_name};
use crate::cli::output::Output;
use qferry_api::admin::messages::{Named, RemovalRequest};
use qferry_sqs::single::removal::{Handled, MOST_MESSAGES, Outcome, Report};
use std::collections::BTreeSet;
use uuid::Uuid;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = queue_name)]
    queue: String,
    #[arg(value_name = "ID", required = true)]
    ids: Vec<Uuid>,
    #[command(flatten)]
    output: Output,
}

/// `action` is the last step of the route. It says whether every message was handled.
pub async fn run(
    gateway: &Gateway,
    Arguments { queue, ids, output }: Arguments,
    action: &str,
    to: Option<String>,
) -> anyhow::Result<bool> {
    let mut missing = BTreeSet::from_iter(ids);
    let mut found = locate(gateway, &queue, &mut missing).await?;
    let (mut report, mut trouble) = (Report::default(), None);
    // It stops after a failure, so that no message of a later call overtakes the one that failed.
    while !found.is_empty() && trouble.is_none() && !report.messages.iter().any(has_failed) {
        let messages = found.drain(..found.len().min(MOST_MESSAGES)).collect();
        let request = RemovalRequest { messages, to: to.clone() };
        match gateway.post(&format!("/api/queues/{queue}/messages/{action}"), &request).await {
            Ok(Report { messages, notes }) => {
                report.messages.extend(messages);
                report.notes.extend(notes);
            }
            Err(error) if report.messages.is_empty() => return Err(error.into()),
            Err(error) => trouble = Some(error),
        }
    }
    let untried = Outcome::Failed { why: "It was not tried, since an earlier one failed.".into() };
    report.messages.extend(found.iter().map(|it| Handled { id: it.id, outcome: untried.clone() }));
    report
        .messages
        .extend(missing.into_iter().map(|id| Handled { id, outcome: Outcome::NotFound }));
    report.notes.iter().for_each(|note| eprintln!("{note}"));
    output.print(&report, |report| report.messages.iter().map(line).collect())?;
    trouble.map_or(Ok(()), Err)?;
    Ok(!report.messages.iter().any(|it| has_failed(it) || it.outcome == Outcome::NotFound))
}

/// Takes the ids that it finds out of `missing`, and returns their messages in the queue's order.
async fn locate(
    gateway: &Gateway,
    queue: &str,
    missing: &mut BTreeSet<Uuid>,
) -> anyhow::Result<Vec<Named>> {
    let mut found = Vec::new();
    for some in Vec::from_iter(missing.iter().copied()).chunks(MOST_MESSAGES) {
        let mut search = Search::in_queue(gateway, queue, with_ids(some));
        while !search.has_ended() && some.iter().any(|id| missing.contains(id)) {
            let page = search.next_page(MOST_MESSAGES as u64).await?;
            let new = page.iter().filter(|it| missing.remove(&it.id));
            found.extend(new.map(|it| (it.sequence_number(), it.sent_at, it.id)));
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(_, sent_at, id)| Named { id, sent_at: Some(sent_at) }).collect())
}

fn has_failed(handled: &Handled) -> bool {
    matches!(handled.outcome, Outcome::Failed { .. })
}

fn line(Handled { id, outcome }: &Handled) -> String {
    match outcome {
        Outcome::Deleted => format!("{id}  deleted"),
        Outcome::Redriven { to, new_id } => format!("{id}  redriven to {to} as {new_id}"),
        Outcome::NotFound => format!("{id}  not found"),
        Outcome::Failed { why } => format!("{id}  failed: {why}"),
    }
}
