//! Applying a changed configuration to the running gateway.

use super::tls::Certificates;
use crate::config::{Files, Loaded, Reload, Sources, Values};
use qferry_api::admin::AdminSettings;
use qferry_api::metrics::Metrics;
use qferry_contract::KeyValueStore;
use qferry_engine::audit::{Event, Service};
use qferry_replica::Replica;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// A half-written file is often valid TOML, and a certificate and its key are replaced one after the
/// other. So the files count only once none of them has changed for this long.
const STABLE_FOR: Duration = Duration::from_secs(2);

pub struct Reloader {
    pub sources: Sources,
    pub running: Arc<Loaded>,
    pub replica: Arc<Replica>,
    pub metrics: Arc<Metrics>,
    pub admin: Arc<AdminSettings>,
    pub certificates: Certificates,
}

/// A reload that has been read and checked, with its certificates.
type Candidate = (Reload, Certificates);

impl Reloader {
    /// Reloads after each SIGHUP, and after each change to a file. It returns only if the runtime fails.
    pub async fn keep_reloading(mut self, mut hangup: Signal) -> anyhow::Result<()> {
        // The files as they were at the last attempt, and as they have been since `seen_since`.
        let mut tried = self.running.files.clone();
        let (mut seen, mut seen_since) = (tried.clone(), Instant::now());
        let mut is_asked = false;
        loop {
            if timeout(POLL_PERIOD, hangup.recv()).await.is_ok() {
                tracing::info!("SIGHUP: reloading once the files are stable");
                is_asked = true;
            }
            let earlier = seen.clone();
            let mut files = spawn_blocking(move || earlier.read_again()).await?;
            if files == seen && seen_since.elapsed() >= STABLE_FOR && (is_asked || seen != tried) {
                let (running, sources) = (Arc::clone(&self.running), self.sources.clone());
                let candidate;
                (files, candidate) =
                    spawn_blocking(move || read(&running, &sources, files)).await?;
                // Otherwise a file changed just now, or the configuration names other files than before.
                if files == seen {
                    self.conclude(candidate, std::mem::take(&mut is_asked)).await;
                    tried = files.clone();
                }
            }
            if files != seen {
                (seen, seen_since) = (files, Instant::now());
            }
        }
    }

    async fn conclude(&mut self, candidate: anyhow::Result<Candidate>, is_asked: bool) {
        let outcome = async { self.apply(candidate?, is_asked).await }.await;
        let event = Event::by_gateway(Service::Gateway, "ReloadConfiguration", &[]);
        let (audit, reloads) = (&self.replica.catalog.backends.audit, &self.metrics.reloads);
        match &outcome {
            Ok(changes) => {
                tracing::info!(changed = changes.join(", "), "reloaded the configuration");
                audit.record(&Event { changes, ..event });
            }
            Err(error) => {
                let error = format!("{error:#}");
                tracing::error!(
                    error,
                    "the configuration was not reloaded, and nothing has changed"
                );
                audit.record(&Event { error_code: Some("InvalidConfiguration"), ..event });
            }
        }
        reloads.failing.set(outcome.is_err().into());
        reloads.applied.inc_by(outcome.is_ok().into());
    }

    /// Returns the keys that have changed.
    async fn apply(
        &mut self,
        (reload, certificates): Candidate,
        is_asked: bool,
    ) -> anyhow::Result<Vec<String>> {
        let Reload { loaded, mut changed, needing_restart } = reload;
        let config = &loaded.config;
        self.replica.reconfigure(config.router(&loaded.library), config.access()).await?;
        self.replica.triggers.functions.replace(&config.functions);
        self.admin.replace_tokens(config.admin_tokens());
        self.certificates.replace(&certificates);
        let is_new = |file| !loaded.files.agree_on(&self.running.files, file);
        if config.certificates().any(|(_, tls)| is_new(&tls.cert_file)) {
            changed.push("the certificate".into());
        }
        // A database's token may be replaced every few minutes, which is no reason to do all this.
        if is_asked || !changed.is_empty() {
            loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.replica.declarations.replace(config.declared());
        }
        if !needing_restart.is_empty() {
            tracing::warn!(keys = needing_restart.join(", "), "these changes need a restart");
        }
        self.metrics.reloads.keys_needing_restart.set(needing_restart.len() as i64);
        self.running = loaded.into();
        self.store_digests().await;
        Ok(changed)
    }

    /// Leaves what `validate --online` compares a file with.
    pub async fn store_digests(&self) {
        let store = &self.replica.catalog.store;
        let write = async {
            let new = serde_json::to_string(&self.running.digests)?;
            let old = store.read(&[Values::ENTRY.into()]).await?.pop().flatten();
            anyhow::Ok(
                old.as_ref() == Some(&new)
                    || store.swap(Values::ENTRY, old.as_deref(), &new).await?,
            )
        };
        if let Err(error) = write.await {
            tracing::warn!(%error, "validate --online will compare with an earlier configuration");
        }
    }
}

/// Also returns the files that it read. It blocks.
fn read(running: &Loaded, sources: &Sources, seen: Files) -> (Files, anyhow::Result<Candidate>) {
    if !seen.can_be_read_again() {
        let why = "a file of the configuration is a pipe or a device, so a change needs a restart";
        return (seen, Err(anyhow::anyhow!(why)));
    }
    let mut files = Files::default();
    let candidate = Reload::read(running, sources, &mut files).and_then(|mut reload| {
        let certificates = Certificates::read(&reload.loaded.config, &mut files);
        reload.loaded.files = files.clone();
        Ok((reload, certificates?))
    });
    if candidate.is_err() {
        // The error may be about the certificate, which is then watched for its correction.
        drop(Certificates::read(&running.config, &mut files));
    }
    (files, candidate)
}
