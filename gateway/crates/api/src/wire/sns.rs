//! SNS on the wire: its actions, and how its Query protocol spells lists and maps.

use super::encode::Encoder;
use super::flatten::Node;
use super::request::{Input, Protocol, header};
use axum::body::Body;
use futures::future::BoxFuture;
use http::request::Parts;
use http::{Method, Response};
use qferry_rules::error::{Code, Result};
use qferry_sns::{Call, publish, subscriptions, topics};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// The actions that a subscriber is sent links to. They need no signature, since the token or the
/// ARN in the link is the proof.
const LINKS: [&str; 2] = ["ConfirmSubscription", "Unsubscribe"];

type Run = for<'a> fn(&'a Call<'a>, Value) -> BoxFuture<'a, Result<Value>>;

pub struct Action {
    /// With `sns:` before it.
    full_name: &'static str,
    run: Run,
}

macro_rules! actions {
    ($($name:literal => $handler:path,)*) => {
        &[$(Action {
            full_name: concat!("sns:", $name),
            run: |call, input| Box::pin(async move { $handler(call, decode(input)?).await }),
        }),*]
    };
}

const ACTIONS: &[Action] = actions! {
    "Publish" => publish::publish,
    "PublishBatch" => publish::publish_batch,
    "CreateTopic" => topics::create_topic,
    "DeleteTopic" => topics::delete_topic,
    "ListTopics" => topics::list_topics,
    "GetTopicAttributes" => topics::get_topic_attributes,
    "SetTopicAttributes" => topics::set_topic_attributes,
    "AddPermission" => topics::add_permission,
    "RemovePermission" => topics::remove_permission,
    "TagResource" => topics::tag_resource,
    "UntagResource" => topics::untag_resource,
    "ListTagsForResource" => topics::list_tags_for_resource,
    "Subscribe" => subscriptions::subscribe,
    "ConfirmSubscription" => subscriptions::confirm_subscription,
    "Unsubscribe" => subscriptions::unsubscribe,
    "ListSubscriptions" => subscriptions::list_subscriptions,
    "ListSubscriptionsByTopic" => subscriptions::list_subscriptions_by_topic,
    "GetSubscriptionAttributes" => subscriptions::get_subscription_attributes,
    "SetSubscriptionAttributes" => subscriptions::set_subscription_attributes,
};

impl Action {
    /// Both SQS and SNS have `AddPermission` and `RemovePermission`. Such a request is for SNS only
    /// if it names a topic.
    pub fn asked_for(name: &str, input: &Input) -> Option<&'static Self> {
        let Input::Query(parameters) = input else { return None };
        let names_topic = || parameters.iter().any(|(name, _)| name == "TopicArn");
        let action = ACTIONS.iter().find(|action| action.name() == name)?;
        (!name.ends_with("Permission") || names_topic()).then_some(action)
    }

    pub fn name(&self) -> &'static str {
        self.full_name.trim_start_matches("sns:")
    }

    pub fn label(&self) -> &'static str {
        self.full_name
    }

    pub fn permission(&self) -> &'static str {
        self.full_name.trim_end_matches("Batch")
    }

    pub async fn answer(
        &self,
        call: &Call<'_>,
        input: Input,
        encoder: Encoder,
    ) -> Result<Response<Body>> {
        let Input::Query(parameters) = input else {
            return Err(Code::InvalidAction.because("SNS has no JSON protocol."));
        };
        let result = (self.run)(call, gather(Node::of(parameters))).await;
        let result = result.map_err(|error| error.in_sns())?;
        let is_plain = encoder.protocol == Protocol::QueryAskingForJson;
        let result = if is_plain { result } else { spread(result) };
        Ok(encoder.wrapped(self.name(), Some(result).filter(|it| !it.is_null())))
    }
}

/// Whether the request is a link that was followed, and so has no signature.
pub fn is_link(head: &Parts, body: &[u8]) -> bool {
    if head.method != Method::GET
        || !body.is_empty()
        || header(&head.headers, "authorization").is_some()
    {
        return false;
    }
    let query =
        super::form::parse(head.uri.query().unwrap_or_default().as_bytes()).unwrap_or_default();
    let action = query.iter().rfind(|(name, _)| name == "Action");
    action.is_some_and(|(_, action)| LINKS.contains(&action.as_str()))
        && !query.iter().any(|(name, _)| name == "X-Amz-Signature")
}

fn decode<T: DeserializeOwned>(input: Value) -> Result<T> {
    serde_json::from_value(input).map_err(|why| {
        Code::InvalidParameter.because(format!("A parameter cannot be read: {why}."))
    })
}

/// `member.N` makes a list, and `entry.N` a map.
pub fn gather(mut node: Node) -> Value {
    let numbered = |node: Node| {
        let items =
            node.children.into_iter().filter_map(|(n, item)| Some((n.parse::<u32>().ok()?, item)));
        items.collect::<std::collections::BTreeMap<_, _>>().into_values()
    };
    if let Some(list) = node.children.remove("member") {
        return numbered(list).map(gather).collect();
    }
    if let Some(map) = node.children.remove("entry") {
        let entry = |mut item: Node| {
            let mut part =
                |names: [&str; 2]| names.into_iter().find_map(|name| item.children.remove(name));
            let key = part(["key", "Name"]).and_then(|key| key.text).unwrap_or_default();
            (key, part(["value", "Value"]).map_or(json!(""), gather))
        };
        return Value::Object(numbered(map).map(entry).collect());
    }
    if node.children.is_empty() {
        return node.text.into();
    }
    // botocore sends an empty list or map as an empty text.
    let is_collection = |name: &str| {
        ["Attributes", "Tags", "TagKeys", "Entries", "Dimensions", "Statistics", "Queries"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    let given = node
        .children
        .into_iter()
        .filter(|(name, it)| !(it.children.is_empty() && is_collection(name)));
    Value::Object(given.map(|(name, child)| (name, gather(child))).collect())
}

/// The inverse, for a result. Its only maps are `Attributes`, and a null is left out.
fn spread(value: Value) -> Value {
    let member = |(name, value): (String, Value)| match value {
        Value::Object(entries) if name == "Attributes" => {
            let entries =
                entries.into_iter().map(|(key, value)| json!({ "key": key, "value": value }));
            (name, json!({ "entry": entries.collect::<Value>() }))
        }
        other => (name, spread(other)),
    };
    match value {
        Value::Array(items) => {
            json!({ "member": items.into_iter().map(spread).collect::<Value>() })
        }
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(member)
            .collect::<Map<_, _>>()
            .into(),
        other => other,
    }
}
