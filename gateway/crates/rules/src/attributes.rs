//! A queue's settable attributes: their ranges, their defaults, and what they ask of a profile.

use crate::encryption::{MANAGED, ManagedSse};
use crate::error::{ApiError, Code, Result, invalid};
use crate::names::{check_queue_name, queue_type};
use crate::policy::Policy;
use crate::redrive::{RedriveAllowPolicy, RedrivePolicy};
use qferry_contract::lease::MAX_HIDDEN_SECONDS;
use qferry_contract::{DedupScope, MAX_DELAY_SECONDS};
use qferry_profiles::{Card, Demand, QueueType, Refusal, Tolerance, admit};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub type AttributeMap = BTreeMap<String, String>;

pub const MAX_MESSAGE_BYTES: u32 = 1 << 20;
pub const MAX_WAIT_SECONDS: u32 = 20;

pub const SETTABLE: [&str; 15] = [
    "ContentBasedDeduplication",
    "DeduplicationScope",
    "DelaySeconds",
    "FifoQueue",
    "FifoThroughputLimit",
    "KmsDataKeyReusePeriodSeconds",
    "KmsMasterKeyId",
    "MaximumMessageSize",
    "MessageRetentionPeriod",
    "Policy",
    "ReceiveMessageWaitTimeSeconds",
    "RedriveAllowPolicy",
    "RedrivePolicy",
    "SqsManagedSseEnabled",
    "VisibilityTimeout",
];

const DEFAULTS: [(&str, &str); 6] = [
    ("DelaySeconds", "0"),
    ("MaximumMessageSize", "1048576"),
    ("MessageRetentionPeriod", "345600"),
    ("ReceiveMessageWaitTimeSeconds", "0"),
    ("SqsManagedSseEnabled", "true"),
    ("VisibilityTimeout", "30"),
];

const FIFO_DEFAULTS: [(&str, &str); 4] = [
    ("ContentBasedDeduplication", "false"),
    ("DeduplicationScope", "queue"),
    ("FifoQueue", "true"),
    ("FifoThroughputLimit", "perQueue"),
];

#[derive(Clone, Debug, Default)]
pub struct QueueAttributes {
    /// Every attribute as it is stored, defaults included.
    pub values: Arc<AttributeMap>,
    pub fifo: bool,
    pub delay_seconds: u32,
    pub max_message_bytes: u32,
    pub retention_seconds: u32,
    pub wait_seconds: u32,
    pub visibility_seconds: u32,
    pub content_based_dedup: bool,
    /// `None` on a standard queue.
    pub dedup_scope: Option<DedupScope>,
    pub redrive: Option<RedrivePolicy>,
    pub redrive_allow: RedriveAllowPolicy,
    pub policy: Option<Policy>,
    pub kms_key: Option<String>,
    pub managed_sse: ManagedSse,
}

pub fn is_key_name(text: &str) -> bool {
    text.len() <= 2048 && !text.contains(char::is_control)
}

impl QueueAttributes {
    /// The attributes that a client or a declaration gives a new queue.
    pub fn requested(queue: &str, given: &AttributeMap) -> Result<Self> {
        Self::parse(queue, &as_requested(given))
    }

    /// The attributes of a queue that is stored, or imported.
    pub fn parse(queue: &str, given: &AttributeMap) -> Result<Self> {
        check_queue_name(queue)?;
        let mut attributes = Self::defaults(queue)?;
        let says_fifo = given.get("FifoQueue").map(|value| flag("FifoQueue", value)).transpose()?;
        if says_fifo.unwrap_or(false) != attributes.fifo {
            return Err(invalid(format!(
                "A queue has FifoQueue=true exactly when its name ends in .fifo; got {queue:?}."
            )));
        }
        attributes.apply(given.iter().filter(|(name, _)| *name != "FifoQueue"))?;
        Ok(attributes)
    }

    pub fn changed(&self, changes: &AttributeMap) -> Result<Self> {
        let mut attributes = self.clone();
        attributes.apply(as_requested(changes).iter())?;
        Ok(attributes)
    }

    fn defaults(queue: &str) -> Result<Self> {
        let fifo = queue_type(queue) == QueueType::Fifo;
        let mut attributes = Self { fifo, ..Self::default() };
        for (name, value) in DEFAULTS.iter().chain(FIFO_DEFAULTS.iter().filter(|_| fifo)) {
            attributes.set(name, value)?;
        }
        Ok(attributes)
    }

