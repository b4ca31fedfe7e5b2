//! `qferry promote`: from the embedded control store to the one that `[control]` names.

use super::{BadUsage, ConfigFile};
use crate::config::{self, Sources};
use crate::control::{self, Promotion};
use std::io::{Write, stdout};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// The folder of the embedded stores [default: qferry-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Arguments { file, data_dir }: Arguments) -> anyhow::Result<()> {
    let config = config::load(&Sources { data_dir, ..file.sources() })?.config;
    let Some(target) = &config.control else {
        let why = "the configuration has no [control], so there is no database to promote to";
        return Err(BadUsage(why.into()).into());
    };
    let (file, schema) = (control::embedded_file(&config), &target.schema);
    if !file.exists() {
        return Err(BadUsage(format!("there is no store at {}", file.display())).into());
    }
    let outcome = match control::promote(&config, target).await? {
        Promotion::Copied { queues, topics } => {
            format!("promoted {queues} queues and {topics} topics to schema {schema}")
        }
        Promotion::CopiedEarlier => format!("already promoted to schema {schema}"),
    };
    Ok(writeln!(stdout(), "{outcome}")?)
}
