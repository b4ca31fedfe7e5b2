//! A scan as GoogleSQL. Values go as parameters only.

use crate::values::of_cell;
use googleapis_tonic_google_spanner_v1::google::spanner::v1::{ExecuteSqlRequest, Type, TypeCode};
use qferry_documents::table::{Bound, Cell, Scan};

/// Spanner checks that a query leaves out what its index leaves out. The emulator cannot, and asks
/// for this hint, which Spanner ignores.
const EMULATOR_HINT: &str = "spanner_emulator.disable_query_null_filtered_index_check=true";

#[derive(Default)]
pub struct Statement(ExecuteSqlRequest);

impl Statement {
    /// The name of a new parameter with this value.
    pub fn bind(&mut self, cell: Cell) -> String {
        let name = format!("p{}", self.0.param_types.len());
        let code = if matches!(cell, Cell::Text(_)) { TypeCode::String } else { TypeCode::Int64 };
        self.0.param_types.insert(name.clone(), Type { code: code.into(), ..Type::default() });
        self.0.params.get_or_insert_default().fields.insert(name.clone(), of_cell(Some(&cell)));
        format!("@{name}")
    }

    pub fn with_text(self, sql: String) -> ExecuteSqlRequest {
        ExecuteSqlRequest { sql, ..self.0 }
    }

    /// `FROM` and `WHERE`, with all conditions but that on the range.
    fn rows_of(&mut self, prefix: &str, scan: &Scan) -> String {
        let present = scan.index.columns().map(|column| format!("`{column}` IS NOT NULL"));
        let bounds = scan.bounds.iter().map(|&(column, bound)| match bound {
            Bound::Above(it) => format!("`{column}` > {}", self.bind(Cell::Number(it))),
            Bound::AtMost(it) => format!("`{column}` <= {}", self.bind(Cell::Number(it))),
        });
        let (conditions, index) = (Vec::from_iter(present.chain(bounds)), scan.index.name);
        format!(
            "FROM {prefix}_documents@{{FORCE_INDEX={prefix}_{index}, {EMULATOR_HINT}}} WHERE {}",
            conditions.join(" AND ")
        )
    }

    fn ranges_of(&mut self, scan: &Scan) -> String {
        let ranges = scan.ranges.iter().map(|range| self.bind(Cell::Text(range.clone())));
        ranges.collect::<Vec<_>>().join(", ")
    }
}

pub fn quoted<'a>(columns: impl IntoIterator<Item = &'a str>) -> String {
    columns.into_iter().map(|column| format!("`{column}`")).collect::<Vec<_>>().join(", ")
}

/// Each range has a limit of its own. With one condition for all of them, Spanner would read every
/// range to its end before it sorted.
pub fn select(prefix: &str, scan: &Scan, columns: &[&str]) -> ExecuteSqlRequest {
    let mut statement = Statement::default();
    let (rows, ranges) = (statement.rows_of(prefix, scan), statement.ranges_of(scan));
    let (columns, order) = (quoted(columns.iter().copied()), quoted(scan.index.order.to_vec()));
    let limit = statement.bind(Cell::Number(scan.limit.try_into().unwrap_or(i64::MAX)));
    let (range, first) = (scan.index.range, format!("ORDER BY {order} LIMIT {limit}"));
    let front = format!("SELECT AS STRUCT {columns}, {order} {rows} AND `{range}` = one {first}");
    statement.with_text(format!(
        "SELECT {columns} FROM UNNEST([{ranges}]) AS one, UNNEST(ARRAY({front})) {first}"
    ))
}

pub fn count(prefix: &str, scan: &Scan) -> ExecuteSqlRequest {
    let mut statement = Statement::default();
    let (rows, ranges) = (statement.rows_of(prefix, scan), statement.ranges_of(scan));
    statement.with_text(format!("SELECT COUNT(*) {rows} AND `{}` IN ({ranges})", scan.index.range))
}