    fn apply<'a>(&mut self, changes: impl Iterator<Item = (&'a String, &'a String)>) -> Result<()> {
        let (mut gives_key, mut asks_managed) = (false, false);
        for (name, value) in changes {
            self.set(name, value)?;
            gives_key |= name == "KmsMasterKeyId" && !value.is_empty();
            asks_managed |= name == "SqsManagedSseEnabled" && flag(name, value)?;
        }
        if gives_key && asks_managed {
            let message = "A queue has KmsMasterKeyId or SqsManagedSseEnabled=true, not both.";
            return Err(Code::InvalidAttributeName.because(message));
        } else if gives_key {
            self.set("SqsManagedSseEnabled", "false")?;
            Arc::make_mut(&mut self.values)
                .entry("KmsDataKeyReusePeriodSeconds".into())
                .or_insert("300".into());
        } else if asks_managed {
            self.set("KmsMasterKeyId", "")?;
        }
        let per_group = self.values.get("FifoThroughputLimit").is_some_and(|v| v != "perQueue");
        if per_group && self.dedup_scope != Some(DedupScope::Group) {
            let rule = "perQueue unless DeduplicationScope is messageGroup";
            return Err(out_of_range("FifoThroughputLimit", rule, "perMessageGroupId"));
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if !self.fifo && FIFO_DEFAULTS.iter().any(|(fifo_only, _)| *fifo_only == name) {
            let message = format!("{name} is an attribute of FIFO queues only.");
            return Err(Code::InvalidAttributeName.because(message));
        }
        let number = |field: &mut u32, range: RangeInclusive<u32>| {
            let parsed = value.parse().ok().filter(|number| range.contains(number));
            let rule = || format!("a whole number from {} to {}", range.start(), range.end());
            *field = parsed.ok_or_else(|| out_of_range(name, &rule(), value))?;
            Ok::<_, ApiError>(field.to_string())
        };
        let given = Some(value).filter(|value| !value.is_empty());
        let mut reads_back = value.to_owned();
        match name {
            "DelaySeconds" => reads_back = number(&mut self.delay_seconds, 0..=MAX_DELAY_SECONDS)?,
            "MaximumMessageSize" => {
                reads_back = number(&mut self.max_message_bytes, 1024..=MAX_MESSAGE_BYTES)?;
            }
            "MessageRetentionPeriod" => {
                reads_back = number(&mut self.retention_seconds, 60..=1_209_600)?;
            }
            "ReceiveMessageWaitTimeSeconds" => {
                reads_back = number(&mut self.wait_seconds, 0..=MAX_WAIT_SECONDS)?;
            }
            "VisibilityTimeout" => {
                reads_back = number(&mut self.visibility_seconds, 0..=MAX_HIDDEN_SECONDS)?;
            }
            "KmsDataKeyReusePeriodSeconds" => reads_back = number(&mut 0, 60..=86_400)?,
            "SqsManagedSseEnabled" => {
                self.managed_sse = match flag(name, value)? {
                    false => ManagedSse::Off,
                    true if value == ManagedSse::Asked.stored() => ManagedSse::Asked,
                    true => ManagedSse::ByDefault,
                };
                reads_back = self.managed_sse.stored().into();
            }
            "ContentBasedDeduplication" => {
                self.content_based_dedup = flag(name, value)?;
                reads_back = self.content_based_dedup.to_string();
            }
            "FifoQueue" if flag(name, value)? => reads_back = "true".into(),
            "FifoQueue" => return Err(out_of_range(name, "left as it was at creation", value)),
            "DeduplicationScope" => {
                self.dedup_scope = Some(match value {
                    "queue" => DedupScope::Queue,
                    "messageGroup" => DedupScope::Group,
                    _ => return Err(out_of_range(name, "queue or messageGroup", value)),
                });
            }
            "FifoThroughputLimit" if matches!(value, "perQueue" | "perMessageGroupId") => {}
            "FifoThroughputLimit" => {
                return Err(out_of_range(name, "perQueue or perMessageGroupId", value));
            }
            "KmsMasterKeyId" if is_key_name(value) => self.kms_key = given.map(str::to_owned),
            "KmsMasterKeyId" => return Err(out_of_range(name, "a key's id, ARN or alias", value)),
            "RedrivePolicy" => {
                self.redrive = given.map(RedrivePolicy::parse).transpose()?;
                reads_back = self.redrive.as_ref().map_or(reads_back, |it| it.as_shown(value));
            }
            "RedriveAllowPolicy" => {
                let policy = given.map(RedriveAllowPolicy::parse).transpose()?;
                self.redrive_allow = policy.unwrap_or_default();
            }
            "Policy" => self.policy = given.map(Policy::parse).transpose()?,
            _ => return Err(unknown_attribute(name)),
        }
        match given {
            Some(_) => Arc::make_mut(&mut self.values).insert(name.into(), reads_back),
            None => Arc::make_mut(&mut self.values).remove(name),
        };
        Ok(())
    }

