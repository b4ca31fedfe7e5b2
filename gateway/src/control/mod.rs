//! Opening the control store that the configuration names: a file, or a schema in PostgreSQL.
mod postgres;

use crate::config::{Config, Control};
use anyhow::{Context, ensure};
use postgres::Postgres;
use qferry_contract::Clock;
use qferry_control::{Preview, Sqlite, Store};
use qferry_sqlite::FolderLock;
use std::sync::Arc;
use uuid::Uuid;

const FILE: &str = "control.db";

pub async fn open(config: &Config, clock: Arc<dyn Clock>) -> anyhow::Result<Store> {
    if let Some(control) = &config.control {
        check_nothing_is_left_behind(config).await?;
        qferry_postgres::probe(&control.url).await.context("control store")?;
        let store = Store::open(Box::new(Postgres::new(control)), clock).await;
        return store.with_context(|| format!("control store in schema {}", control.schema));
    }
    let (lock, file) =
        (FolderLock::take(config.data_dir(), "control.lock")?, config.data_dir().join(FILE));
    lock.prepare(&file)?;
    let store = async { Store::open(Box::new(Sqlite::open(&file, lock)?), clock).await };
    store.await.with_context(|| format!("control store {}", file.display()))
}

/// `None` if the store is yet to be created.
pub async fn preview(config: &Config) -> anyhow::Result<Option<Preview>> {
    let Some(control) = &config.control else { return preview_file(config) };
    let database = Postgres::new(control);
    Ok(database.has_store().await?.then(|| Preview(Box::new(database))))
}

fn preview_file(config: &Config) -> anyhow::Result<Option<Preview>> {
    let file = config.data_dir().join(FILE);
    Ok(if file.exists() { Some(Preview(Box::new(Sqlite::read_only(&file)?))) } else { None })
}

/// The store's id, or nil if it is yet to be created.
pub async fn stored_id(config: &Config) -> anyhow::Result<Uuid> {
    let Some(preview) = preview(config).await? else { return Ok(Uuid::nil()) };
    Ok(preview.id().await?)
}

/// Checks that `open` would reach the `[control]` database, and changes nothing.
pub async fn probe(config: &Config, control: &Control) -> anyhow::Result<()> {
    check_nothing_is_left_behind(config).await?;
    qferry_postgres::probe(&control.url).await?;
    stored_id(config).await.map(drop)
}

/// Fails if the data folder has queues or topics, which a gateway with `[control]` would not see.
async fn check_nothing_is_left_behind(config: &Config) -> anyhow::Result<()> {
    let file = config.data_dir().join(FILE);
    let count = async {
        let Some(embedded) = preview_file(config)? else { return Ok((0, 0)) };
        anyhow::Ok((embedded.queue_count().await?, embedded.topic_count().await?))
    };
    let (queues, topics) =
        count.await.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        queues + topics == 0,
        "{} has {queues} queues and {topics} topics, which would be left behind: [control] is \
         another control store, and nothing is carried over to it. Remove [control] to go on \
         serving them, or choose another data_dir to start without them",
        file.display()
    );
    Ok(())
}
