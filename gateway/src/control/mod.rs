//! Opening the control store that the configuration names: a file, or a schema in PostgreSQL.
mod embedded;
mod postgres;
mod promotion;

pub use embedded::{check_is_current, file as embedded_file};
pub use promotion::{Promotion, promote};

use crate::config::{Config, Control};
use anyhow::Context;
use embedded::check_nothing_is_left_behind;
use postgres::Postgres;
use qferry_contract::Clock;
use qferry_control::{Preview, Store};
use std::sync::Arc;
use uuid::Uuid;

pub async fn open(config: &Config, clock: Arc<dyn Clock>) -> anyhow::Result<Store> {
    if let Some(control) = &config.control {
        check_nothing_is_left_behind(config).await?;
        qferry_postgres::probe(&control.url).await.context("control store")?;
        let store = Store::open(Box::new(Postgres::new(control)), clock).await;
        return store.with_context(|| format!("control store in schema {}", control.schema));
    }
    let store = embedded::open(config, clock).await?;
    check_is_current(config).await.map(|()| store)
}

/// `None` if the store is yet to be created.
pub async fn preview(config: &Config) -> anyhow::Result<Option<Preview>> {
    let Some(control) = &config.control else { return embedded::preview(config) };
    let database = Postgres::new(control);
    Ok(database.has_store().await?.then(|| Preview(Box::new(database))))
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