    /// Whether `name` means the same in both, however its JSON is laid out.
    pub fn agrees_with(&self, other: &Self, name: &str) -> bool {
        let json = |of: &Self| serde_json::from_str::<serde_json::Value>(of.values.get(name)?).ok();
        match name {
            "RedrivePolicy" => self.redrive == other.redrive,
            "RedriveAllowPolicy" => self.redrive_allow == other.redrive_allow,
            "Policy" => json(self) == json(other),
            MANAGED => {
                (self.managed_sse == ManagedSse::Off) == (other.managed_sse == ManagedSse::Off)
            }
            _ => self.values.get(name) == other.values.get(name),
        }
    }

    /// What these attributes ask of a profile, each with the attribute that asks it.
    pub fn demands(&self) -> impl Iterator<Item = (&'static str, Demand)> {
        let dedup = self.dedup_scope.map(|scope| match scope {
            DedupScope::Queue => ("DeduplicationScope", Demand::QueueScopeDedup),
            DedupScope::Group => ("DeduplicationScope", Demand::GroupScopeDedup),
        });
        let dead_letters = (self.redrive.as_ref())
            .map(|policy| ("RedrivePolicy", Demand::DeadLetterAfter(policy.max_receives)));
        let always = [
            ("VisibilityTimeout", Demand::QueueVisibility(self.visibility_seconds)),
            ("DelaySeconds", Demand::Delay(self.delay_seconds)),
            ("MessageRetentionPeriod", Demand::Retention(self.retention_seconds)),
        ];
        always.into_iter().chain(dedup).chain(dead_letters)
    }

    pub fn fit(&self, card: &Card, tolerated: &[Tolerance]) -> std::result::Result<(), Refusal> {
        self.demands().try_for_each(|(_, demand)| admit(card, tolerated, demand))
    }
}

/// Marks a `SqsManagedSseEnabled` of `true` as asked for.
fn as_requested(given: &AttributeMap) -> AttributeMap {
    let mut given = given.clone();
    if let Some(value) = given.get_mut(MANAGED).filter(|value| flag(MANAGED, value) == Ok(true)) {
        *value = ManagedSse::Asked.stored().into();
    }
    given
}

/// Everything that would make `CreateQueue` fail, each with its attribute where it has one.
pub fn check_declared(
    queue: &str,
    given: &AttributeMap,
    card: &Card,
    tolerated: &[Tolerance],
) -> Vec<(Option<String>, String)> {
    let mut problems = Vec::new();
    let mut sound = given.clone();
    if let Ok(mut scratch) = QueueAttributes::defaults(queue) {
        sound.retain(|name, value| {
            let error = scratch.set(name, value).err().filter(|_| name != "FifoQueue");
            problems.extend(error.iter().map(|error| (Some(name.clone()), error.to_string())));
            error.is_none()
        });
    }
    match QueueAttributes::parse(queue, &sound) {
        Err(error) => problems.push((None, error.message)),
        Ok(attributes) => problems.extend(attributes.demands().filter_map(|(name, demand)| {
            Some((Some(name.into()), admit(card, tolerated, demand).err()?.to_string()))
        })),
    }
    problems
}

pub fn unknown_attribute(name: &str) -> ApiError {
    Code::InvalidAttributeName.because(format!("There is no such queue attribute: {name:?}."))
}

fn flag(name: &str, value: &str) -> Result<bool> {
    value.to_ascii_lowercase().parse().map_err(|_| out_of_range(name, "true or false", value))
}

fn out_of_range(name: &str, rule: &str, value: &str) -> ApiError {
    Code::InvalidAttributeValue.because(format!("{name} must be {rule}; got {value:?}."))
}
