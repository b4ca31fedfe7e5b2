//! Conditional changes as mutations, so that a commit needs no read and only one request.
//!
//! A mutation has no condition, except that an update needs its row and an insert needs none. So
//! each document's version is also the key of a child row, and a change starts by updating the
//! child row that it expects. Spanner applies mutations in order, and all of them or none.

use crate::values::{key_set, list, of_cell, text};
use googleapis_tonic_google_spanner_v1::google::spanner::v1::Mutation;
use googleapis_tonic_google_spanner_v1::google::spanner::v1::mutation::{Delete, Operation, Write};
use prost_types::ListValue;
use qferry_contract::random;
use qferry_documents::table::{NUMBER_COLUMNS, Row, RowChange, TEXT_COLUMNS};

pub const ROW_COLUMNS: [&str; 3] = ["name", "version", "data"];
pub const KEY_COLUMNS: [&str; 2] = ["name", "version"];

#[derive(Default)]
struct Steps {
    expected_versions: Vec<ListValue>,
    expected_documents: Vec<ListValue>,
    /// Deleting a document deletes its child row.
    deleted: Vec<ListValue>,
    new_documents: Vec<ListValue>,
    new_versions: Vec<ListValue>,
}

fn cell_columns() -> impl Iterator<Item = &'static str> {
    TEXT_COLUMNS.into_iter().chain(NUMBER_COLUMNS)
}

impl Steps {
    fn add(&mut self, change: RowChange) {
        match change {
            RowChange::Insert(row) => self.insert(row),
            RowChange::Replace(row, version) => {
                self.expected_versions.push(list([&row.name, &version]));
                self.add(RowChange::Overwrite(row));
            }
            RowChange::Overwrite(row) => {
                self.deleted.push(list([&row.name]));
                self.insert(row);
            }
            RowChange::Delete(name, version) => {
                match version {
                    Some(version) => self.expected_versions.push(list([&name, &version])),
                    None => self.expected_documents.push(list([&name])),
                }
                self.deleted.push(list([&name]));
            }
            RowChange::Check(name, version) => self.expected_versions.push(list([&name, &version])),
        }
    }

    fn insert(&mut self, row: Row) {
        let version = random::id().simple().to_string();
        self.new_versions.push(list([&row.name, &version]));
        let cells: Vec<_> = cell_columns().map(|column| of_cell(row.cell(column))).collect();
        let values = [row.name, version, row.data].map(text).into_iter().chain(cells).collect();
        self.new_documents.push(ListValue { values });
    }
}

pub fn of_changes(changes: Vec<RowChange>, documents: &str, versions: &str) -> Vec<Mutation> {
    let mut steps = Steps::default();
    changes.into_iter().for_each(|change| steps.add(change));
    let write = |table: &str, columns: &[&str], values: Vec<ListValue>| {
        let columns = columns.iter().copied().map(String::from).collect();
        (!values.is_empty()).then(|| Write { table: table.into(), columns, values })
    };
    let deletion = (!steps.deleted.is_empty())
        .then(|| Delete { table: documents.into(), key_set: key_set(steps.deleted) });
    let all_columns: Vec<&str> = ROW_COLUMNS.into_iter().chain(cell_columns()).collect();
    let operations = [
        write(versions, &KEY_COLUMNS, steps.expected_versions).map(Operation::Update),
        write(documents, &["name"], steps.expected_documents).map(Operation::Update),
        deletion.map(Operation::Delete),
        write(documents, &all_columns, steps.new_documents).map(Operation::Insert),
        write(versions, &KEY_COLUMNS, steps.new_versions).map(Operation::Insert),
    ];
    operations.into_iter().flatten().map(|it| Mutation { operation: Some(it) }).collect()
}
