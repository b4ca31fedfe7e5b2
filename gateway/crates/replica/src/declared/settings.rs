//! The `[[queues]]` and `[[topics]]` tables.

use qferry_control::records::Applied;
use qferry_rules::accounts::{Account, Accounts, FullName};
use qferry_rules::error::{Result, invalid};
use qferry_rules::sns::subscription::SubscriptionSettings;
use qferry_triggers::declared::DeclaredTrigger;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default, Serialize)]
pub struct Declared {
    pub queues: Vec<DeclaredQueue>,
    pub topics: Vec<DeclaredTopic>,
    pub triggers: Vec<DeclaredTrigger>,
}

impl Declared {
    /// Each topic with each queue that its subscriptions deliver to, or send their dead letters to.
    pub(crate) fn deliveries(&self, accounts: &Accounts) -> BTreeSet<(FullName, FullName)> {
        let mut pairs = BTreeSet::new();
        for topic in &self.topics {
            let Ok(name) = topic.full_name(accounts) else { continue };
            let account = &accounts.of(&name);
            let arns = topic
                .subscriptions
                .iter()
                .flat_map(|it| [Some(it.full_endpoint(account)), it.dead_letter_arn()]);
            let pair = |arn: String| Some((name.clone(), accounts.queue_in_arn(&arn)?));
            pairs.extend(arns.flatten().filter_map(pair));
        }
        pairs
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredQueue {
    /// A name that ends in `.fifo` makes a FIFO queue.
    pub name: String,
    /// Default: `account_id`.
    pub account: Option<String>,
    /// Default: the account's first region.
    pub region: Option<String>,
    /// SQS queue attributes. A table, such as a `RedrivePolicy`, stands for its JSON.
    #[serde(default)]
    attributes: BTreeMap<String, serde_json::Value>,
    /// The queue's tags.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
}

impl DeclaredQueue {
    pub fn full_name(&self, accounts: &Accounts) -> Result<FullName> {
        accounts
            .configured(self.account.as_deref(), self.region.as_deref())
            .map_err(invalid)?
            .queue(&self.name)
    }

    /// The attributes as `CreateQueue` takes them. The name's suffix implies `FifoQueue`.
    pub fn attributes(&self) -> BTreeMap<String, String> {
        attribute_texts(self.name.ends_with(".fifo").then_some("FifoQueue"), &self.attributes)
    }

    pub(super) fn as_applied(&self) -> Applied {
        Applied { attributes: self.attributes(), tags: self.tags.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTopic {
    /// A name that ends in `.fifo` makes a FIFO topic.
    pub name: String,
    /// Default: `account_id`.
    pub account: Option<String>,
    /// Default: the account's first region.
    pub region: Option<String>,
    /// SNS topic attributes. A table stands for its JSON.
    #[serde(default)]
    attributes: BTreeMap<String, serde_json::Value>,
    /// The topic's tags.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// Its subscriptions. One that is removed from here drains, and then ends.
    #[serde(default)]
    pub subscriptions: Vec<DeclaredSubscription>,
}

impl DeclaredTopic {
    pub fn full_name(&self, accounts: &Accounts) -> Result<FullName> {
        accounts
            .configured(self.account.as_deref(), self.region.as_deref())
            .map_err(invalid)?
            .topic(&self.name)
    }

    pub fn attributes(&self) -> BTreeMap<String, String> {
        attribute_texts(self.name.ends_with(".fifo").then_some("FifoTopic"), &self.attributes)
    }

    pub(super) fn as_applied(&self) -> Applied {
        Applied { attributes: self.attributes(), tags: self.tags.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredSubscription {
    /// As `Subscribe` takes it.
    pub protocol: String,
    /// As `Subscribe` takes it. For `sqs`, a queue's name will do.
    pub endpoint: String,
    /// SNS subscription attributes. A table, such as a `FilterPolicy`, stands for its JSON.
    #[serde(default)]
    attributes: BTreeMap<String, serde_json::Value>,
}

impl DeclaredSubscription {
    pub fn attributes(&self) -> BTreeMap<String, String> {
        attribute_texts(None, &self.attributes)
    }

    /// The endpoint as `Subscribe` takes it. A queue's name stands for one in the topic's `account`.
    pub fn full_endpoint(&self, account: &Account) -> String {
        let is_queue_name = self.protocol == "sqs" && !self.endpoint.contains(':');
        if is_queue_name { account.arn(&self.endpoint) } else { self.endpoint.clone() }
    }

    fn dead_letter_arn(&self) -> Option<String> {
        let policy = self.attributes().remove_entry("RedrivePolicy")?;
        SubscriptionSettings::parse(&[policy].into()).ok()?.dead_letter_arn
    }
}

/// Attributes as the API takes them. `implied` is one that is true unless it is written.
fn attribute_texts(
    implied: Option<&str>,
    written: &BTreeMap<String, serde_json::Value>,
) -> BTreeMap<String, String> {
    let written = written.iter().map(|(name, value)| {
        (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    });
    implied.map(|name| (name.into(), "true".into())).into_iter().chain(written).collect()
}
