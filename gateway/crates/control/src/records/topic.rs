//! The record of a topic, with its subscriptions.

use super::applied::Applied;
use super::placement::Placement;
use qferry_contract::Micros;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::attributes::AttributeMap;
use qferry_rules::names::split_arn;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicRecord {
    pub name: FullName,
    /// A write succeeds only over the version that it read.
    pub version: Uuid,
    /// Counts the writes.
    pub revision: i64,
    /// The resource that holds its deduplication records and its archive.
    pub placement: Placement,
    pub attributes: AttributeMap,
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Applied>,
    pub archived_since: Option<Micros>,
    /// In the order of their ids.
    pub subscriptions: Vec<SubscriptionRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<TopicMove>,
    /// Until then, the control store has deduplication records from the topic's former backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembers_until: Option<Micros>,
}

/// A move to another backend. Each placement keeps its id, and gets a new resource and epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicMove {
    /// Differs with each pause, so that a wait for an earlier pause does not count for this one.
    pub id: Uuid,
    pub to: String,
    pub stage: TopicStage,
    /// From the cut on, the placements as they were before it.
    pub sources: Vec<Placement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopicStage {
    /// A FIFO topic takes no publish, until no replica can be storing one. The cut ends this stage.
    Pausing,
    /// The source's outboxes are being copied. A FIFO topic's deliveries wait for that.
    Notifications,
    Archive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubscriptionRecord {
    /// Holds what is yet to be delivered. Its id is the subscription's.
    pub outbox: Placement,
    pub protocol: String,
    pub endpoint: String,
    pub attributes: AttributeMap,
    /// The queue that `endpoint` named when it was set, unless that is at home. An ARN is not read
    /// again later, since a change to the accounts could then lead it to another queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<FullName>,
    /// The same for the queue that its `RedrivePolicy` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letter_queue: Option<FullName>,
    pub principal: String,
    /// Where its links lead, unless `public_url` is set.
    pub base_url: String,
    /// The token that the endpoint was sent, if it had to confirm. It is kept afterwards, so that
    /// the link can be followed twice.
    pub confirmation: Option<Confirmation>,
    pub confirmed: bool,
    /// Only a signed call can end it.
    pub authenticated: bool,
    /// The subscriber followed an unsubscribe link, and can still undo that.
    pub left: bool,
    pub replay: Option<Replay>,
    /// If the configuration declares it, or did: the attributes that were last applied from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<AttributeMap>,
    /// When its declaration was removed. It takes no more messages, and ends once its outbox is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draining_since: Option<Micros>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    pub token: String,
    pub expires_at: Micros,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub id: Uuid,
    pub from: Micros,
    pub until: Micros,
}

impl TopicRecord {
    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        let sources = self.moving.iter().flat_map(|moving| &moving.sources);
        self.subscriptions.iter().map(|one| &one.outbox).chain([&self.placement]).chain(sources)
    }

    pub fn stage(&self) -> Option<TopicStage> {
        self.moving.as_ref().map(|moving| moving.stage)
    }
}

impl SubscriptionRecord {
    /// A queue has several ARNs, and they all count as one endpoint.
    pub fn delivers_to(&self, accounts: &Accounts, protocol: &str, endpoint: &str) -> bool {
        let is_same = match accounts.queue_in_arn(endpoint) {
            Some(wanted) => self.target_queue(accounts) == Some(wanted),
            None => self.endpoint == endpoint,
        };
        self.protocol == protocol && is_same
    }

    /// The queue that its endpoint names, if it names one.
    pub fn target_queue(&self, accounts: &Accounts) -> Option<FullName> {
        self.queue.clone().or_else(|| at_home(accounts, &self.endpoint))
    }

    /// `arn` is the one in its `RedrivePolicy`.
    pub fn target_of_dead_letters(&self, accounts: &Accounts, arn: &str) -> Option<FullName> {
        self.dead_letter_queue.clone().or_else(|| at_home(accounts, arn))
    }
}

fn at_home(accounts: &Accounts, arn: &str) -> Option<FullName> {
    accounts.home().queue(split_arn(arn)?.1).ok()
}
