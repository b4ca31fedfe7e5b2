//! `qferry activate`.

use super::ConfigFile;
use super::gateway::Gateway;
use qferry_api::admin::Activation;
use std::io::{Write, stdout};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Arguments { file }: Arguments) -> anyhow::Result<()> {
    let Activation { was_passive } = Gateway::named_in(&file)?.post("/api/activate", &()).await?;
    let result = match was_passive {
        true => "activated: moves, redrives, clean-up and deliveries go on",
        false => "the gateway was active already",
    };
    Ok(writeln!(stdout(), "{result}")?)
}
