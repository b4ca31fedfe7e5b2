//! How a document becomes a row, and a search a scan. The names and cells are a stored format.

use super::rows::{Bound, Cell, Found, INDEXES, NUMBER_COLUMNS, Row, Scan};
use crate::store::{Document, Field, Key, Search, Test};
use qferry_contract::{Error, ErrorKind, Result};
use serde_json::Value;

/// Times only rise, so each list has this many ranges in an index, and writes go to all of them.
const RANGES: u32 = 8;

/// FNV-1a, which is the same in every release.
fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// A partition's rows are neighbours, and partitions are spread evenly whatever their names are.
fn start_of(collection: &str, partition: &str) -> String {
    let plain = format!("{collection}.{partition}");
    format!("{:04x}.{plain}", hash(&plain) >> 16)
}

pub fn name_of(collection: &str, key: &Key) -> String {
    format!("{}.{}", start_of(collection, &key.partition), key.id)
}

fn in_range(range: u32, collection: &str, list: Option<&str>) -> String {
    format!("{range}.{collection}.{}", list.unwrap_or_default())
}

pub fn row_of(collection: &str, Document { key, data, .. }: &Document) -> Row {
    let name = name_of(collection, key);
    let range = (hash(&name) >> 16) % RANGES;
    let mut cells = vec![("collection", Cell::Text(in_range(range, collection, None)))];
    if let Some(list) = data[Field::List.name()].as_str() {
        cells.push(("list", Cell::Text(in_range(range, collection, Some(list)))));
    }
    if let Some(sequence) = data[Field::Sequence.name()].as_str() {
        cells.push(("lane", Cell::Text(start_of(collection, &key.partition))));
        cells.push(("sequence", Cell::Text(sequence.into())));
    }
    let is_due = data[Field::Due.name()].is_i64();
    for column in NUMBER_COLUMNS {
        // A row that lacked one of an index's columns would be left out of it.
        let otherwise = match column {
            "generation" => Some(i64::MAX),
            "sent" | "claimed" if is_due => Some(0),
            _ => None,
        };
        cells.extend(data[column].as_i64().or(otherwise).map(|it| (column, Cell::Number(it))));
    }
    Row { name, cells, data: data.to_string() }
}

/// Text that is not JSON is kept as a string, so that a damaged message can be set aside.
pub fn document_of(Found { name, version, data }: Found) -> Document {
    let mut parts = name.splitn(4, '.').skip(2);
    let key = Key::new(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let data = serde_json::from_str(&data).unwrap_or(Value::String(data));
    Document { key, version: Some(version), data }
}

/// A partition counts only in a search of a lane. A list is searched whole.
pub fn scan_of(collection: &str, search: &Search) -> Result<Scan> {
    let no_index = || Error::new(ErrorKind::Failed, "no index serves one of qferry's searches");
    let (mut list, mut lane, mut bounds) = (None, None, Vec::new());
    for (field, test, value) in &search.conditions {
        match (field, test, value.as_i64()) {
            (Field::List, Test::Is, _) => list = value.as_str(),
            (Field::Lane, Test::Is, _) => lane = search.partition.as_deref(),
            (_, Test::Above, Some(it)) => bounds.push((field.name(), Bound::Above(it))),
            (_, Test::AtMost, Some(it)) => bounds.push((field.name(), Bound::AtMost(it))),
            _ => return Err(no_index()),
        }
    }
    let (range, ranges) = match lane {
        Some(partition) => ("lane", vec![start_of(collection, partition)]),
        None => {
            let ranges = (0..RANGES).map(|range| in_range(range, collection, list));
            (if list.is_some() { "list" } else { "collection" }, ranges.collect())
        }
    };
    // An index is of use only if its first sorted column is the one that is ordered or bounded.
    let first = search.order.map(|[_, field]| field.name());
    let is_bounded = |column: &str| bounds.iter().any(|(bounded, _)| *bounded == column);
    let index = INDEXES.into_iter().find(|index| {
        index.range == range
            && first.map_or_else(|| is_bounded(index.order[0]), |first| first == index.order[0])
            && bounds.iter().all(|(column, _)| index.order.contains(column))
    });
    let Search { limit, keys_only, .. } = *search;
    Ok(Scan { index: index.ok_or_else(no_index)?, ranges, bounds, limit, keys_only })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::collections::BTreeSet;

    fn row(partition: &str, id: &str) -> Row {
        let data = json!({ "list": "0-heads", "generation": 0, "due": 5 });
        row_of("q", &Document { key: Key::new(partition, id), version: None, data })
    }

    #[test]
    fn a_row_is_stored_as_it_was_released() {
        let Row { name, cells, .. } = row("0-Zw", "h-Zw");
        assert_eq!(name, "2531.q.0-Zw.h-Zw");
        let text = |text: &str| Cell::Text(text.into());
        let expected = [
            ("collection", text("0.q.")),
            ("list", text("0.q.0-heads")),
            ("generation", Cell::Number(0)),
            ("due", Cell::Number(5)),
            ("sent", Cell::Number(0)),
            ("claimed", Cell::Number(0)),
        ];
        assert_eq!(cells, expected);
    }

    #[test]
    fn groups_with_rising_names_spread_over_the_table_and_over_each_index() {
        let rows: Vec<Row> =
            (1000..2000).map(|it| row(&format!("0-{it}"), &format!("h-{it}"))).collect();
        let starts: BTreeSet<&str> = rows.iter().map(|row| &row.name[..1]).collect();
        assert_eq!(starts.len(), 16);
        for range in 0..RANGES {
            let cell = Cell::Text(in_range(range, "q", Some("0-heads")));
            let share = rows.iter().filter(|row| row.cell("list") == Some(&cell)).count();
            assert!((80..170).contains(&share), "range {range} has {share} of 1000");
        }
    }
}
