//! The configuration that carries one of Lambda's event source mappings over to the gateway.

use qferry_contract::QueueFunction;
use qferry_rules::accounts::{Account, FullName};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use toml::Value;

/// No function at AWS runs for longer.
const LONGEST_TIMEOUT_SECONDS: u32 = 900;

/// Lambda's quota for an account, which is the limit of a mapping that has none.
const UNLIMITED_CONCURRENCY: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Carried {
    pub queue: FullName,
    pub function_arn: String,
    /// The `[[functions]]` table, in TOML. The mappings of one function have the same.
    pub function: String,
    /// The `[[triggers]]` table, in TOML.
    pub trigger: String,
}

impl Carried {
    /// `backend` is where the mapping's queue is, and `account` is where the gateway has that queue.
    pub fn new(
        mapping: &QueueFunction,
        backend: &str,
        account: &Account,
        queue: &FullName,
    ) -> Self {
        let (arn, name) =
            (&mapping.function_arn, Value::from(name_for(&mapping.function_arn, queue)));
        let function = format!(
            "[[functions]]\nname = {name}\narn = {}\nbackend = {}\ntimeout_seconds = {LONGEST_TIMEOUT_SECONDS} # Lower this to the function's own timeout.\n",
            Value::from(arn.as_str()),
            Value::from(backend)
        );
        let is_elsewhere = queue.account_and_region().is_some();
        let keys = [
            ("queue", Some(queue.short().into())),
            ("account", is_elsewhere.then(|| account.id.as_str().into())),
            ("region", is_elsewhere.then(|| account.region.as_str().into())),
            ("function", Some(name)),
            ("batch_size", mapping.batch_size.map(Value::from)),
            (
                "batch_window_seconds",
                mapping.batch_window_seconds.filter(|it| *it > 0).map(Value::from),
            ),
            (
                "max_concurrency",
                Some(mapping.max_concurrency.unwrap_or(UNLIMITED_CONCURRENCY).into()),
            ),
            ("report_batch_item_failures", mapping.reports_item_failures.then_some(true.into())),
            ("filters", mapping.filters.clone().filter(|it| !it.is_empty()).map(Value::from)),
        ];
        let mut trigger: String = keys
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)))
            .collect();
        if mapping.filters.is_none() {
            trigger += "enabled = false # Lambda does not list encrypted filters. Add them, and remove this line.\n";
        }
        Self {
            queue: queue.clone(),
            function_arn: arn.clone(),
            function,
            trigger: format!("[[triggers]]\n{trigger}"),
        }
    }
}

/// The function's name with its alias. Away from home it has the account and the region too, since
/// several of those may have a function of this name.
fn name_for(arn: &str, queue: &FullName) -> String {
    let mut parts: Vec<_> = arn.split(':').skip(6).collect();
    parts.extend(
        queue.account_and_region().into_iter().flat_map(|(account, region)| [account, region]),
    );
    let name = parts.join("-").replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
    name.chars().take(64).collect()
}

/// The lines to add to a configuration, with each function once.
pub fn as_toml<'a>(all: impl IntoIterator<Item = &'a Carried>) -> Vec<String> {
    let tables: BTreeSet<_> =
        all.into_iter().flat_map(|it| [it.function.as_str(), it.trigger.as_str()]).collect();
    Vec::from_iter(tables).join("\n").lines().map(String::from).collect()
}
