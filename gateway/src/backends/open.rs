//! From a backend's settings to its adapter.

use crate::catalog::Store;
use crate::config::{self, Config};
use anyhow::{Context, ensure};
use qferry_contract::{Backend, Host, Result, Settings, check_capabilities};
use qferry_profiles::Card;
use std::path::Path;
use std::sync::Arc;

/// Refuses an adapter that does not match `cards`, which are those of its kind.
pub(super) async fn open(
    settings: &dyn Settings,
    cards: &[Arc<Card>],
    host: Host,
) -> Result<Box<dyn Backend>> {
    let backend = settings.open(host).await?;
    check_capabilities(cards, &*backend)?;
    Ok(backend)
}

/// Checks that a backend answers, and names what is amiss in it. It changes nothing.
pub async fn probe(config: &Config, name: &str) -> anyhow::Result<Vec<String>> {
    let all = config.all_backends();
    let settings = all.get(name).with_context(|| format!("no backend is named {name}"))?;
    let settings = settings.settings();
    settings.data_folder().map(probe_folder).transpose()?;
    // `local` is not opened unless something uses it.
    let is_opened = name != config::LOCAL_BACKEND || config.routes_to(name);
    if is_opened && (settings.data_folder().is_some() || settings.postgres_schema().is_some()) {
        // A control store that cannot be read gets a report of its own.
        settings.probe(Store::stored_id(config).await.ok()).await?;
    }
    Ok(settings.audit().await?)
}

/// Checks that a data folder can be written to, or created.
pub fn probe_folder(folder: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
        .with_context(|| format!("{} cannot be written to", nearest.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_contract::ErrorKind;
    use qferry_contract::clock::SystemClock;
    use qferry_profiles::{Capabilities, Library};

    async fn open_sqlite_under(change: fn(&mut Capabilities)) -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let settings = qferry_sqlite::Settings { data_dir: folder.path().into() };
        let mut card = Card::clone(Library::built_in().get("sqlite-fifo").unwrap());
        change(&mut card.capabilities);
        let host = Host::detached(uuid::Uuid::nil(), Arc::new(SystemClock));
        open(&settings, &[card.into()], host).await.map(drop)
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_adapter_that_does_not_match_its_cards_is_refused() {
        open_sqlite_under(|_| ()).await.unwrap();
        let lacking = open_sqlite_under(|can| can.inventory = true).await.unwrap_err();
        assert_eq!(lacking.kind, ErrorKind::Unusable);
        assert!(lacking.message.contains("sqlite-fifo need the Inventory trait"), "{lacking}");
        let unclaimed = open_sqlite_under(|can| can.topics = false).await.unwrap_err();
        assert!(unclaimed.message.contains("has the Topics trait"), "{unclaimed}");
    }
}
