//! `qferry serve`.

use super::ConfigFile;
use crate::config::{self, Sources};
use crate::server;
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
}

pub fn run(Arguments { file, listen, data_dir, passive }: Arguments) -> anyhow::Result<()> {
    let sources = Sources { listen, data_dir, ..file.sources() };
    let loaded = config::load(&sources)?;
    let log = server::logging::start(loaded.config.log_format);
    server::panics::end_the_process();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        runtime.worker_threads(server::threads::count(&loaded.config, cores));
    }
    runtime.enable_all().build()?.block_on(server::run(sources, loaded, passive, &log))
}
