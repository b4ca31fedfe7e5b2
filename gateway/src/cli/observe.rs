//! `qferry observe`.

use super::ConfigFile;
use super::gateway::{Gateway, queue_name};
use anyhow::Context;
use qferry_moves::usage::Observation;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = queue_name)]
    queue: String,
    /// Write to this file, and not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Forget what has been seen so far, and start a new period
    #[arg(long, conflicts_with = "out")]
    reset: bool,
    #[command(flatten)]
    file: ConfigFile,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Arguments { queue, out, reset, file }: Arguments) -> anyhow::Result<()> {
    let gateway = Gateway::named_in(&file)?;
    if reset {
        return Ok(gateway.post(&format!("/api/usage/{queue}/reset"), &()).await?);
    }
    let text = as_file(&queue, &gateway.get(&format!("/api/usage/{queue}")).await?)?;
    match out {
        Some(path) => std::fs::write(&path, text).with_context(|| path.display().to_string()),
        None => Ok(std::io::stdout().write_all(text.as_bytes())?),
    }
}

fn as_file(queue: &str, seen: &Observation) -> anyhow::Result<String> {
    let mut comments = vec![match seen.period {
        None => format!("No call on {queue} has been seen, so these are its attributes alone."),
        Some((since, until)) => format!(
            "{queue}, from {} to {} ({} s): {} sent, {} received.",
            jiff::Timestamp::from_second(since)?,
            jiff::Timestamp::from_second(until)?,
            until - since,
            seen.sent,
            seen.received
        ),
    }];
    if seen.workload.messages_per_month.is_some() {
        comments.push("messages_per_month is that period's rate, over a month.".into());
    }
    comments.extend(
        seen.longest_settle_seconds
            .map(|longest| format!("settle_seconds is the mean; the longest was {longest} s.")),
    );
    comments.extend(
        seen.busiest_group_share.map(|share| {
            format!("The busiest group had at most {:.1}% of the sends.", share * 100.0)
        }),
    );
    comments.push("needs has what calls showed. Add what your code relies on besides.".into());
    comments.push(format!("Unknown: {}.", seen.workload.not_given().join(", ")));
    let comments: String = comments.iter().map(|comment| format!("# {comment}\n")).collect();
    Ok(comments + &toml::to_string(&seen.workload)?)
}
