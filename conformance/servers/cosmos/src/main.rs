//! Runs the emulator until it is interrupted.

use clap::Parser;
use qferry_cosmos_emulator::Emulator;

/// Serves Microsoft's in-memory Cosmos DB emulator on a free loopback port, and prints the two
/// lines of a qferry configuration that lead to it.
#[derive(Parser)]
struct Flags {
    /// The profile that the printed route names.
    #[arg(long, default_value = "cosmos-classic")]
    profile: String,
    /// The percentage of requests for documents that get a 429.
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    throttle_percent: u8,
    /// The percentage of writes that are applied, and then lose their reply.
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    lose_percent: u8,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let emulator = Emulator::start()?;
    emulator.switch(|switches| {
        switches.throttle_share = f64::from(flags.throttle_percent) / 100.0;
        switches.lose_share = f64::from(flags.lose_percent) / 100.0;
    });
    let interrupted = tokio::signal::ctrl_c();
    print!("{}", emulator.config(&flags.profile));
    interrupted.await?;
    println!("# faults injected: {}", emulator.take_counters().mishaps);
    Ok(())
}
