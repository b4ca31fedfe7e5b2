//! The control store in the data folder, and the mark that `qferry promote` leaves in it.

use crate::config::Config;
use anyhow::{Context, bail, ensure};
use qferry_contract::Clock;
use qferry_control::{PROMOTED, Preview, Sqlite, Store};
use qferry_sqlite::FolderLock;
use std::path::PathBuf;
use std::sync::Arc;

/// The mark while the copy may or may not have been committed.
pub const BEGUN: &str = "begun";
pub const DONE: &str = "done";

pub fn file(config: &Config) -> PathBuf {
    config.data_dir().join("control.db")
}

/// It fails while another process has the store open.
pub async fn open(config: &Config, clock: Arc<dyn Clock>) -> anyhow::Result<Store> {
    let (lock, file) = (FolderLock::take(config.data_dir(), "control.lock")?, file(config));
    lock.prepare(&file)?;
    let store = async { Store::open(Box::new(Sqlite::open(&file, lock)?), clock).await };
    store.await.with_context(|| format!("control store {}", file.display()))
}

/// `None` if the store is yet to be created.
pub fn preview(config: &Config) -> anyhow::Result<Option<Preview>> {
    let file = file(config);
    Ok(if file.exists() { Some(Preview(Box::new(Sqlite::read_only(&file)?))) } else { None })
}

pub async fn mark(config: &Config) -> anyhow::Result<Option<String>> {
    let Some(preview) = preview(config)? else { return Ok(None) };
    Ok(preview.entries_with_prefix(PROMOTED).await?.remove(PROMOTED))
}

/// Fails if the store has been promoted, or may have been.
pub async fn check_is_current(config: &Config) -> anyhow::Result<()> {
    ensure!(
        mark(config).await?.is_none(),
        "{} has been promoted to PostgreSQL, and is out of date. Set [control] as it was for \
         `qferry promote`",
        file(config).display()
    );
    Ok(())
}

/// Fails if the data folder has queues or topics, which a gateway with `[control]` would not see.
pub async fn check_nothing_is_left_behind(config: &Config) -> anyhow::Result<()> {
    let file = file(config);
    let read = async {
        let Some(embedded) = preview(config)? else { return Ok((0, 0, None)) };
        anyhow::Ok((
            embedded.queue_count().await?,
            embedded.topic_count().await?,
            mark(config).await?,
        ))
    };
    let (queues, topics, mark) =
        read.await.with_context(|| format!("cannot read {}", file.display()))?;
    match mark.as_deref() {
        Some(DONE) => return Ok(()),
        Some(_) => {
            bail!("the promotion of {} was interrupted. Repeat `qferry promote`", file.display())
        }
        None => {}
    }
    ensure!(
        queues + topics == 0,
        "{} has {queues} queues and {topics} topics, which would be left behind: [control] is \
         another control store. Carry them over with `qferry promote`, remove [control] to go on \
         serving them here, or choose another data_dir to start without them",
        file.display()
    );
    Ok(())
}
