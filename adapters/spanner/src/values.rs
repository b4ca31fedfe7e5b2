//! Values as they travel. Spanner sends numbers as text too.

use googleapis_tonic_google_spanner_v1::google::spanner::v1::{KeySet, PartialResultSet};
use prost_types::value::Kind;
use prost_types::{ListValue, Value};
use qferry_documents::table::Cell;

pub fn text(text: impl Into<String>) -> Value {
    Value { kind: Some(Kind::StringValue(text.into())) }
}

pub fn of_cell(cell: Option<&Cell>) -> Value {
    match cell {
        Some(Cell::Number(number)) => text(number.to_string()),
        Some(Cell::Text(it)) => text(it),
        None => Value { kind: Some(Kind::NullValue(0)) },
    }
}

pub fn list<const N: usize>(texts: [&str; N]) -> ListValue {
    ListValue { values: texts.map(text).into() }
}

pub fn key_set(keys: Vec<ListValue>) -> Option<KeySet> {
    Some(KeySet { keys, ..KeySet::default() })
}

/// All values of a streamed result, row after row. A part may end in the middle of one.
pub fn joined(parts: Vec<PartialResultSet>) -> Vec<String> {
    let (mut values, mut is_cut) = (Vec::<String>::new(), false);
    for part in parts.into_iter().filter(|part| !part.values.is_empty()) {
        let mut texts = part.values.into_iter().map(|value| match value.kind {
            Some(Kind::StringValue(text)) => text,
            _ => String::new(),
        });
        if let Some(last) = values.last_mut().filter(|_| is_cut) {
            last.extend(texts.next());
        }
        values.extend(texts);
        is_cut = part.chunked_value;
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_cut_is_joined_across_any_number_of_parts() {
        let part = |texts: &[&str], chunked_value| PartialResultSet {
            values: texts.iter().copied().map(text).collect(),
            chunked_value,
            ..PartialResultSet::default()
        };
        let parts = vec![
            part(&[], false),
            part(&["a", "b1"], true),
            part(&["b2"], true),
            part(&[], false),
            part(&["b3", "c"], false),
            part(&["d"], false),
        ];
        assert_eq!(joined(parts), ["a", "b1b2b3", "c", "d"]);
    }
}
