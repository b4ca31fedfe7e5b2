//! `qferry queues`.

use super::ConfigFile;
use super::gateway::{Gateway, queue_pattern, with_query};
use super::output::{Output, columns, progress_bar};
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// A name or an ARN, in which * and ? may stand for parts. Default: every queue
    #[arg(value_parser = queue_pattern)]
    pattern: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    file: ConfigFile,
}

/// A count that the mapping does not have is `None`.
#[derive(Serialize, Deserialize)]
struct Queue {
    name: String,
    account: String,
    region: String,
    backend: Option<String>,
    profile: Option<String>,
    is_moving: bool,
    visible: Option<u64>,
    in_flight: Option<u64>,
    delayed: Option<u64>,
    oldest_seconds: Option<u64>,
    estimated: bool,
    problem: Option<String>,
}

#[derive(Serialize)]
struct Listing {
    queues: Vec<Queue>,
}

#[derive(Deserialize)]
struct Page {
    queues: Vec<Queue>,
    paging: Paging,
}

#[derive(Deserialize)]
struct Paging {
    matching: usize,
}

/// Exits with 1 if a queue's counts could not be read.
#[tokio::main(flavor = "current_thread")]
pub async fn run(Arguments { pattern, output, file }: Arguments) -> anyhow::Result<ExitCode> {
    let (gateway, mut queues) = (Gateway::named_in(&file)?, Vec::new());
    let bar = progress_bar("{bar:30} {human_pos} of {human_len} queues", 0);
    loop {
        let query = [
            ("pattern", pattern.clone().unwrap_or_default()),
            ("offset", queues.len().to_string()),
        ];
        let page: Page = gateway.get(&with_query("/api/queues", &query)).await?;
        let is_empty = page.queues.is_empty();
        queues.extend(page.queues);
        if is_empty || queues.len() >= page.paging.matching {
            break;
        }
        bar.set_length(page.paging.matching as u64);
        bar.set_position(queues.len() as u64);
    }
    drop(bar);
    let has_problem = queues.iter().any(|queue| queue.problem.is_some());
    output.print(&Listing { queues }, |listing| {
        let headings =
            ["QUEUE", "BACKEND", "PROFILE", "VISIBLE", "IN FLIGHT", "DELAYED", "OLDEST", ""];
        columns([headings.map(String::from)].into_iter().chain(listing.queues.iter().map(cells)))
    })?;
    Ok(ExitCode::from(u8::from(has_problem)))
}

fn cells(queue: &Queue) -> [String; 8] {
    let known = |text: Option<String>| text.unwrap_or_else(|| "unknown".into());
    let about = if queue.estimated { "~" } else { "" };
    let count = |count: Option<u64>| known(count.map(|count| format!("{about}{count}")));
    [
        queue.name.clone(),
        known(queue.backend.clone()),
        known(queue.profile.clone()),
        count(queue.visible),
        count(queue.in_flight),
        count(queue.delayed),
        known(queue.oldest_seconds.map(|seconds| format!("{seconds} s"))),
        queue.problem.clone().or(queue.is_moving.then(|| "moving".into())).unwrap_or_default(),
    ]
}
