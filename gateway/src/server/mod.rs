//! The running gateway: start-up, listeners, background work and shutdown.

mod background;
mod declared;
mod listener;
pub mod logging;
pub mod panics;
mod routes;
mod secrets;
pub mod threads;
mod tls;

use crate::backends::Backends;
use crate::catalog::{Catalog, Passive, Store, check_nothing_is_left_behind};
use crate::config::Loaded;
use crate::metrics::Metrics;
use crate::metrics::traces::Traces;
use crate::sns::Sns;
use crate::sqs::Service;
use crate::wire::Front;
use anyhow::Context;
use listener::Listener;
use qferry_contract::clock::SystemClock;
use qferry_contract::{Clock, ErrorKind, Host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

/// How long calls in flight get to finish. Kubernetes allows 30 s before it kills.
const DRAIN: Duration = Duration::from_secs(20);

/// Files kept back from clients, for the stores and for telling surplus clients to retry.
const SPARE_FILES: u64 = 512;

/// Serves until SIGTERM or SIGINT.
pub async fn run(loaded: Loaded, passive: bool, log: &logging::Log) -> anyhow::Result<()> {
    let Loaded { config, library, warnings } = loaded;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let (config, clock): (_, Arc<dyn Clock>) = (Arc::new(config), Arc::new(SystemClock));
    let tls = config.tls.as_ref().map(tls::acceptor).transpose()?;
    let traces = config.traces.as_ref().map(Traces::start).transpose()?;
    check_nothing_is_left_behind(&config).await?;
    let store = Arc::new(Store::open(&config, Arc::clone(&clock)).await?);
    let passive = Passive::read(&store, passive).await?;
    let secrets::Secrets { keyring: keys, signing_key } =
        secrets::open(&config, &store, Arc::clone(&clock)).await?;
    let lent = Host::detached(store.id, Arc::clone(&clock));
    let lent = Host { key_values: Arc::clone(&store) as _, keys: Arc::clone(&keys) as _, ..lent };
    let backends = Backends::new(&config, &lent);
    check_backends(&backends).await?;
    let catalog = Catalog::start(store, backends, Arc::clone(&config), library, passive);
    let peers = config.peer_listen().map(|address| Listener::bind(address, &config.limits));
    let peers = peers.transpose().context("peer_listen")?;
    let peer_address = peers.as_ref().map(|peers| peers.address);
    let mut public = Listener::bind(config.listen, &config.limits).context("listen")?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let sns =
        Sns::new(&config, &catalog, format!("{scheme}://{}", public.address), Arc::clone(&clock));
    let service =
        Arc::new(Service::new(Arc::clone(&config), catalog, keys, &signing_key, sns, peer_address));
    let undeclared = service.catalog.passive.is_on() || declared::create_missing(&service).await?;
    service.finish_declaring_topics().await;

    let metrics = Arc::new(Metrics::new(log.dropped_lines.clone()));
    (public.tls, public.open) = (tls, metrics.connections.clone());
    public.max_connections = fit_file_limit(config.limits.max_connections);
    let admin = Listener::bind(config.admin_listen(), &config.limits).context("admin_listen")?;
    let (address, admin_address) = (public.address, admin.address);

    let front =
        Front::new(Arc::clone(&service), Arc::clone(&metrics), &signing_key, traces.clone(), clock);
    public.front = Some(Arc::new(front));
    let tasks = TaskTracker::new();
    let stopping = &service.stopping;
    tasks.spawn(public.serve(routes::health(&service), tasks.clone(), stopping.clone()));
    tasks.spawn(admin.serve(routes::admin(&service, &metrics), tasks.clone(), stopping.clone()));
    if let Some(mut peers) = peers {
        peers.max_connections = config.limits.max_connections;
        tasks.spawn(peers.serve(routes::peers(&service), tasks.clone(), stopping.clone()));
    }
    background::start(&service, undeclared);
    tokio::spawn(crate::metrics::rates::keep_recording(metrics, Arc::clone(&service)));
    tracing::info!(%address, admin = %admin_address, version = env!("CARGO_PKG_VERSION"), "serving");
    announce(&format!(
        "listening on {scheme}://{address}\nmetrics on http://{admin_address}/metrics\n\
         console on http://{admin_address}/"
    ));

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => tracing::warn!("SIGHUP changes nothing: restart to apply a configuration"),
        }
    }
    tracing::info!("stopping: long polls are answered, and calls in flight finish");
    stopping.cancel();
    tasks.close();
    if tokio::time::timeout(DRAIN, tasks.wait()).await.is_err() {
        tracing::warn!(connections = tasks.len(), "stopping without waiting for slow clients");
    }
    crate::relocation::Movers::stop(&service).await;
    crate::usage::share_some(&service).await;
    background::share_estimates(&service).await;
    service.catalog.close().await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    Ok(())
}

/// Nobody may be reading stdout, and that is no reason to stop.
fn announce(lines: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{lines}");
}

/// A backend that is not ours stops the start. One that is out of reach fails only its own queues.
async fn check_backends(backends: &Backends) -> anyhow::Result<()> {
    let in_use = backends.iter().filter(|link| link.is_in_use());
    let checks = in_use.map(|link| async move { (link, link.call(false, |to| to.ping()).await) });
    for (link, answer) in futures::future::join_all(checks).await {
        if let Some(error) = answer.err().filter(|error| error.kind == ErrorKind::Unusable) {
            anyhow::bail!("backend {}: {error}", link.name);
        }
    }
    Ok(())
}

/// Raises the limit on open files, which is often 1,024, and returns how many clients fit.
fn fit_file_limit(wanted: u32) -> u32 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let needed = u64::from(wanted) + SPARE_FILES;
    let current = Some(maximum.map_or(needed, |maximum| maximum.min(needed.max(1 << 16))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let fitting = files.saturating_sub(SPARE_FILES).max(files / 2).min(wanted.into()) as u32;
    if fitting < wanted {
        tracing::warn!(files, connections = fitting, "the limit on open files caps connections");
    }
    fitting
}
