//! One account in one region.
use super::full_name::FullName;
use crate::error::Result;
use crate::names::{Arn, check_queue_name, check_topic_name};
use std::sync::Arc;

/// How the regions of each partition start, as in the SDKs' list. All others are in `aws`.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("eu-isoe-", "aws-iso-e"),
    ("us-isof-", "aws-iso-f"),
    ("eusc-", "aws-eusc"),
];

/// A namespace of queues and topics.
#[derive(Clone, Debug)]
pub struct Account {
    pub id: String,
    pub region: String,
    /// The home account's id, and then its aliases.
    home_ids: Arc<[String]>,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// The home of a gateway that has no `[[accounts]]`.
    Only,
    Home,
    Elsewhere,
}

impl Account {
    pub(super) fn home(home_ids: Arc<[String]>, region: &str, is_only: bool) -> Self {
        let (id, place) = (
            home_ids.first().cloned().unwrap_or_default(),
            if is_only { Place::Only } else { Place::Home },
        );
        Self { id, region: region.into(), home_ids, place }
    }

    /// Another namespace of the gateway whose home this is.
    pub(super) fn other(&self, id: &str, region: &str) -> Self {
        let id = if self.is_known_as(id) { &self.id } else { id };
        Self { id: id.into(), region: region.into(), place: Place::Elsewhere, ..self.clone() }
    }

    /// Whether the gateway has no other namespace, and so takes any region for this one.
    pub fn is_only(&self) -> bool {
        self.place == Place::Only
    }

    pub fn is_in(&self, region: &str) -> bool {
        self.is_only() || self.region == region
    }

    /// Every id of the account that has the id `id`. Only the home account has more than one.
    pub fn ids_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        let is_home = self.home_ids.iter().any(|known| known == id);
        let home_ids = self.home_ids.iter().map(String::as_str).filter(move |_| is_home);
        home_ids.chain((!is_home).then_some(id))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.ids_of(&self.id)
    }

    pub fn is_known_as(&self, id: &str) -> bool {
        self.are_one(&self.id, id)
    }

    /// Whether two ids name the same account. They do if they are equal, or are both the home's.
    pub fn are_one(&self, first: &str, second: &str) -> bool {
        self.ids_of(first).any(|id| id == second)
    }

    /// For a message about an ARN that belongs elsewhere.
    pub fn in_words(&self) -> String {
        match self.is_only() {
            true => format!("account {} or one of account_aliases", self.id),
            false => format!("account {} in {}", self.id, self.region),
        }
    }

    pub fn partition(&self) -> &'static str {
        let known = PARTITIONS.iter().find(|(start, _)| self.region.starts_with(start));
        known.map_or("aws", |(_, partition)| partition)
    }

    /// `resource` is such as `root` or `user/NAME`.
    pub fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", self.partition(), self.id)
    }

    pub fn arn(&self, queue: &str) -> String {
        self.arn_as("sqs", &self.id, queue)
    }

    pub fn topic_arn(&self, topic: &str) -> String {
        self.arn_as("sns", &self.id, topic)
    }

    pub fn arn_as(&self, service: &str, id: &str, name: &str) -> String {
        format!("arn:{}:{service}:{}:{id}:{name}", self.partition(), self.region)
    }

    /// The name in a queue's ARN, if that is in this account and region.
    pub fn name_in_arn<'a>(&self, arn: &'a str) -> Option<&'a str> {
        let Arn { region, account, name } = Arn::of("sqs", arn)?;
        (self.is_known_as(account) && self.is_in(region)).then_some(name)
    }

    pub fn queue(&self, name: &str) -> Result<FullName> {
        check_queue_name(name).map(|()| FullName::trusted(self.prefix("sqs") + name))
    }

    pub fn topic(&self, name: &str) -> Result<FullName> {
        check_topic_name(name).map(|()| FullName::trusted(self.prefix("sns") + name))
    }

    /// What the full names of this account's queues or topics start with.
    pub fn prefix(&self, service: &str) -> String {
        if self.place == Place::Elsewhere {
            self.arn_as(service, &self.id, "")
        } else {
            String::new()
        }
    }
}
