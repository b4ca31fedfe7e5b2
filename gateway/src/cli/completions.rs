//! `qferry completions`.

use super::Cli;
use clap::CommandFactory;
use std::io::Write;

#[derive(clap::Args)]
pub struct Arguments {
    shell: clap_complete::Shell,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    // It is written to a buffer first, since the generator panics if stdout is closed.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "qferry", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
