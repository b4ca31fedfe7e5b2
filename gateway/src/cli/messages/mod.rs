//! `qferry messages`.

mod export;
mod load;
mod looking;
mod removal;
mod search;

use super::ConfigFile;
use super::gateway::{Gateway, queue_name};
use super::output::Output;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;
use uuid::Uuid;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    file: ConfigFile,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a queue's messages, oldest first. Looking claims nothing, and counts as no receive.
    List {
        #[arg(value_parser = queue_name)]
        queue: String,
        #[command(flatten)]
        filter: search::Filter,
        /// Stop after this many messages
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
        limit: u64,
        /// List every message that matches
        #[arg(long, conflicts_with = "limit")]
        all: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show one message whole.
    Show {
        #[arg(value_parser = queue_name)]
        queue: String,
        id: Uuid,
        #[command(flatten)]
        output: Output,
    },
    /// Delete messages, even if they are in flight or delayed.
    Delete(removal::Arguments),
    /// Send messages back to the queue that they came from, with a receive count of zero.
    Redrive {
        #[command(flatten)]
        messages: removal::Arguments,
        /// Send them to this queue instead
        #[arg(long, value_name = "QUEUE", value_parser = queue_name)]
        to: Option<String>,
    },
    /// Write a queue's messages to a file, one JSON object a line. They stay in the queue.
    Export {
        #[arg(value_parser = queue_name)]
        queue: String,
        /// The file, which is replaced once the export is complete
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        filter: search::Filter,
    },
    /// Send the messages of an exported file, once every line has been checked.
    Load {
        #[arg(value_parser = queue_name)]
        queue: String,
        #[arg(value_name = "FILE")]
        path: PathBuf,
        /// Check the file, and send nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Search every queue for a message.
    Find {
        id: Uuid,
        #[command(flatten)]
        output: Output,
    },
}

fn counted(messages: u64) -> String {
    format!("{messages} message{}", if messages == 1 { "" } else { "s" })
}

/// Exits with 1 if a named message was not found, or could not be handled.
#[tokio::main(flavor = "current_thread")]
pub async fn run(Arguments { command, file }: Arguments) -> anyhow::Result<ExitCode> {
    let gateway = &Gateway::named_in(&file)?;
    let is_well = match command {
        Command::List { queue, filter, limit, all, output } => {
            looking::list(gateway, &queue, filter, if all { u64::MAX } else { limit }, &output)
                .await
        }
        Command::Show { queue, id, output } => looking::show(gateway, &queue, id, &output).await,
        Command::Find { id, output } => looking::find(gateway, id, &output).await,
        Command::Delete(messages) => removal::run(gateway, messages, "delete", None).await,
        Command::Redrive { messages, to } => removal::run(gateway, messages, "redrive", to).await,
        Command::Export { queue, out, filter } => export::run(gateway, &queue, filter, &out).await,
        Command::Load { queue, path, dry_run } => load::run(gateway, &queue, &path, dry_run).await,
    };
    match is_well {
        // The reader, such as `head`, has seen all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            Ok(ExitCode::SUCCESS)
        }
        is_well => Ok(ExitCode::from(u8::from(!is_well?))),
    }
}
