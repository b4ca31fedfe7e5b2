//! The running gateway: start-up, listeners, background work and shutdown.

mod listener;
pub mod logging;
pub mod panics;
mod reload;
pub mod threads;
mod tls;

use crate::config::{Config, Loaded, Sources};
use crate::control;
use anyhow::Context;
use futures::future::OptionFuture;
use listener::Listener;
use qferry_api::admin::AdminSettings;
use qferry_api::metrics::traces::Traces;
use qferry_api::metrics::{Metrics, rates};
use qferry_api::routes;
use qferry_api::wire::{HandlerSettings, RequestHandler};
use qferry_contract::Clock;
use qferry_contract::clock::SystemClock;
use qferry_engine::audit::AuditLog;
use qferry_profiles::Library;
use qferry_replica::{Replica, StoreSettings, Stores};
use reload::Reloader;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

/// How long calls in flight get to finish. Kubernetes allows 30 s before it kills.
const DRAIN: Duration = Duration::from_secs(20);

/// Files kept back from clients, for the stores and for telling surplus clients to retry.
const SPARE_FILES: u64 = 512;

/// Serves until SIGTERM or SIGINT. Without `sources`, the configuration is never reloaded.
pub async fn run(
    sources: Option<Sources>,
    loaded: Loaded,
    passive: bool,
    log: &logging::Log,
) -> anyhow::Result<()> {
    let audit = Arc::new(AuditLog::start(&loaded.config.audit)?);
    let outcome = serve(sources, loaded, passive, log, Arc::clone(&audit)).await;
    // Even a start that failed may have applied some declarations.
    audit.flush();
    outcome
}

async fn serve(
    sources: Option<Sources>,
    mut loaded: Loaded,
    passive: bool,
    log: &logging::Log,
    audit: Arc<AuditLog>,
) -> anyhow::Result<()> {
    let Loaded { config, library, warnings, files, .. } = &mut loaded;
    let config = &*config;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangup = signal(SignalKind::hangup())?;
    let certificates = tls::Certificates::read(config, files)?;
    let traces = config.traces.as_ref().map(Traces::start).transpose()?;
    let stores = open_stores(config, library, passive, audit).await?;

    let peers = config.peer_listen().map(|address| Listener::bind(address, &config.limits));
    let peers = peers.transpose().context("peer_listen")?;
    let mut public = Listener::bind(config.listen, &config.limits).context("listen")?;
    let mut admin =
        Listener::bind(config.admin_listen(), &config.limits).context("admin_listen")?;
    let (address, admin_address) = (public.address, admin.address);
    (public.tls, admin.tls) = (certificates.of("tls"), certificates.of("admin_tls"));
    let (scheme, admin_scheme) = (public.scheme(), admin.scheme());
    let settings = replica_settings(
        config,
        format!("{scheme}://{address}"),
        peers.as_ref().map(|it| it.address),
    );
    let replica = Arc::new(Replica::start(stores, settings).await?);

    let metrics =
        Arc::new(Metrics::new(&replica, config.metrics.clone(), log.dropped_lines.clone()));
    public.open = metrics.connections.clone();
    public.max_connections = fit_file_limit(config.limits.max_connections);
    let handler = RequestHandler::new(
        replica.clone(),
        handler_settings(config),
        metrics.clone(),
        traces.clone(),
    );
    public.handler = Some(handler.into());
    let guard = Arc::new(AdminSettings::new(config.admin_tokens(), config.admin_hosts.clone()));

    let (tasks, stopping) = (TaskTracker::new(), &replica.stopping);
    tasks.spawn(public.serve(routes::health(&replica), tasks.clone(), stopping.clone()));
    tasks.spawn(admin.serve(
        routes::admin(&replica, &metrics, &guard),
        tasks.clone(),
        stopping.clone(),
    ));
    if let Some(mut peers) = peers {
        peers.max_connections = config.limits.max_connections;
        tasks.spawn(peers.serve(routes::peers(&replica), tasks.clone(), stopping.clone()));
    }
    tokio::spawn(rates::keep_recording(metrics.clone(), stopping.clone()));
    let running = Arc::new(loaded);
    let reloader = sources.map(|sources| Reloader {
        sources,
        running,
        replica: replica.clone(),
        metrics,
        admin: guard,
        certificates,
    });
    if let Some(reloader) = &reloader {
        reloader.store_digests().await;
    }
    tracing::info!(%address, admin = %admin_address, version = env!("CARGO_PKG_VERSION"), "serving");
    announce(&format!(
        "listening on {scheme}://{address}\nmetrics on {admin_scheme}://{admin_address}/metrics\n\
         console on {admin_scheme}://{admin_address}/"
    ));

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Some(failure) = OptionFuture::from(reloader.map(|it| it.keep_reloading(hangup))) => failure,
    };
    tracing::info!("stopping: long polls are answered, and calls in flight finish");
    stopping.cancel();
    tasks.close();
    if tokio::time::timeout(DRAIN, tasks.wait()).await.is_err() {
        tracing::warn!(connections = tasks.len(), "stopping without waiting for slow clients");
    }
    replica.close().await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    outcome
}

async fn open_stores(
    config: &Config,
    library: &Library,
    passive: bool,
    audit: Arc<AuditLog>,
) -> anyhow::Result<Stores> {
    let clock: Arc<dyn Clock> = Arc::new(SystemClock);
    let settings = StoreSettings {
        router: config.router(library).into(),
        encryption: config.encryption.clone(),
        cooldowns: config.cooldowns,
        max_buffered_bytes: config.limits.max_buffered_bytes as usize,
        passive,
        audit,
    };
    Stores::open(control::open(config, Arc::clone(&clock)).await?, settings, clock).await
}

fn replica_settings(
    config: &Config,
    own_url: String,
    peer_address: Option<SocketAddr>,
) -> qferry_replica::Settings {
    qferry_replica::Settings {
        access: config.access(),
        destinations: config.destinations(),
        topic_backend: config.sns.backend.clone(),
        declared: config.declared(),
        public_url: config.public_url.clone(),
        own_url,
        peer_address,
        cloud_depths: config.metrics.cloud_depths,
    }
}

fn handler_settings(config: &Config) -> HandlerSettings {
    HandlerSettings {
        public_url: config.public_url.clone(),
        trusted_proxies: config.trusted_proxies.clone(),
        client_timeout: Duration::from_secs(config.limits.client_timeout_seconds.into()),
    }
}

/// Nobody may be reading stdout, and that is no reason to stop.
fn announce(lines: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{lines}");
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
