use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qferry_contract::envelope::Attribute;
use serde_json::json;

/// A direct reading of the rules over the two JSON documents, to compare the compiled filter with.
fn naively(policy: &Value, message: &Value) -> bool {
    policy.as_object().unwrap().iter().all(|(key, rule)| {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(message.get(key)));
        while let Some(value) = pending.pop() {
            match value.as_array() {
                Some(items) => pending.extend(items),
                None => found.push(value),
            }
        }
        let (objects, leaves): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.is_object());
        match rule.as_array() {
            Some(branches) if key == "$or" => branches.iter().any(|it| naively(it, message)),
            Some(tests) => tests.iter().any(|test| match test.get("exists") {
                Some(wanted) => {
                    *wanted == leaves.iter().any(|it| ![json!(null), json!("")].contains(it))
                }
                None => leaves.iter().any(|leaf| passes(test, leaf)),
            }),
            None if objects.is_empty() => naively(rule, &json!({})),
            None => objects.iter().any(|it| naively(rule, it)),
        }
    })
}

fn passes(test: &Value, value: &Value) -> bool {
    let Some((operator, operand)) = test.as_object().and_then(|it| it.iter().next()) else {
        return if test.is_number() { test.as_f64() == value.as_f64() } else { test == value };
    };
    let texts = value.as_str().zip(operand.as_str());
    match operator.as_str() {
        "anything-but" => {
            !operand.as_array().unwrap_or(&vec![operand.clone()]).iter().any(|it| passes(it, value))
        }
        "prefix" => texts.is_some_and(|(text, part)| text.find(part) == Some(0)),
        "suffix" => texts.is_some_and(|(text, part)| text.strip_suffix(part).is_some()),
        "equals-ignore-case" => texts.is_some_and(|(a, b)| a.eq_ignore_ascii_case(b)),
        "wildcard" => {
            texts.is_some_and(|(text, pattern)| globs(pattern.as_bytes(), text.as_bytes()))
        }
        "cidr" => value.as_str().is_some_and(|text| text.starts_with("10.0.0.")),
        _ => operand.as_array().unwrap().chunks(2).all(|pair| {
            let order = value.as_f64().and_then(|it| it.partial_cmp(&pair[1].as_f64().unwrap()));
            let sign = order.map(|order| ["<", "=", ">"][(order as i8 + 1) as usize]);
            sign.is_some_and(|sign| pair[0].as_str().unwrap().contains(sign))
        }),
    }
}

fn globs(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| globs(rest, &text[skip..])),
        [first, rest @ ..] => text.first() == Some(first) && globs(rest, &text[1..]),
    }
}

fn scalar() -> impl Strategy<Value = Value> + Clone {
    let others = json!([null, true, false, "", "10.0.0.7", "10.0.1.7", 1.0, 1.5]);
    let others = prop::sample::select(others.as_array().unwrap().clone());
    prop_oneof!["[abA?]{1,2}".prop_map(Value::from), (0..3).prop_map(Value::from), others].boxed()
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::btree_map("[xy]", values, 1..3).prop_map(|members| json!(members))
}

fn policy() -> impl Strategy<Value = Value> {
    let on_text = ("prefix|suffix|equals-ignore-case|wildcard", "[abA*?]{1,4}");
    let on_text = on_text.prop_map(|(operator, text)| json!({ operator: text })).boxed();
    let excluded = prop_oneof![on_text.clone(), Just(json!("a")), Just(json!(["b", 1]))];
    let test = prop_oneof![
        scalar(),
        on_text,
        excluded.prop_map(|it| json!({ "anything-but": it })),
        any::<bool>().prop_map(|it| json!({ "exists": it })),
        ("[<>]=?|=", 0..3).prop_map(|(sign, number)| json!({ "numeric": [sign, number] })),
        (">=?", "<=?").prop_map(|(low, high)| json!({ "numeric": [low, 0, high, 2] })),
        Just(json!({ "cidr": "10.0.0.0/24" })),
    ];
    let leaves = object(prop::collection::vec(test, 1..3).prop_map(Value::from));
    leaves.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            object(inner.clone()),
            (inner.clone(), inner).prop_map(|it| json!({ "$or": it }))
        ]
    })
}

