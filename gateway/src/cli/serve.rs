//! `qferry serve`.

use super::ConfigFile;
use crate::config::{self, Sources};
use crate::server;
use qferry_contract::TrialName;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Where to serve SQS [default: 127.0.0.1:9324]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The folder of the embedded stores [default: qferry-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Move, clean up and deliver nothing outside until `qferry activate`, as for a restored copy
    #[arg(long)]
    passive: bool,
    /// Serve one backend under this trial's name, and nothing else of the configuration
    #[arg(long, value_name = "NAME", requires = "trial_backend", hide = true)]
    trial: Option<TrialName>,
    #[arg(long, value_name = "NAME", requires = "trial", hide = true)]
    trial_backend: Option<String>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { file, listen, data_dir, passive, trial, trial_backend } = arguments;
    let sources = Sources { listen, data_dir, ..file.sources() };
    let mut loaded = config::load(&sources)?;
    let mut sources = Some(sources);
    if let Some((trial, backend)) = trial.zip(trial_backend) {
        // A reload would bring back all that the trial leaves out.
        (loaded.config, sources) = (loaded.trial_config(&trial, &backend)?, None);
        loaded.warnings.clear();
    }
    let log = server::logging::start(loaded.config.log_format);
    server::panics::end_the_process();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        runtime.worker_threads(server::threads::count(&loaded.config, cores));
    }
    runtime.enable_all().build()?.block_on(server::run(sources, loaded, passive, &log))
}
