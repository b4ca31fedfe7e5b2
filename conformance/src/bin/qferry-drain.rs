//! For the benchmark of triggers: fills a queue, drains it, and prints the messages a second.

use anyhow::Result;
use clap::Parser;
use qferry_conformance::bench::drain::Backlog;
use std::net::SocketAddr;
use tokio::net::TcpListener;

#[derive(Parser)]
struct Args {
    endpoint: String,
    queue: String,
    /// Each has ten messages
    batches: usize,
    /// Prints an empty line once the queue is full, and then serves a trigger's calls here
    #[arg(long)]
    function: Option<SocketAddr>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { endpoint, queue, batches, function } = Args::parse();
    let backlog = Backlog::fill(&endpoint, &queue, batches).await?;
    let rate = match function {
        None => backlog.poll().await?,
        Some(address) => {
            let listener = TcpListener::bind(address).await?;
            println!();
            backlog.serve(listener).await?
        }
    };
    println!("{rate}");
    Ok(())
}