fn message() -> impl Strategy<Value = Value> {
    object(scalar().prop_recursive(3, 8, 3, |inner| {
        prop_oneof![object(inner.clone()), prop::collection::vec(inner, 0..3).prop_map(Value::from)]
    }))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_compiled_filter_agrees_with_a_naive_reading(
        policy in policy(),
        messages in prop::collection::vec(message(), 8),
    ) {
        let filter = Filter::parse(&policy.to_string(), true);
        prop_assume!(!filter.as_ref().is_err_and(|why| why.starts_with("it may have")));
        let filter = filter.unwrap().unwrap();
        for message in messages {
            prop_assert_eq!(filter.admits(&message), naively(&policy, &message), "{}", message);
        }
    }
}

#[test]
fn policies_beyond_awss_rules_are_refused_with_the_reason() {
    let values = |count: usize| Value::from_iter(0..count);
    let cases = [
        (json!({ "a": "bare" }), "needs a list"),
        (json!({ "a": [] }), "needs a list"),
        (json!({ "a": [[1]] }), "one operator"),
        (json!({ "a": [{ "regex": "x" }] }), "no operator"),
        (json!({ "a": [1e10] }), "a number must"),
        (json!({ "a": [{ "numeric": ["<", 5, ">", 1] }] }), "lower bound"),
        (json!({ "a": [1], "b": [1], "c": [1], "d": [1], "e": [1], "f": [1] }), "5 keys"),
        (json!({ "a": values(13), "b": values(12) }), "has 156"),
        (json!({ "a": { "b": values(76) } }), "has 152"),
    ];
    for (policy, reason) in cases {
        assert!(Filter::parse(&policy.to_string(), true).unwrap_err().contains(reason), "{policy}");
    }
    assert!(Filter::parse(r#"{"a": {"b": [1]}}"#, false).unwrap_err().contains("MessageBody"));
    assert!(Filter::parse(&json!({ "a": values(150) }).to_string(), false).is_ok());
}

#[test]
fn a_dot_is_a_level_of_nesting_in_the_policy_and_in_the_body() {
    let spellings = |leaf: Value| {
        [
            json!({ "a.b.c": leaf }),
            json!({ "a": { "b.c": leaf } }),
            json!({ "a.b": { "c": leaf } }),
            json!({ "a": { "b": { "c": leaf } } }),
        ]
    };
    for policy in spellings(json!(["x"])) {
        let filter = Filter::parse(&policy.to_string(), true).unwrap().unwrap();
        assert!(spellings(json!("x")).iter().all(|body| filter.admits(body)), "{policy}");
        assert!(!spellings(json!("y")).iter().any(|body| filter.admits(body)), "{policy}");
        assert!(!filter.admits(&json!({ "a": { "bc": "x" }, "ab.c": "x" })), "{policy}");
    }
}

#[test]
fn half_of_a_surrogate_pair_leaves_a_body_readable() {
    let body = r#"{"cut": "a\ud83d", "whole": "\ud83d\ude00", "text": "\\ud83d"}"#;
    assert_eq!(
        body_as_json(body),
        json!({ "cut": "a\u{fffd}", "whole": "\u{1f600}", "text": "\\ud83d" })
    );
    assert_eq!(body_as_json("\\é \\u12 \\"), Value::Null);
}

#[test]
fn attributes_are_seen_by_their_type() {
    let attribute = |name: &str, data_type: &str, value: &str| Attribute {
        name: name.into(),
        data_type: data_type.into(),
        value: value.into(),
    };
    let all = [
        attribute("n", "Number", "3.015e2"),
        attribute("s", "String", "5"),
        attribute("l", "String.Array", "[\"a\", 1]"),
        attribute("b", "Binary", "x"),
    ];
    assert_eq!(attributes_as_json(&all), json!({ "n": 301.5, "s": "5", "l": ["a", 1] }));
    let absent = Filter::parse(r#"{"b": [{"exists": false}]}"#, false).unwrap().unwrap();
    assert!(absent.admits(&attributes_as_json(&all)) && !absent.admits(&attributes_as_json(&[])));
}
