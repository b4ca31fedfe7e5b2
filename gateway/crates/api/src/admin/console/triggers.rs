//! Triggers, with their last errors.

use super::{Console, page_of};
use crate::admin::{Answer, Json};
use axum::extract::State;
use http::Uri;
use qferry_triggers::status::last_errors;
use serde_json::{Value, json};

pub async fn list(State(Console { replica, .. }): State<Console>, uri: Uri) -> Answer<Value> {
    let known = replica.triggers.fresh().await?;
    let records = known.by_id.values().map(|it| &it.record);
    let mut all: Vec<_> = records.map(|it| (format!("{} {}", it.queue, it.function), it)).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let ((paging, page), mut errors) =
        (page_of(&uri, all, |(names, _)| names)?, last_errors(&replica.catalog.store).await?);
    let triggers = page.into_iter().map(|(_, record)| {
        let error = errors.remove(&record.id).map(
            |it| json!({ "error": it.error, "at_ms": it.at / 1000, "is_current": it.is_current(replica.triggers.now()) }),
        );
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
            "last_error": error,
        })
    });
    Ok(Json(json!({ "paging": paging, "triggers": triggers.collect::<Vec<_>>() })))
}
