//! A row as Firestore's documents. This is a stored format.
//!
//! A row whose data does not fit one document is a manifest, with the first part and a count of
//! chunks, and a further document for each chunk. One commit writes or deletes them all.

use bytes::Bytes;
use googleapis_tonic_google_firestore_v1::google::firestore::v1 as proto;
use prost_types::Timestamp;
use proto::precondition::ConditionType;
use proto::value::ValueType;
use proto::write::Operation;
use proto::{Document, DocumentMask, Precondition, Value, Write};
use qferry_documents::table::{Cell, Row, RowChange};

pub const DATA: &str = "data";
pub const CHUNKS: &str = "chunks";

/// A document holds 1 MiB, with its name and its other fields.
const CHUNK_BYTES: usize = 1_000_000;

/// More than any row has, so that a damaged manifest cannot ask for endless reads.
const MOST_CHUNKS: i64 = 8;

pub fn value_of(cell: Cell) -> Value {
    value(match cell {
        Cell::Number(number) => ValueType::IntegerValue(number),
        Cell::Text(text) => ValueType::StringValue(text),
    })
}

pub fn value(value_type: ValueType) -> Value {
    Value { value_type: Some(value_type) }
}

/// It also counts the chunks, so that a deletion knows them without a read.
#[derive(Clone, Copy)]
pub struct Version {
    updated: Timestamp,
    chunks: i64,
}

impl Version {
    pub fn of(manifest: &Document) -> Self {
        let chunks = match manifest.fields.get(CHUNKS).and_then(|it| it.value_type.as_ref()) {
            Some(ValueType::IntegerValue(chunks)) => (*chunks).min(MOST_CHUNKS),
            _ => 0,
        };
        Self { updated: manifest.update_time.unwrap_or_default(), chunks }
    }

    pub fn to_text(self) -> String {
        format!("{}.{}.{}", self.updated.seconds, self.updated.nanos, self.chunks)
    }

    /// Any other text gives a version that no document has.
    fn from_text(text: &str) -> Self {
        let numbers: Vec<i64> = text.split('.').filter_map(|it| it.parse().ok()).collect();
        let [seconds, nanos, chunks] = numbers.try_into().unwrap_or([1, 0, 0]);
        Self { updated: Timestamp { seconds, nanos: nanos as i32 }, chunks }
    }

    pub fn chunk_paths(self, manifest: &str) -> impl Iterator<Item = String> {
        (1..=self.chunks).map(move |number| chunk_path(manifest, number))
    }

    fn as_condition(self) -> Option<ConditionType> {
        Some(ConditionType::UpdateTime(self.updated))
    }
}

fn chunk_path(manifest: &str, number: i64) -> String {
    format!("{manifest}~{number}")
}

pub fn data_of(document: &Document) -> &[u8] {
    match document.fields.get(DATA).and_then(|it| it.value_type.as_ref()) {
        Some(ValueType::BytesValue(bytes)) => bytes,
        _ => &[],
    }
}

fn write(operation: Operation, condition: Option<ConditionType>) -> Write {
    let current_document = condition.map(|it| Precondition { condition_type: Some(it) });
    Write { operation: Some(operation), current_document, ..Write::default() }
}

pub fn deletion(path: String) -> Write {
    write(Operation::Delete(path), None)
}

pub fn writes_of(change: RowChange, path_of: impl Fn(&str) -> String) -> Vec<Write> {
    match change {
        RowChange::Insert(row) => put(path_of(&row.name), row, Some(ConditionType::Exists(false))),
        RowChange::Overwrite(row) => put(path_of(&row.name), row, None),
        RowChange::Replace(row, version) => {
            let (path, old) = (path_of(&row.name), Version::from_text(&version));
            let mut writes = put(path.clone(), row, old.as_condition());
            writes.extend(old.chunk_paths(&path).skip(writes.len() - 1).map(deletion));
            writes
        }
        RowChange::Delete(name, None) => {
            vec![write(Operation::Delete(path_of(&name)), Some(ConditionType::Exists(true)))]
        }
        RowChange::Delete(name, Some(version)) => {
            let (path, old) = (path_of(&name), Version::from_text(&version));
            let manifest = write(Operation::Delete(path.clone()), old.as_condition());
            old.chunk_paths(&path).map(deletion).chain([manifest]).collect()
        }
        // An update of no field changes nothing, so the document keeps its time.
        RowChange::Check(name, version) => {
            let nothing =
                Operation::Update(Document { name: path_of(&name), ..Document::default() });
            let check = write(nothing, Version::from_text(&version).as_condition());
            vec![Write { update_mask: Some(DocumentMask::default()), ..check }]
        }
    }
}

/// The manifest comes first.
fn put(path: String, Row { cells, data, .. }: Row, condition: Option<ConditionType>) -> Vec<Write> {
    let mut rest = Bytes::from(data);
    let next_part = |rest: &mut Bytes, name| {
        let part = value(ValueType::BytesValue(rest.split_to(rest.len().min(CHUNK_BYTES))));
        Document { name, fields: [(DATA.into(), part)].into(), ..Document::default() }
    };
    let (mut manifest, mut chunks) = (next_part(&mut rest, path), Vec::new());
    while !rest.is_empty() {
        let chunk = next_part(&mut rest, chunk_path(&manifest.name, chunks.len() as i64 + 1));
        chunks.push(write(Operation::Update(chunk), None));
    }
    let count = (!chunks.is_empty()).then_some((CHUNKS, Cell::Number(chunks.len() as i64)));
    let fields = cells.into_iter().chain(count);
    manifest.fields.extend(fields.map(|(column, cell)| (column.into(), value_of(cell))));
    std::iter::once(write(Operation::Update(manifest), condition)).chain(chunks).collect()
}
