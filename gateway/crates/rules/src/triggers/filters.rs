//! Lambda's event filters. A message that matches none is deleted, so a pattern that could never
//! match is refused.

use crate::sns::filter::{Filter, body_as_json};
use serde::de::IgnoredAny;
use serde_json::Value;

/// AWS's quota is five, and can be raised to this.
const MAX_PATTERNS: usize = 10;
const MAX_PATTERN_CHARS: usize = 4096;

const RECORD_FIELDS: [&str; 10] = [
    "attributes",
    "awsRegion",
    "body",
    "eventSource",
    "eventSourceARN",
    "md5OfBody",
    "md5OfMessageAttributes",
    "messageAttributes",
    "messageId",
    "receiptHandle",
];

pub struct EventFilters(Vec<Pattern>);

struct Pattern {
    filter: Filter,
    /// Whether it is for bodies that are JSON, or for plain ones. `None` if it takes both.
    wants_json: Option<bool>,
}

impl EventFilters {
    /// An error continues a sentence that starts with the setting's name.
    pub fn parse(patterns: &[String]) -> Result<Self, String> {
        if patterns.len() > MAX_PATTERNS {
            return Err(format!("may have {MAX_PATTERNS} patterns; got {}", patterns.len()));
        }
        let read = |(text, number): (&String, usize)| {
            Pattern::parse(text).map_err(|why| format!("has a fault in pattern {number}: {why}"))
        };
        patterns.iter().zip(1..).map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of the patterns matches this record of an event.
    pub fn admit(&self, mut record: Value) -> bool {
        let Some(body) = record.get_mut("body") else { return true };
        let text = body.as_str().unwrap_or_default();
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok();
        if is_json {
            *body = body_as_json(text);
            // It is nested too deeply to be read, or has a number that is too large. It may match,
            // so the function gets it.
            if body.is_null() {
                return true;
            }
        }
        self.0.iter().any(|it| {
            it.wants_json.is_none_or(|wants| wants == is_json) && it.filter.admits(&record)
        })
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        if text.chars().count() > MAX_PATTERN_CHARS {
            return Err(format!("it may have {MAX_PATTERN_CHARS} characters"));
        }
        let written: Value =
            serde_json::from_str(text).map_err(|why| format!("it is not JSON: {why}"))?;
        check_fields(&written)?;
        let filter = Filter::of_event(&written)?;
        Ok(Self { filter, wants_json: written.get("body").map(Value::is_object) })
    }
}

fn check_fields(pattern: &Value) -> Result<(), String> {
    pattern.as_object().into_iter().flatten().try_for_each(|(key, value)| {
        match key.split('.').next() {
            Some("$or") => value.as_array().into_iter().flatten().try_for_each(check_fields),
            Some("Pattern") => Err("give the pattern itself, without \"Pattern\" around it".into()),
            Some(field) if RECORD_FIELDS.contains(&field) => Ok(()),
            _ => Err(format!(
                "a record has no field {key:?}. The fields of a message go inside \"body\""
            )),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn admits(pattern: Value, body: &str) -> bool {
        let record = json!({ "body": body, "attributes": { "MessageGroupId": "g" } });
        EventFilters::parse(&[pattern.to_string()]).unwrap().admit(record)
    }

    #[test]
    fn a_body_and_a_pattern_must_both_be_json_or_both_be_plain() {
        let (plain, nested) = (
            json!({ "body": [{ "prefix": "" }] }),
            json!({ "body": { "a": [{ "exists": false }] } }),
        );
        assert!(
            admits(plain.clone(), "text")
                && admits(plain.clone(), "{cut")
                && admits(plain.clone(), "12")
        );
        assert!(!admits(plain, r#"{"b":1}"#));
        assert!(admits(nested.clone(), r#"{"b":1}"#) && !admits(nested, "text"));
        let on_metadata = json!({ "attributes": { "MessageGroupId": ["g"] } });
        assert!(admits(on_metadata.clone(), "text") && admits(on_metadata, "{}"));
    }

    #[test]
    fn null_and_the_empty_text_exist_and_large_numbers_compare() {
        let exists = json!({ "body": { "a": [{ "exists": true }] } });
        assert!(admits(exists.clone(), r#"{"a":null}"#) && admits(exists.clone(), r#"{"a":""}"#));
        assert!(!admits(exists, r#"{"a":{"b":1}}"#));
        let late = json!({ "body": { "at": [{ "numeric": [">", 1_800_000_000_000_u64] }] } });
        assert!(
            admits(late.clone(), r#"{"at":1800000000001}"#)
                && !admits(late, r#"{"at":1800000000000}"#)
        );
    }

    #[test]
    fn json_that_cannot_be_examined_is_not_deleted() {
        let deep = format!(r#"{{"a":1,"b":{}{}}}"#, "[".repeat(500), "]".repeat(500));
        assert!(admits(json!({ "body": { "a": [1] } }), &deep));
    }

    #[test]
    fn a_pattern_that_would_delete_every_message_is_refused() {
        for pattern in [
            r#"{"kind":["a"]}"#,
            r#"{"$or":[{"body":["a"]},{"Body":["b"]}]}"#,
            "{}",
            r#"{"Pattern":"{}"}"#,
            r#"{"body":{"a":"b"}}"#,
        ] {
            assert!(EventFilters::parse(&[pattern.into()]).is_err(), "{pattern}");
        }
    }
}
