//! `qferry-conformance drill`.

use super::flags::{AccessFlags, CardFlags, GatewayFlag, ReportFlags};
use super::{note, print};
use anyhow::{Context, Result};
use clap::value_parser;
use qferry_conformance::GatewayCommand;
use qferry_conformance::drill::{
    DEFAULT_FAULTS, DEFAULT_MESSAGES, Failover, Hazard, Hop, Options, drill,
};
use qferry_profiles::input::read_text;
use qferry_profiles::{Card, Library};
use qferry_servers::Relay;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Args {
    /// The gateways' configuration. Its routes must send the queue prefix to the profile
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    card: CardFlags,
    /// Decides the faults and the clients' choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    gateway: GatewayFlag,
    /// Gateways to start; more than one need a shared control store
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u8).range(1..=16))]
    replicas: u8,
    /// Messages to send
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MESSAGES)]
    #[arg(value_parser = value_parser!(u32).range(1..=20_000_000))]
    messages: u32,
    /// Faults to spread over them
    #[arg(long, value_name = "N", default_value_t = DEFAULT_FAULTS)]
    #[arg(value_parser = value_parser!(u32).range(..=100_000))]
    faults: u32,
    /// The kinds of fault, which take turns. May be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',', default_value = "kill")]
    fault: Vec<Hazard>,
    /// Relay a loopback port that the configuration names to a store's own. May be repeated
    #[arg(long, value_name = "PORT:STORE_PORT", value_parser = ports)]
    relay: Vec<(u16, u16)>,
    /// A shell command that stops the first relay's store and promotes its standby. It runs once
    #[arg(long, value_name = "COMMAND", requires = "standby_port")]
    failover: Option<String>,
    /// The standby's loopback port
    #[arg(long, value_name = "PORT", requires = "failover")]
    standby_port: Option<u16>,
    /// A shell command that kills or restarts the backend. It is one fault in five
    #[arg(long, value_name = "COMMAND")]
    backend_fault: Option<String>,
    /// Publish to a topic with four filtered queues, instead of sending to one queue
    #[arg(long)]
    sns: bool,
    /// Move the queue there under load, with faults in each phase. May be repeated
    #[arg(long, value_name = "BACKEND:PROFILE", value_parser = hop)]
    move_to: Vec<Hop>,
    /// Give the queue a dead-letter queue
    #[arg(long)]
    dead_letters: bool,
    /// Do not wait for the last move's source to be removed, which takes five minutes on SQS
    #[arg(long, requires = "move_to")]
    until_retiring: bool,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    access: AccessFlags,
}

fn hop(text: &str) -> Result<Hop, String> {
    let (backend, profile) = text.split_once(':').ok_or("use the form main:postgres-fifo")?;
    Ok(Hop { backend: backend.into(), card: Card::clone(Library::built_in().find(profile)?) })
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let both = text.split_once(':').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    both.filter(|(port, store)| port != store).ok_or("use two different ports, as in 6432:5432")
}

fn relay(&(port, store_port): &(u16, u16)) -> Result<Arc<Relay>> {
    let relay = Relay::between(port, store_port).map(Arc::new);
    relay.with_context(|| format!("cannot listen on port {port}"))
}

pub async fn execute(args: Args, interrupt: CancellationToken) -> Result<bool> {
    let card = args.card.load()?;
    read_text(&args.config)?;
    let binary = args.gateway.find()?;
    let out = args.report.make_folder(&card)?;
    let log = out.join("drill-gateways.log");
    File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
    let options = Options {
        gateway: GatewayCommand::new(binary, log).config(&args.config),
        card,
        seed: args.seed.unwrap_or_else(|| rand::random::<u32>().into()),
        replicas: args.replicas.into(),
        messages: args.messages,
        faults: args.faults,
        hazards: args.fault,
        relays: args.relay.iter().map(relay).collect::<Result<_>>()?,
        failover: (args.failover.zip(args.standby_port))
            .map(|(command, standby_port)| Failover { command, standby_port }),
        backend_fault: args.backend_fault,
        sns: args.sns,
        moves: args.move_to,
        dead_letters: args.dead_letters,
        until_retiring: args.until_retiring,
        evidence: args.report.evidence,
        credentials: args.access.credentials(),
        queue_prefix: args.access.queue_prefix,
        interrupt,
    };
    options.check()?;
    note(format_args!("seed {}", options.seed));
    let report = drill(&options, &|step| note(step)).await;
    print(&report);
    report.write(&out)?;
    note(format_args!("the report and the gateways' log are in {}", out.display()));
    Ok(report.passed)
}
