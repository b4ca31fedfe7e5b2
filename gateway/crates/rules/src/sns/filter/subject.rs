//! A message as a filter sees it.

use qferry_contract::envelope::Attribute;
use serde_json::{Map, Value};

/// A filter does not see binary attributes.
pub fn attributes_as_json(attributes: &[Attribute]) -> Value {
    let value = |attribute: &Attribute| {
        let text = str::from_utf8(&attribute.value).ok()?;
        match attribute.data_type.split('.').next()? {
            _ if ["String.Array", "Number.Array"].contains(&attribute.data_type.as_str()) => {
                serde_json::from_str(text).ok()
            }
            "String" => Some(text.into()),
            "Number" => text.parse::<f64>().ok().map(Value::from),
            _ => None,
        }
    };
    attributes
        .iter()
        .filter_map(|it| Some((it.name.clone(), value(it)?)))
        .collect::<Map<_, _>>()
        .into()
}

/// Null for a body that is not JSON.
pub fn body_as_json(body: &str) -> Value {
    let mended = |_| serde_json::from_str(&without_lone_surrogates(body));
    serde_json::from_str(body).or_else(mended).unwrap_or_default()
}

/// JavaScript and Python write half of a surrogate pair for a text that was cut inside an emoji.
/// JSON's grammar allows that, and our parser does not.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some((before, escape)) = rest.find('\\').and_then(|at| rest.split_at_checked(at)) {
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (12, false),
            (Some(0xD800..0xE000), _) => (6, true),
            _ => (2, false),
        };
        let Some((escape, after)) = escape.split_at_checked(length) else { break };
        mended.extend([before, if is_lone { "\\ufffd" } else { escape }]);
        rest = after;
    }
    mended + rest
}

/// The values at a key, in which a dot and a level of nesting are the same. An array stands for
/// its elements, however deep.
pub(super) fn values_at<'a>(value: &'a Value, path: Option<&str>, found: &mut Vec<&'a Value>) {
    match (value, path) {
        (Value::Array(items), _) => items.iter().for_each(|item| values_at(item, path, found)),
        (_, None) => found.push(value),
        (Value::Object(members), Some(path)) if !path.contains('.') => {
            members.get(path).into_iter().for_each(|member| values_at(member, None, found));
        }
        (Value::Object(members), Some(path)) => {
            for (name, member) in members {
                match path.strip_prefix(name.as_str()).map(|rest| (rest, rest.strip_prefix('.'))) {
                    Some(("", _)) => values_at(member, None, found),
                    Some((_, Some(rest))) => values_at(member, Some(rest), found),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
