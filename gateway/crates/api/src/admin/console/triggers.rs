//! Triggers, with their last errors.

use super::{Console, page_of};
use crate::admin::{Answer, Failure, Json};
use axum::extract::State;
use http::Uri;
use qferry_contract::Micros;
use qferry_control::records::TriggerRecord;
use qferry_delivery::last_error::LastError;
use qferry_replica::Replica;
use qferry_triggers::status::last_errors;
use serde_json::{Value, json};

pub async fn list(State(Console { replica, .. }): State<Console>, uri: Uri) -> Answer<Value> {
    let known = replica.triggers.fresh().await?;
    let records = known.by_id.values().map(|it| &it.record);
    let mut all: Vec<_> = records.map(|it| (format!("{} {}", it.queue, it.function), it)).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let (paging, page) = page_of(&uri, all, |(names, _)| names)?;
    let records = page.into_iter().map(|(_, record)| record).collect();
    Ok(Json(json!({ "paging": paging, "triggers": describe(&replica, records).await? })))
}

pub async fn describe(
    replica: &Replica,
    records: Vec<&TriggerRecord>,
) -> Result<Vec<Value>, Failure> {
    let (errors, now) = (last_errors(&replica.catalog.store).await?, replica.triggers.now());
    let describe = |record: &TriggerRecord| {
        let settings = &record.settings;
        json!({
            "id": record.id,
            "queue": record.queue,
            "function": record.function,
            "declared": record.declared.is_some(),
            "enabled": settings.enabled,
            "batch_size": settings.batch_size,
            "batch_window_seconds": settings.batch_window_seconds,
            "max_concurrency": settings.concurrency(),
            "filters": settings.filters,
            "last_error": errors.get(&record.id).map(|error| describe_error(error, now)),
        })
    };
    Ok(records.into_iter().map(describe).collect())
}

pub fn describe_error(last: &LastError, now: Micros) -> Value {
    json!({ "error": last.error, "at_ms": last.at / 1000, "is_current": last.is_current(now) })
}
