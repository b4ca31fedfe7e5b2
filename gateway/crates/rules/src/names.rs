//! Queue names, URLs and ARNs, and the other identifiers that SQS restricts.

use crate::error::{ApiError, Code, Result, invalid};
use qferry_profiles::QueueType;

const MAX_NAME: usize = 80;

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

pub fn queue_type(name: &str) -> QueueType {
    if name.ends_with(".fifo") { QueueType::Fifo } else { QueueType::Classic }
}

/// The rule for queue names, batch entry ids and permission labels.
pub fn is_plain_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The ServiceStack client recognises this error by its first words.
pub fn no_queue(detail: impl std::fmt::Display) -> ApiError {
    Code::QueueDoesNotExist.because(format!("The specified queue does not exist: {detail}."))
}

pub fn check_queue_name(name: &str) -> Result<()> {
    if name.len() <= MAX_NAME && is_plain_name(name.strip_suffix(".fifo").unwrap_or(name)) {
        return Ok(());
    }
    Err(invalid(format!(
        "QueueName must be 1 to {MAX_NAME} letters, digits, hyphens or underscores, with .fifo at \
         the end for a FIFO queue; got {name:?}."
    )))
}

/// The rule for group, deduplication and attempt ids.
pub fn check_token(parameter: &str, value: &str) -> Result<()> {
    if (1..=128).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    Err(invalid(format!(
        "{parameter} must be 1 to 128 ASCII letters, digits or punctuation marks; got {value:?}."
    )))
}

/// The account and the queue name in an ARN. The region is not compared: a gateway has one.
pub fn split_arn(arn: &str) -> Option<(&str, &str)> {
    split_arn_of("sqs", arn)
}

pub fn split_arn_of<'a>(service: &str, arn: &'a str) -> Option<(&'a str, &'a str)> {
    match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, of, _, account, name] if of == service && !name.is_empty() => {
            Some((account, name))
        }
        _ => None,
    }
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// ElasticMQ's older URLs have the word `queue` where the account belongs.
pub fn can_be_alias(text: &str) -> bool {
    is_account_id(text) || text == "queue"
}

/// The account that this gateway answers as.
#[derive(Clone, Debug)]
pub struct Account {
    pub id: String,
    pub aliases: Vec<String>,
    pub region: String,
}

impl Account {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.id).chain(&self.aliases).map(String::as_str)
    }

    pub fn is_known_as(&self, id: &str) -> bool {
        self.ids().any(|known| known == id)
    }

    /// Whether two ids name the same account. They do if they are equal, or are both names of this
    /// one.
    pub fn are_one(&self, first: &str, second: &str) -> bool {
        first == second || (self.is_known_as(first) && self.is_known_as(second))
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

    pub fn arn_as(&self, service: &str, id: &str, name: &str) -> String {
        format!("arn:{}:{service}:{}:{id}:{name}", self.partition(), self.region)
    }

    pub fn name_in_arn<'a>(&self, arn: &'a str) -> Option<&'a str> {
        split_arn(arn).filter(|(account, _)| self.is_known_as(account)).map(|(_, name)| name)
    }

    /// The queue that a URL, a path or a bare name stands for, whatever the host.
    pub fn name_in_url<'a>(&self, url: &'a str) -> Result<&'a str> {
        let path = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
            None => url,
        };
        let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
        let Some(name) = segments.next() else {
            return Err(Code::InvalidAddress.because(format!("QueueUrl {url:?} names no queue.")));
        };
        match segments.next() {
            Some(account) if !self.is_known_as(account) => Err(self.unknown_account(account)),
            _ => Ok(name),
        }
    }

    pub fn unknown_account(&self, account: &str) -> ApiError {
        let advice =
            if can_be_alias(account) { ", and account_aliases can add that one" } else { "" };
        no_queue(format!(
            "there are none in account {account:?}. This gateway's account is {}{advice}",
            self.id
        ))
    }
}

/// IAM's rule for the name of a role or a session.
pub fn is_iam_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_+=,.@-".contains(&byte);
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_found_by_account_and_name_whatever_the_host() {
        let account = Account { id: "1".into(), aliases: vec!["2".into()], region: "r".into() };
        for url in ["q", "/1/q", "/1/q/", "https://sqs.r.amazonaws.com/2/q", "http://h/base/1/q"] {
            assert_eq!(account.name_in_url(url), Ok("q"), "{url}");
        }
        let code_of = |url| account.name_in_url(url).unwrap_err().code;
        assert_eq!(code_of("http://h/3/q"), Code::QueueDoesNotExist);
        assert_eq!(code_of("http://h"), Code::InvalidAddress);
    }
}
