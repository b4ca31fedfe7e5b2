//! What the attributes of topics and of subscriptions have in common: how they are stored, how
//! they read back, and when two sets mean the same.

use crate::attributes::AttributeMap;
use crate::error::{Result, invalid};
use serde_json::Value;

const FLAGS: [&str; 3] = ["ContentBasedDeduplication", "FifoTopic", "RawMessageDelivery"];

/// For these attributes, `{}` means that there is no policy.
const POLICIES: [&str; 5] =
    ["ArchivePolicy", "DeliveryPolicy", "FilterPolicy", "RedrivePolicy", "ReplayPolicy"];

/// What holds while an attribute is not set.
const DEFAULTS: [(&str, &str); 8] = [
    ("ContentBasedDeduplication", "false"),
    ("FifoThroughputScope", "Topic"),
    ("FifoTopic", "false"),
    ("FilterPolicyScope", "MessageAttributes"),
    ("MaximumMessageSize", "262144"),
    ("RawMessageDelivery", "false"),
    ("SignatureVersion", "1"),
    ("TracingConfig", "PassThrough"),
];

pub fn flag(name: &str, value: &str) -> Result<bool> {
    let parsed = value.to_ascii_lowercase().parse();
    parsed.map_err(|_| invalid(format!("{name} must be true or false; got {value:?}.")))
}

/// Sets attributes. An empty value removes one, and a flag reads back in lower case.
pub fn merge(attributes: &mut AttributeMap, changes: &AttributeMap) {
    for (name, value) in changes {
        let is_flag = FLAGS.contains(&name.as_str());
        attributes
            .insert(name.clone(), if is_flag { value.to_ascii_lowercase() } else { value.clone() });
    }
    attributes.retain(|_, value| !value.is_empty());
}

/// The value that takes an attribute back to its default.
pub fn unset(name: &str) -> &'static str {
    if FLAGS.contains(&name) { "false" } else { "" }
}

fn is_empty_object(text: &str) -> bool {
    let inside = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|inside| inside.trim().is_empty())
}

/// As AWS does, shows what is in effect and not what was sent.
pub fn shown(stored: &AttributeMap) -> AttributeMap {
    let mut shown = stored.clone();
    shown.retain(|name, value| name != "FilterPolicy" || !is_empty_object(value));
    if shown.contains_key("FilterPolicy") {
        shown.entry("FilterPolicyScope".into()).or_insert("MessageAttributes".into());
    } else {
        shown.remove("FilterPolicyScope");
    }
    if let Some(policy) = shown.get_mut("DeliveryPolicy") {
        *policy = with_overrides(policy).unwrap_or_else(|| policy.clone());
    }
    shown
}

/// A topic's `DeliveryPolicy` with `disableSubscriptionOverrides` filled in, if it lacks that.
fn with_overrides(policy: &str) -> Option<String> {
    let mut policy: Value = serde_json::from_str(policy).ok()?;
    let http = policy.get_mut("http")?.as_object_mut()?;
    let earlier = http.insert("disableSubscriptionOverrides".into(), false.into());
    earlier.is_none().then(|| policy.to_string())
}

/// Whether `given` asks for anything that does not hold already.
pub fn differ(given: &AttributeMap, current: &AttributeMap) -> bool {
    let current = |name: &str| current.get(name).map_or("", String::as_str);
    given.iter().any(|(name, value)| meaning(name, value) != meaning(name, current(name)))
}

fn meaning(name: &str, text: &str) -> Value {
    let default = DEFAULTS.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
    let text = match default.filter(|_| text.is_empty()).unwrap_or(text) {
        text if POLICIES.contains(&name) && is_empty_object(text) => String::new(),
        text if FLAGS.contains(&name) => text.to_ascii_lowercase(),
        text if name == "DeliveryPolicy" => with_overrides(text).unwrap_or_else(|| text.into()),
        text => text.into(),
    };
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}
