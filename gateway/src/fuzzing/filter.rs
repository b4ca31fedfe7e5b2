//! The input is a filter policy, a line feed, and a message's body.

use qferry_contract::envelope::Attribute;
use qferry_rules::sns::filter::{Filter, attributes_as_json, body_as_json};
use serde_json::json;

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (policy, body) = text.split_once('\n').unwrap_or((text, "{}"));
    let (on_attributes, on_body) = (Filter::parse(policy, false), Filter::parse(policy, true));
    assert!(on_attributes.is_err() || on_body.is_ok());
    let Ok(Some(filter)) = on_body else { return };

    for data_type in ["String", "Number", "String.Array"] {
        let (name, data_type, value) = ("a".into(), data_type.into(), body.into());
        filter.admits(&attributes_as_json(&[Attribute { name, data_type, value }]));
    }
    let subject = body_as_json(body);
    let admitted = filter.admits(&subject);
    // A policy means the same one level down, and as both sides of an `$or`.
    if let Ok(Some(nested)) = Filter::parse(&format!(r#"{{"outer":{policy}}}"#), true) {
        assert!(!admitted || nested.admits(&json!({ "outer": [subject] })));
    }
    if let Ok(Some(either)) = Filter::parse(&format!(r#"{{"$or":[{policy},{policy}]}}"#), true) {
        assert_eq!(either.admits(&subject), admitted);
    }
}
