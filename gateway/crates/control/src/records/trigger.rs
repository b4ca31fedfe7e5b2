//! A trigger: a queue whose messages the gateway gives to a function.

use qferry_contract::Micros;
use qferry_rules::accounts::FullName;
use qferry_rules::triggers::TriggerSettings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerRecord {
    pub id: Uuid,
    pub queue: FullName,
    /// The function's name in the configuration.
    pub function: String,
    /// The account that owns the trigger, if that is not the queue's.
    pub owner: Option<String>,
    pub settings: TriggerSettings,
    /// The declaration as it was last applied. `None` if a client made the trigger.
    pub declared: Option<TriggerSettings>,
    pub tags: BTreeMap<String, String>,
    pub modified_at: Micros,
}
