//! A topic's name and settable attributes.

use super::attributes::flag;
use super::delivery_policy::DeliveryPolicy;
use crate::attributes::{AttributeMap, MAX_MESSAGE_BYTES, is_key_name};
use crate::content::forbidden_character;
use crate::error::{ApiError, Code, Result, invalid};
use crate::names::check_topic_name;
use crate::policy::{Policy, Target};
use qferry_contract::DedupScope;
use serde_json::Value;

pub const USUAL_MESSAGE_BYTES: u32 = 262_144;
const FIFO_ONLY: [&str; 3] = ["ArchivePolicy", "ContentBasedDeduplication", "FifoThroughputScope"];

/// An empty value removes these.
const REMOVABLE: [&str; 9] = [
    "ArchivePolicy",
    "DeliveryPolicy",
    "DisplayName",
    "FifoThroughputScope",
    "KmsMasterKeyId",
    "MaximumMessageSize",
    "Policy",
    "SignatureVersion",
    "TracingConfig",
];

#[derive(Clone, Debug, Default)]
pub struct TopicSettings {
    /// `None` on a standard topic.
    pub dedup_scope: Option<DedupScope>,
    pub content_based_dedup: bool,
    pub max_message_bytes: u32,
    pub signature_version: u32,
    pub archive_days: Option<u32>,
    pub kms_key: Option<String>,
    pub policy: Option<Policy>,
    pub delivery: DeliveryPolicy,
}

impl TopicSettings {
    pub fn parse(topic: &str, attributes: &AttributeMap) -> Result<Self> {
        check_topic_name(topic)?;
        let fifo =
            attributes.get("FifoTopic").map_or(Ok(false), |value| flag("FifoTopic", value))?;
        if fifo != topic.ends_with(".fifo") {
            return Err(invalid(format!(
                "A topic has FifoTopic=true exactly when its name ends in .fifo; got {topic:?}."
            )));
        }
        let mut settings = Self {
            dedup_scope: fifo.then_some(DedupScope::Queue),
            max_message_bytes: USUAL_MESSAGE_BYTES,
            signature_version: 1,
            ..Self::default()
        };
        attributes.iter().try_for_each(|(name, value)| settings.set(name, value)).map(|()| settings)
    }

    /// The rules for `SetTopicAttributes`. Some are stricter than those for an attribute that is
    /// already stored.
    pub fn check_change(&self, topic: Target, name: &str, value: &str) -> Result<()> {
        if name == "FifoTopic" {
            return Err(invalid("FifoTopic can be given only when a topic is created."));
        }
        let mut changed = Self { policy: None, ..self.clone() };
        changed.set(name, value)?;
        changed.policy.iter().try_for_each(|policy| policy.admit(topic))
    }

    pub fn is_fifo(&self) -> bool {
        self.dedup_scope.is_some()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let must_be = |rule: &str| invalid(format!("{name} must be {rule}; got {value:?}."));
        let number = |text: &str, least: u32, most: u32| {
            let number = text.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| must_be(&format!("from {least} to {most}")))
        };
        if forbidden_character(value).is_some() {
            return Err(invalid(format!("{name} holds a control character.")));
        }
        let feedback = ["Application", "Firehose", "HTTP", "Lambda", "SQS"]
            .iter()
            .find_map(|kind| name.strip_prefix(kind));
        match (name, feedback) {
            _ if value.is_empty() && REMOVABLE.contains(&name) => {}
            (_, Some("SuccessFeedbackSampleRate")) if value.is_empty() => {}
            ("ContentBasedDeduplication", _)
                if !self.is_fifo() && flag(name, value) == Ok(false) => {}
            _ if FIFO_ONLY.contains(&name) && !self.is_fifo() => {
                return Err(invalid(format!("{name} is an attribute of FIFO topics only.")));
            }
            ("FifoTopic", _) => {}
            ("ContentBasedDeduplication", _) => self.content_based_dedup = flag(name, value)?,
            ("FifoThroughputScope", _) if value == "Topic" => {}
            ("FifoThroughputScope", _) if value == "MessageGroup" => {
                self.dedup_scope = Some(DedupScope::Group)
            }
            ("FifoThroughputScope", _) => return Err(must_be("Topic or MessageGroup")),
            ("MaximumMessageSize", _) => {
                self.max_message_bytes = number(value, 1024, MAX_MESSAGE_BYTES)?
            }
            ("SignatureVersion", _) => self.signature_version = number(value, 1, 2)?,
            ("ArchivePolicy", _) => {
                let policy: serde_json::Map<_, _> =
                    serde_json::from_str(value).map_err(|_| must_be("a JSON object"))?;
                let days =
                    policy.get("MessageRetentionPeriod").map(Value::to_string).unwrap_or_default();
                self.archive_days = (!policy.is_empty())
                    .then(|| number(days.trim_matches('"'), 1, 365))
                    .transpose()?;
            }
            ("KmsMasterKeyId", _) if is_key_name(value) => self.kms_key = Some(value.into()),
            ("KmsMasterKeyId", _) => return Err(must_be("a key's id, ARN or alias")),
            ("DisplayName", _)
                if value.chars().count() <= 100 && !value.contains(char::is_control) => {}
            ("DisplayName", _) => return Err(must_be("at most 100 characters, on one line")),
            ("TracingConfig", _) if matches!(value, "PassThrough" | "Active") => {}
            ("TracingConfig", _) => return Err(must_be("PassThrough or Active")),
            ("Policy", _) => self.policy = Some(Policy::parse_for_topic(value)?),
            ("DeliveryPolicy", _) => self.delivery = DeliveryPolicy::parse_for_topic(value)?,
            (_, Some("SuccessFeedbackSampleRate")) => drop(number(value, 0, 100)?),
            (_, Some("SuccessFeedbackRoleArn" | "FailureFeedbackRoleArn"))
                if value.len() <= 2048 => {}
            _ => {
                return Err(invalid(format!("A topic has no attribute {name:?} that can be set.")));
            }
        }
        Ok(())
    }
}

pub fn no_topic() -> ApiError {
    Code::SnsNotFound.because("Topic does not exist")
}
