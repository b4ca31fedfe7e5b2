//! Queue names, URLs and ARNs, and the other identifiers that SQS restricts.

use crate::error::{ApiError, Code, Result, invalid};
use qferry_profiles::QueueType;

const MAX_NAME: usize = 80;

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

/// The account and the queue name in an ARN.
pub fn split_arn(arn: &str) -> Option<(&str, &str)> {
    split_arn_of("sqs", arn)
}

pub fn split_arn_of<'a>(service: &str, arn: &'a str) -> Option<(&'a str, &'a str)> {
    Arn::of(service, arn).map(|arn| (arn.account, arn.name))
}

/// The parts of an ARN that identify a resource. Any partition is accepted.
#[derive(Clone, Copy)]
pub struct Arn<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn of(service: &str, text: &'a str) -> Option<Self> {
        let mut parts = text.splitn(6, ':');
        match std::array::from_fn(|_| parts.next()) {
            [Some("arn"), _, Some(of), Some(region), Some(account), Some(name)]
                if of == service && !name.is_empty() =>
            {
                Some(Self { region, account, name })
            }
            _ => None,
        }
    }
}

/// The account, if there is one, and the queue name in a URL, a path or a bare name. The host is ignored.
pub fn split_url(url: &str) -> Result<(Option<&str>, &str)> {
    let path = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
        None => url,
    };
    let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
    let no_name = || Code::InvalidAddress.because(format!("QueueUrl {url:?} names no queue."));
    let name = segments.next().ok_or_else(no_name)?;
    Ok((segments.next(), name))
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// ElasticMQ's older URLs have the word `queue` where the account belongs.
pub fn can_be_alias(text: &str) -> bool {
    is_account_id(text) || text == "queue"
}

/// IAM's rule for the name of a role or a session.
pub fn is_iam_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_+=,.@-".contains(&byte);
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}

pub fn check_topic_name(name: &str) -> Result<()> {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    let is_plain = stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && !stem.is_empty() && name.len() <= 256 {
        return Ok(());
    }
    Err(invalid(format!(
        "A topic's name is 1 to 256 letters, digits, hyphens or underscores, with .fifo at the end \
         for a FIFO topic; got {name:?}."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_found_by_account_and_name_whatever_the_host() {
        assert_eq!(split_url("q"), Ok((None, "q")));
        for url in ["/1/q", "/1/q/", "https://sqs.r.amazonaws.com/1/q", "http://h/base/1/q"] {
            assert_eq!(split_url(url), Ok((Some("1"), "q")), "{url}");
        }
        assert_eq!(split_url("http://h").unwrap_err().code, Code::InvalidAddress);
    }
}
