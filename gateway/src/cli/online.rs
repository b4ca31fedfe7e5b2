//! `validate --online`: asks every store and every issuer at once.

use super::reload_preview::ReloadPreview;
use crate::config::{Config, Inspection};
use crate::control;
use anyhow::{Context, ensure};
use futures::future::join_all;
use futures::{FutureExt, TryFutureExt};
use qferry_access::issuer::Source;
use qferry_engine::routes::LOCAL_BACKEND;
use qferry_profiles::input::{Fault, Key, Problem};
use std::path::Path;
use std::time::Duration;
use tokio::time::timeout;

const TIMEOUT_SECONDS: u64 = 10;

pub struct Probes {
    pub asked: Vec<String>,
    pub faults: Vec<Fault>,
    pub reload: Option<ReloadPreview>,
}

pub async fn probe(inspection: &Inspection) -> Probes {
    let config = &inspection.config;
    let backend =
        |key, name| (key, format!("backend {name}"), probe_backend(config, name).boxed_local());
    let mut stores = vec![backend(Key::of("data_dir"), LOCAL_BACKEND)];
    stores.extend(config.backends.keys().map(|name| backend(Key::of("backends").join(name), name)));
    // An embedded control store shares the folder of `local`.
    if let Some(settings) = &config.control {
        let control = control::probe(config, settings);
        stores.push((
            Key::of("control"),
            "the control store".into(),
            control.map_ok(|()| Vec::new()).boxed_local(),
        ));
    }
    for (index, role) in config.roles.iter().enumerate().filter(|(_, it)| it.jwks_file.is_none()) {
        let keys = async move { Source::of(role).read().await.map(|_| Vec::new()) };
        let name = format!("the issuer of role {}", role.name);
        stores.push((Key::of("roles").join(index), name, keys.boxed_local()));
    }
    // Settings that have an error hold stand-ins, which could lead anywhere.
    stores.retain(|(key, ..)| inspection.is_sound(key));

    let asked = stores.iter().map(|(_, name, _)| name.clone()).collect();
    let answers = stores.into_iter().map(async |(key, name, probe)| {
        let unusable = |why| vec![format!("{name} cannot be used: {why}")];
        let findings = match timeout(Duration::from_secs(TIMEOUT_SECONDS), probe).await {
            Ok(Ok(findings)) => {
                findings.iter().map(|finding| format!("{name}: {finding}")).collect()
            }
            Ok(Err(error)) => unusable(format!("{error:#}")),
            Err(_) => unusable(format!("no answer in {TIMEOUT_SECONDS} s")),
        };
        findings.into_iter().map(move |finding| Fault::error(key.clone(), finding))
    });
    let mut faults: Vec<_> = join_all(answers).await.into_iter().flatten().collect();
    if let Some(Err(error)) = config.audit.file.as_deref().map(probe_file) {
        faults.push(Fault::error(Key::of("audit.file"), format!("{error:#}")));
    }
    let mut reload = None;
    let store = Key::of(if config.control.is_some() { "control" } else { "data_dir" });
    if inspection.is_sound(&store) && !faults.iter().any(|fault| fault.key == store) {
        let reading = async {
            // A file with errors would change nothing.
            if !inspection.problems.iter().any(Problem::is_error) {
                reload = ReloadPreview::of(inspection).await?;
            }
            super::stored::faults(inspection, store.clone()).await
        };
        let read = timeout(Duration::from_secs(TIMEOUT_SECONDS), reading).await;
        faults.extend(read.map_err(anyhow::Error::from).flatten().unwrap_or_else(|error| {
            vec![Fault::error(store, format!("the control store cannot be read: {error:#}"))]
        }));
    }
    Probes { asked, faults, reload }
}

/// Checks that a backend answers, and names what is amiss in it. It changes nothing.
async fn probe_backend(config: &Config, name: &str) -> anyhow::Result<Vec<String>> {
    let all = config.all_backends();
    let settings = all.get(name).with_context(|| format!("no backend is named {name}"))?;
    let settings = settings.settings();
    settings.data_folder().map(probe_folder).transpose()?;
    // `local` is not opened unless something uses it.
    let is_opened = name != LOCAL_BACKEND || config.routes_to(name);
    if is_opened && (settings.data_folder().is_some() || settings.postgres_schema().is_some()) {
        // A control store that cannot be read gets a report of its own.
        settings.probe(control::stored_id(config).await.ok()).await?;
    }
    Ok(settings.audit().await?)
}

/// Checks that a data folder can be written to, or created.
fn probe_folder(folder: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
        .with_context(|| format!("{} cannot be written to", nearest.display()))
}

/// Checks that a file can be appended to, or created in a folder that exists.
fn probe_file(file: &Path) -> anyhow::Result<()> {
    let file = std::path::absolute(file)?;
    let written = if file.exists() { &file } else { file.parent().unwrap_or(&file) };
    rustix::fs::access(written, rustix::fs::Access::WRITE_OK)
        .with_context(|| format!("{} cannot be written to", written.display()))
}
