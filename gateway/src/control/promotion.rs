//! Taking the embedded control store into PostgreSQL.
//!
//! The copy is one transaction. The file is marked before that commits, so whenever this is
//! interrupted, at most one of the two stores can be served.

use super::embedded::{self, BEGUN, DONE};
use super::postgres::Postgres;
use crate::config::{Config, Control};
use anyhow::{Context, ensure};
use qferry_contract::KeyValueStore;
use qferry_contract::clock::SystemClock;
use qferry_control::records::Placement;
use qferry_control::{PROMOTED, Preview, Store};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const TIME_LIMIT: Duration = Duration::from_secs(600);

pub enum Promotion {
    Copied { queues: usize, topics: usize },
    CopiedEarlier,
}

pub async fn promote(config: &Config, target: &Control) -> anyhow::Result<Promotion> {
    let store = embedded::open(config, Arc::new(SystemClock)).await?;
    let outcome = timeout(TIME_LIMIT, promote_open(config, target, &store)).await;
    store.close().await;
    outcome.context("the [control] database does not answer")?
}

async fn promote_open(
    config: &Config,
    target: &Control,
    store: &Store,
) -> anyhow::Result<Promotion> {
    let (file, mark) = (embedded::file(config), embedded::mark(config).await?);
    let in_target = || format!("control store in schema {}", target.schema);
    qferry_postgres::probe(&target.url).await.with_context(in_target)?;
    let database = Postgres::new(target);
    if database.has_store().await?
        && Preview(Box::new(Postgres::new(target))).id().await? == store.id
    {
        ensure!(
            mark.is_some(),
            "another copy of {} has been promoted to this database already",
            file.display()
        );
        store.swap(PROMOTED, Some(BEGUN), DONE).await?;
        return Ok(Promotion::CopiedEarlier);
    }
    ensure!(
        mark.as_deref() != Some(DONE),
        "{} has been promoted to another database, and is out of date",
        file.display()
    );

    let backends = config.all_backends();
    let is_out_of_reach = |placement: &Placement| {
        backends.get(&placement.backend).is_none_or(|it| it.settings().data_folder().is_some())
    };
    let (queues, topics) = count_if_shareable(config, is_out_of_reach).await?;
    let copy = store.copy_into(&database, is_out_of_reach).await.with_context(in_target)?;
    store.swap(PROMOTED, None, BEGUN).await?;
    copy.end(Ok(())).await.context("the copy may not be complete, so repeat this command")?;
    store.swap(PROMOTED, Some(BEGUN), DONE).await?;
    Ok(Promotion::Copied { queues, topics })
}

/// The numbers of queues and of topics. It fails if replicas could not reach one of them.
async fn count_if_shareable(
    config: &Config,
    is_out_of_reach: impl Fn(&Placement) -> bool,
) -> anyhow::Result<(usize, usize)> {
    let preview = embedded::preview(config)?.context("the embedded store has gone")?;
    let (queues, topics) = (preview.queues().await?, preview.topics().await?);
    let of_queues = queues.iter().filter_map(|queue| {
        let at = queue.placements.iter().find(|it| is_out_of_reach(it))?;
        Some(format!("\n  queue {} is on {}", queue.name, at.backend))
    });
    let of_topics = topics.iter().filter_map(|topic| {
        let at = topic.placements().find(|it| is_out_of_reach(it))?;
        Some(format!("\n  topic {} is on {}", topic.name, at.backend))
    });
    let left: String = of_queues.chain(of_topics).collect();
    ensure!(
        left.is_empty(),
        "these are still on SQLite, or on a backend that the configuration lacks:{left}\n\
         Start the gateway without [control], and move them with `qferry migrate` and \
         `qferry migrate --topic`"
    );
    Ok((queues.len(), topics.len()))
}
