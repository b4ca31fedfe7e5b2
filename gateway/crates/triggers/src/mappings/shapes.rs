//! Lambda's parameters and answers.

use super::access::{Call, MAPPING};
use qferry_control::records::TriggerRecord;
use qferry_delivery::last_error::LastError;
use qferry_rules::error::{Result, invalid};
use qferry_rules::triggers::TriggerSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const REPORTS_FAILURES: &str = "ReportBatchItemFailures";

/// Of a create or an update.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Parameters {
    pub(super) event_source_arn: Option<String>,
    pub(super) function_name: Option<String>,
    pub(super) tags: Option<BTreeMap<String, String>>,
    enabled: Option<bool>,
    batch_size: Option<u32>,
    maximum_batching_window_in_seconds: Option<u32>,
    scaling_config: Option<Scaling>,
    function_response_types: Option<Vec<String>>,
    filter_criteria: Option<Criteria>,
    /// Those for other sources, and those that qferry does not offer.
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Scaling {
    maximum_concurrency: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Criteria {
    filters: Option<Vec<Filter>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Filter {
    pattern: String,
}

pub struct Listing {
    pub event_source_arn: Option<String>,
    pub function_name: Option<String>,
    pub marker: Option<String>,
    pub max_items: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TagList {
    pub(super) tags: BTreeMap<String, String>,
}

/// Clients clear a setting by sending it empty.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "",
    }
}

impl Parameters {
    pub(super) fn applied_to(self, earlier: TriggerSettings) -> Result<TriggerSettings> {
        if let Some((name, _)) = self.others.iter().find(|(_, value)| !is_empty(value)) {
            return Err(invalid(format!("qferry's event source mappings do not take {name}.")));
        }
        if let Some(other) =
            self.function_response_types.iter().flatten().find(|it| *it != REPORTS_FAILURES)
        {
            return Err(invalid(format!(
                "FunctionResponseTypes may hold only {REPORTS_FAILURES}; got {other:?}."
            )));
        }
        let patterns = |criteria: Criteria| {
            criteria.filters.into_iter().flatten().map(|it| it.pattern).collect()
        };
        Ok(TriggerSettings {
            enabled: self.enabled.unwrap_or(earlier.enabled),
            batch_size: self.batch_size.unwrap_or(earlier.batch_size),
            batch_window_seconds: self
                .maximum_batching_window_in_seconds
                .unwrap_or(earlier.batch_window_seconds),
            max_concurrency: self
                .scaling_config
                .map_or(earlier.max_concurrency, |it| it.maximum_concurrency),
            report_batch_item_failures: self
                .function_response_types
                .map_or(earlier.report_batch_item_failures, |it| !it.is_empty()),
            filters: self.filter_criteria.map_or(earlier.filters, patterns),
        })
    }
}

pub(super) fn describe(call: &Call<'_>, record: &TriggerRecord, error: Option<LastError>) -> Value {
    let (settings, owner) = (&record.settings, call.owner_of(record));
    let mut described = json!({
        "UUID": record.id,
        "EventSourceMappingArn": owner.arn_as("lambda", &owner.id, &format!("{MAPPING}{}", record.id)),
        "EventSourceArn": call.triggers.sqs.catalog.accounts.of(&record.queue).arn(record.queue.short()),
        "FunctionArn": call.function_arn(record),
        "BatchSize": settings.batch_size,
        "MaximumBatchingWindowInSeconds": settings.batch_window_seconds,
        "FunctionResponseTypes": Vec::from_iter(settings.report_batch_item_failures.then_some(REPORTS_FAILURES)),
        "LastModified": (record.modified_at / 1000) as f64 / 1000.0,
        "State": if settings.enabled { "Enabled" } else { "Disabled" },
        "StateTransitionReason": "USER_INITIATED",
    });
    if let Some(most) = settings.max_concurrency {
        described["ScalingConfig"] = json!({ "MaximumConcurrency": most });
    }
    if !settings.filters.is_empty() {
        let filters: Vec<_> = settings.filters.iter().map(|it| json!({ "Pattern": it })).collect();
        described["FilterCriteria"] = json!({ "Filters": filters });
    }
    if let Some(last) = error.filter(|it| it.is_current(call.triggers.now())) {
        described["LastProcessingResult"] = format!("PROBLEM: {}", last.error).into();
    }
    described
}
