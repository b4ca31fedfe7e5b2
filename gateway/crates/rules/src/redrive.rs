//! `RedrivePolicy` and `RedriveAllowPolicy`.

use crate::accounts::Account;
use crate::error::{Result, invalid};
use crate::names::{queue_type, split_arn};
use serde::Deserialize;
use serde_json::{Value, json};

const MAX_RECEIVES: u32 = 1000;
const MAX_SOURCES: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedrivePolicy {
    pub target_arn: String,
    /// The queue name in `target_arn`.
    pub target: String,
    pub max_receives: u32,
}

impl RedrivePolicy {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Written {
            dead_letter_target_arn: String,
            max_receive_count: Value,
        }
        let Written { dead_letter_target_arn: target_arn, max_receive_count: count } =
            serde_json::from_str(text).map_err(|why| invalid(format!("RedrivePolicy: {why}.")))?;
        let written = count.as_str().map_or_else(|| count.to_string(), str::to_owned);
        let max_receives = written.parse().ok().filter(|count| (1..=MAX_RECEIVES).contains(count));
        let max_receives = max_receives.ok_or_else(|| {
            invalid(format!(
                "RedrivePolicy: maxReceiveCount must be from 1 to {MAX_RECEIVES}; got {count}."
            ))
        })?;
        let Some((_, target)) = split_arn(&target_arn) else {
            return Err(invalid(format!(
                "RedrivePolicy: deadLetterTargetArn must be a queue's ARN; got {target_arn:?}."
            )));
        };
        Ok(Self { target: target.into(), target_arn, max_receives })
    }

    /// As on AWS, the count reads back as a number, however it was `written`.
    pub fn as_shown(&self, written: &str) -> String {
        let shown =
            json!({ "deadLetterTargetArn": self.target_arn, "maxReceiveCount": self.max_receives });
        let is_same = serde_json::from_str(written).is_ok_and(|it: Value| it == shown);
        if is_same { written.into() } else { shown.to_string() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RedriveAllowPolicy {
    #[default]
    AllowAll,
    DenyAll,
    /// The ARNs of the queues that may use this one.
    ByQueue(Vec<String>),
}

impl RedriveAllowPolicy {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Written {
            redrive_permission: String,
            source_queue_arns: Option<Vec<String>>,
        }
        let refuse = |why: &dyn std::fmt::Display| invalid(format!("RedriveAllowPolicy: {why}."));
        let written: Written = serde_json::from_str(text).map_err(|why| refuse(&why))?;
        let sources = written.source_queue_arns.unwrap_or_default();
        let are_arns = sources.iter().all(|arn| split_arn(arn).is_some());
        match (written.redrive_permission.as_str(), sources.len()) {
            ("allowAll", 0) => Ok(Self::AllowAll),
            ("denyAll", 0) => Ok(Self::DenyAll),
            ("byQueue", 1..=MAX_SOURCES) if are_arns => Ok(Self::ByQueue(sources)),
            ("byQueue", _) => {
                Err(refuse(&format!("byQueue needs 1 to {MAX_SOURCES} ARNs in sourceQueueArns")))
            }
            ("allowAll" | "denyAll", _) => Err(refuse(&"only byQueue takes sourceQueueArns")),
            (other, _) => Err(refuse(&format!(
                "redrivePermission must be allowAll, denyAll or byQueue; got {other:?}"
            ))),
        }
    }
}

/// Whether queue `source` may have this policy. `target` is the allow policy of the
/// dead-letter queue, or `None` if that queue does not exist.
pub fn check_pair(
    account: &Account,
    source: &str,
    policy: &RedrivePolicy,
    target: Option<&RedriveAllowPolicy>,
) -> Result<()> {
    let refuse = |why: &str| {
        Err(invalid(format!("RedrivePolicy: the dead-letter queue {} {why}.", policy.target_arn)))
    };
    if account.name_in_arn(&policy.target_arn).is_none() {
        return refuse(&format!("is not in {}", account.in_words()));
    }
    if policy.target == source {
        return refuse("is the queue itself");
    }
    let Some(target) = target else { return refuse("does not exist") };
    if queue_type(&policy.target) != queue_type(source) {
        return refuse("must be FIFO if its source is, and standard otherwise");
    }
    match target {
        RedriveAllowPolicy::AllowAll => Ok(()),
        RedriveAllowPolicy::ByQueue(arns)
            if arns.iter().any(|arn| account.name_in_arn(arn) == Some(source)) =>
        {
            Ok(())
        }
        _ => refuse(&format!("has a RedriveAllowPolicy that does not allow {source}")),
    }
}
