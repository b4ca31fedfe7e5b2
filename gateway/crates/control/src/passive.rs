//! A restored copy is passive: it does nothing outside on its own, since the gateway that it was
//! copied from may still be running. An entry in the control store says so, until the copy is
//! activated.

use crate::store::Store;
use qferry_contract::{KeyValueStore, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const KEY: &str = "passive";

/// How soon a passive replica sees that another was activated.
const LOOK_PERIOD: Duration = Duration::from_secs(1);

pub struct Passive {
    store: Arc<Store>,
    ended: CancellationToken,
}

impl Passive {
    /// With `asked`, the control store becomes passive if it is not.
    pub async fn read(store: &Arc<Store>, asked: bool) -> Result<Self> {
        if asked {
            store.swap(KEY, None, "").await?;
        }
        let passive = Self { store: Arc::clone(store), ended: CancellationToken::new() };
        passive.look().await.map(|()| passive)
    }

    /// Marks an embedded control store that no gateway has open.
    pub fn mark_file(file: &Path) -> anyhow::Result<()> {
        let connection = rusqlite::Connection::open(file)?;
        connection.execute("INSERT INTO notes VALUES (?, '', 0) ON CONFLICT DO NOTHING", [KEY])?;
        Ok(connection.close().map_err(|(_, error)| error)?)
    }

    pub fn is_on(&self) -> bool {
        !self.ended.is_cancelled()
    }

    pub async fn until_activated(&self) {
        self.ended.cancelled().await;
    }

    /// Says whether this replica was passive.
    pub async fn activate(&self) -> Result<bool> {
        let was_on = self.is_on();
        self.store.delete_entries_with_prefix(KEY).await?;
        self.ended.cancel();
        Ok(was_on)
    }

    /// Returns once any replica has been activated.
    pub async fn keep_looking(&self) {
        while tokio::time::timeout(LOOK_PERIOD, self.until_activated()).await.is_err() {
            // The control store logs its own failures, and the next round tries again.
            let _ = self.look().await;
        }
    }

    async fn look(&self) -> Result<()> {
        if self.store.read(&[KEY.into()]).await?.pop().flatten().is_none() {
            self.ended.cancel();
        }
        Ok(())
    }
}
