//! How the Query protocol spells the lists and maps of the JSON protocol, in both directions.

use qferry_rules::error::{Code, Result};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// The deepest real name is `MetricDataQueries.member.1.MetricStat.Metric.Dimensions.member.1.Name`.
const MAX_NAME_PARTS: usize = 9;

struct Collection {
    json: &'static str,
    query: &'static str,
    /// For a map: what each entry's key is called.
    key: Option<&'static str>,
}

const fn list(json: &'static str, query: &'static str) -> Collection {
    Collection { json, query, key: None }
}

const fn map(json: &'static str, query: &'static str, key: &'static str) -> Collection {
    Collection { json, query, key: Some(key) }
}

const MAPS: [Collection; 5] = [
    map("Attributes", "Attribute", "Name"),
    map("MessageAttributes", "MessageAttribute", "Name"),
    map("MessageSystemAttributes", "MessageSystemAttribute", "Name"),
    map("Tags", "Tag", "Key"),
    // The Java SDKs' spelling. A result takes the first one.
    map("Tags", "Tags", "Key"),
];

const REQUEST_LISTS: [Collection; 9] = [
    list("AttributeNames", "AttributeName"),
    list("MessageAttributeNames", "MessageAttributeName"),
    list("MessageSystemAttributeNames", "MessageSystemAttributeName"),
    list("TagKeys", "TagKey"),
    list("AWSAccountIds", "AWSAccountId"),
    list("Actions", "ActionName"),
    list("Entries", "SendMessageBatchRequestEntry"),
    list("Entries", "DeleteMessageBatchRequestEntry"),
    list("Entries", "ChangeMessageVisibilityBatchRequestEntry"),
];

/// Any other list in a result is spelled `<Action>ResultEntry`.
const RESULT_LISTS: [Collection; 4] = [
    list("Messages", "Message"),
    list("QueueUrls", "QueueUrl"),
    list("queueUrls", "QueueUrl"),
    list("Failed", "BatchResultErrorEntry"),
];

/// Parameters, nested by the dots in their names.
#[derive(Default)]
pub struct Node {
    pub text: Option<String>,
    pub children: BTreeMap<String, Node>,
}

/// Query parameters as the JSON protocol would have sent them.
pub fn gather(parameters: Vec<(String, String)>) -> Result<Value> {
    Node::of(parameters).into_json()
}

impl Node {
    pub fn of(parameters: Vec<(String, String)>) -> Self {
        let mut root = Self::default();
        for (name, text) in parameters {
            let mut node = &mut root;
            for part in name.splitn(MAX_NAME_PARTS, '.') {
                node = node.children.entry(part.into()).or_default();
            }
            node.text = Some(text);
        }
        root
    }

    fn into_json(self) -> Result<Value> {
        if self.children.is_empty() {
            return Ok(self.text.into());
        }
        let mut members = Map::new();
        for (name, node) in self.children {
            // botocore sends an empty list as an empty text, under its JSON name.
            if node.text.as_deref() == Some("")
                && REQUEST_LISTS.iter().any(|list| list.json == name)
            {
                continue;
            }
            match MAPS.iter().chain(&REQUEST_LISTS).find(|known| known.query == name) {
                Some(known) => members.insert(known.json.into(), node.into_collection(known)?),
                None => members.insert(name, node.into_json()?),
            };
        }
        Ok(members.into())
    }

    fn into_collection(mut self, shape: &Collection) -> Result<Value> {
        let mut items = BTreeMap::new();
        for (name, node) in std::mem::take(&mut self.children) {
            match name.parse::<u32>() {
                Ok(number) => items.insert(number, node),
                Err(_) => self.children.insert(name, node),
            };
        }
        // Old clients send a single item with no number. An empty text is no item.
        let bare = self.text.as_ref().is_some_and(|text| !text.is_empty());
        let unnumbered = (bare || !self.children.is_empty()).then_some(self);
        let items = unnumbered.into_iter().chain(items.into_values());
        let Some(key) = shape.key else { return items.map(Node::into_json).collect() };
        let entry = |mut item: Node| {
            let name = item.children.remove(key).and_then(|name| name.text).ok_or_else(|| {
                Code::MissingParameter.because(format!("Each {} needs a {key}.", shape.query))
            })?;
            Ok((name, item.children.remove("Value").map_or(Ok(json!("")), Node::into_json)?))
        };
        items.map(entry).collect::<Result<Map<_, _>>>().map(Value::Object)
    }
}

/// A result as a tree of XML elements, in which an array stands for a repeated element.
pub fn spread(action: &str, result: Value) -> Value {
    let Value::Object(members) = result else { return result };
    let spread_member = |(name, value): (String, Value)| {
        let known = MAPS.iter().chain(&RESULT_LISTS).find(|known| known.json == name);
        match (known, value) {
            (Some(Collection { query, key: Some(key), .. }), Value::Object(entries)) => {
                let entry = |(name, value)| json!({ *key: name, "Value": value });
                (query.to_string(), entries.into_iter().map(entry).collect())
            }
            (known, Value::Array(items)) => {
                let name = known.map_or_else(|| format!("{action}ResultEntry"), |k| k.query.into());
                (name, items.into_iter().map(|item| spread(action, item)).collect())
            }
            (_, value) => (name, value),
        }
    };
    Value::Object(members.into_iter().map(spread_member).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gathered(form: &str) -> Value {
        gather(crate::wire::form::parse(form.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn lists_follow_their_numbers_and_not_their_spelling() {
        let form =
            "TagKey.10=c&TagKey.2=b&TagKey.1=a&AttributeName=All&MessageAttributeName=&Entries=";
        let expected = json!({
            "TagKeys": ["a", "b", "c"], "AttributeNames": ["All"], "MessageAttributeNames": []
        });
        assert_eq!(gathered(form), expected);
    }

    #[test]
    fn maps_nest_inside_batch_entries() {
        let attribute = "SendMessageBatchRequestEntry.1.MessageAttribute.1";
        let form = format!("{attribute}.Name=a.b&{attribute}.Value.DataType=String&Tag.Key=k");
        let expected = json!({
            "Entries": [{ "MessageAttributes": { "a.b": { "DataType": "String" } } }],
            "Tags": { "k": "" }
        });
        assert_eq!(gathered(&form), expected);
    }
}
