//! The `[[triggers]]` tables, and applying them.
//!
//! As with queues, a record keeps its declaration as it was last applied. What a client has set
//! since then stands until the declaration changes.

use crate::state::{Change, Known, Triggers};
use qferry_contract::random;
use qferry_control::records::TriggerRecord;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::error::{Result, invalid};
use qferry_rules::triggers::{TriggerSettings, USUAL_BATCH_SIZE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTrigger {
    /// The queue's name.
    pub queue: String,
    /// The name of one of `[[functions]]`.
    pub function: String,
    /// The queue's account. Default: `account_id`.
    pub account: Option<String>,
    /// The queue's region. Default: the account's first.
    pub region: Option<String>,
    /// A trigger that is not enabled receives nothing.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The most messages in a call: up to 10,000, or 10 on a FIFO queue. More than 10 need a window.
    #[serde(default = "usual_batch_size")]
    pub batch_size: u32,
    /// How long a batch waits to fill, from its first message: up to 300.
    #[serde(default)]
    pub batch_window_seconds: u32,
    /// The most calls at once, over all replicas: up to 1,000. Default: 100.
    pub max_concurrency: Option<u32>,
    /// Reads `batchItemFailures` in the function's answer, and retries only those messages.
    #[serde(default)]
    pub report_batch_item_failures: bool,
    /// Lambda's event patterns, as tables or as JSON texts. A message that matches none is deleted.
    #[serde(default)]
    pub filters: Vec<Value>,
}

fn yes() -> bool {
    true
}

fn usual_batch_size() -> u32 {
    USUAL_BATCH_SIZE
}

impl DeclaredTrigger {
    pub fn full_name(&self, accounts: &Accounts) -> Result<FullName> {
        accounts
            .configured(self.account.as_deref(), self.region.as_deref())
            .map_err(invalid)?
            .queue(&self.queue)
    }

    pub fn settings(&self) -> TriggerSettings {
        let Self {
            enabled,
            batch_size,
            batch_window_seconds,
            max_concurrency,
            report_batch_item_failures,
            ..
        } = *self;
        let filters = self
            .filters
            .iter()
            .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
            .collect();
        TriggerSettings {
            enabled,
            batch_size,
            batch_window_seconds,
            max_concurrency,
            report_batch_item_failures,
            filters,
        }
    }
}

/// Makes the stored triggers follow the declarations. Those that clients made are left alone.
pub async fn apply(triggers: &Triggers, declared: &[DeclaredTrigger]) -> Result<()> {
    let catalog = &triggers.sqs.catalog;
    let decide = |known: &Known| {
        let records = known.by_id.values().map(|it| &it.record).filter(|it| it.owner.is_none());
        let mut stored: BTreeMap<_, _> =
            records.map(|it| ((it.queue.clone(), it.function.as_str()), it)).collect();
        let mut written = Vec::new();
        for trigger in declared {
            let (queue, settings) = (trigger.full_name(&catalog.accounts)?, trigger.settings());
            let earlier = stored.remove(&(queue.clone(), trigger.function.as_str()));
            if earlier.is_none_or(|it| it.declared.as_ref() != Some(&settings)) {
                written.push(TriggerRecord {
                    id: earlier.map_or_else(random::id, |it| it.id),
                    queue,
                    function: trigger.function.clone(),
                    owner: None,
                    declared: Some(settings.clone()),
                    settings,
                    tags: earlier.map(|it| it.tags.clone()).unwrap_or_default(),
                    modified_at: triggers.now(),
                });
            }
        }
        let removed =
            stored.into_values().filter(|it| it.declared.is_some()).map(|it| it.id).collect();
        Ok(Change { written, removed })
    };
    triggers.change(decide).await.map(drop)
}
