//! Which messages of a batch a function says have failed, by Lambda's rules for `batchItemFailures`.

use serde_json::Value;
use std::collections::HashSet;
use uuid::Uuid;

/// An error fails the whole batch.
pub fn failed_ids(answer: &[u8], batch: &HashSet<Uuid>) -> Result<HashSet<Uuid>, &'static str> {
    let answer = match answer.trim_ascii() {
        [] => Value::Null,
        text => serde_json::from_slice(text).map_err(|_| "its answer is not JSON")?,
    };
    let listed = match &answer {
        // A serialiser that capitalises the key must not turn failures into successes.
        Value::Object(members) => members
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case("batchItemFailures"))
            .map(|(_, it)| it),
        Value::Array(items) if !items.is_empty() => {
            return Err("its answer is a list, with no batchItemFailures around it");
        }
        _ => None,
    };
    let Some(listed) = listed.filter(|it| !it.is_null()) else { return Ok(HashSet::new()) };
    let id_of = |item: &Value| {
        let id = item
            .get("itemIdentifier")
            .and_then(Value::as_str)
            .ok_or("an item of batchItemFailures has no itemIdentifier")?;
        id.parse()
            .ok()
            .filter(|id| batch.contains(id))
            .ok_or("an itemIdentifier is no message of the batch")
    };
    listed.as_array().ok_or("batchItemFailures is not a list")?.iter().map(id_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lambdas_conditions_for_success_and_failure() {
        let [first, second, other] = [1, 2, 3].map(Uuid::from_u128);
        let read = |answer: &str| failed_ids(answer.as_bytes(), &[first, second].into());
        let listing = |item: String| read(&format!(r#"{{"batchItemFailures": [{item}]}}"#));
        for success in [
            "",
            "null",
            "{}",
            r#""ok""#,
            r#"{"batchItemFailures": []}"#,
            r#"{"batchItemFailures": null}"#,
        ] {
            assert_eq!(read(success), Ok([].into()), "{success}");
        }
        assert_eq!(listing(format!(r#"{{"itemIdentifier": "{second}"}}"#)), Ok([second].into()));
        let items = [
            r#"{"itemIdentifier": ""}"#.into(),
            r#"{"itemIdentifier": null}"#.into(),
            format!(r#"{{"id": "{first}"}}"#),
            format!(r#"{{"itemIdentifier": "{other}"}}"#),
        ];
        assert!(items.into_iter().all(|item| listing(item).is_err()));
        assert!(
            read("done").is_err()
                && read(r#"{"batchItemFailures": 1}"#).is_err()
                && read(&format!(r#"["{first}"]"#)).is_err()
        );
    }
}
