//! `qferry trial`: the steps of `qferry-conformance trial` that need the adapters.

use super::ConfigFile;
use crate::config::{self, Config, Loaded};
use anyhow::Context;
use qferry_contract::{Settings, TrialName};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const CHECK_LIMIT: Duration = Duration::from_secs(30);
const ERASE_LIMIT: Duration = Duration::from_secs(1200);

/// Requests that a killed gateway had already sent have arrived by then.
const ERASE_PAUSE: Duration = Duration::from_secs(2);
const ERASE_TRIES: usize = 6;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print, as JSON, a new trial for each backend that is routed. It asks no service.
    Plan(ConfigFile),
    /// Check that a trial's backend and control store answer. It changes nothing.
    Check(Named),
    /// Delete all that a trial has made, and nothing else. It is safe to repeat.
    Erase(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The trial, as `qferry-conformance trial` named it.
    name: TrialName,
    /// The backend that it ran on.
    #[arg(long, value_name = "NAME")]
    backend: String,
    #[command(flatten)]
    file: ConfigFile,
}

#[tokio::main]
pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let isolated = |named: &Named| -> anyhow::Result<_> {
        let config =
            config::load(&named.file.sources())?.trial_config(&named.name, &named.backend)?;
        let backend = config.all_backends().remove(&named.backend).context("no such backend")?;
        Ok((config, backend))
    };
    match arguments {
        Arguments::Plan(file) => {
            Ok(writeln!(stdout(), "{}", plan(&config::load(&file.sources())?))?)
        }
        Arguments::Check(named) => {
            let (config, backend) = isolated(&named)?;
            timeout(CHECK_LIMIT, check(&config, backend.settings())).await.context("no answer")?
        }
        Arguments::Erase(named) => {
            let (config, backend) = isolated(&named)?;
            let erasing = erase(&config, backend.settings(), &named.name);
            timeout(ERASE_LIMIT, erasing).await.context("no answer")??;
            Ok(writeln!(stdout(), "nothing is left of {}", named.name)?)
        }
    }
}

fn plan(loaded: &Loaded) -> Value {
    let backends: BTreeSet<_> = loaded.routed_profiles().into_iter().map(|it| it.backend).collect();
    let trial_of = |backend: String| {
        let name = TrialName::random();
        let profiles = loaded.trial_profiles(&name, &backend).into_iter().map(|(prefix, it)| {
            json!({ "queue_prefix": prefix, "card": &*it.card, "tolerate": it.tolerate })
        });
        let config = loaded.trial_config(&name, &backend);
        json!({
            "name": name.as_str(),
            "backend": backend,
            "shares_control_store": config.as_ref().is_ok_and(|it| it.control.is_some()),
            "obstacle": config.err().map(|why| why.to_string()),
            "profiles": profiles.collect::<Value>(),
        })
    };
    backends.into_iter().map(trial_of).collect()
}

/// An audit's findings are no obstacle, since a new namespace lacks what the gateway will create.
async fn check(config: &Config, backend: &dyn Settings) -> anyhow::Result<()> {
    if let Some(control) = &config.control {
        qferry_postgres::probe(&control.url).await.context("the control store")?;
    }
    backend.probe(None).await?;
    Ok(backend.audit().await.map(drop)?)
}

/// It ends once two passes in a row have succeeded.
async fn erase(config: &Config, backend: &dyn Settings, trial: &TrialName) -> anyhow::Result<()> {
    let (mut was_erased, mut tries_left) = (false, ERASE_TRIES);
    loop {
        // Each is tried even if the other fails.
        let mut outcome = backend.erase(trial).await;
        if let Some(control) = &config.control {
            outcome =
                outcome.and(qferry_postgres::drop_schema(&control.url, &control.schema).await);
        }
        match outcome {
            Ok(()) if was_erased => return Ok(()),
            Err(error) if tries_left == 0 || !error.is_retryable(true) => return Err(error.into()),
            Err(_) => (was_erased, tries_left) = (false, tries_left - 1),
            Ok(()) => was_erased = true,
        }
        sleep(ERASE_PAUSE).await;
    }
}
