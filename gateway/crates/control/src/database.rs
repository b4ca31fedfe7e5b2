//! What the control store needs of a SQL database.

use async_trait::async_trait;
use qferry_contract::{Error, ErrorKind, Result};
use qferry_rules::accounts::FullName;
use std::collections::BTreeMap;

/// Nothing here has a deadline: the store sets one on each call.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    fn dialect(&self) -> &Dialect;

    /// Whether other replicas may be using it.
    fn is_shared(&self) -> bool;

    /// Runs one statement that is safe to repeat, outside a transaction.
    async fn query(&self, purpose: Purpose, statement: Statement) -> Result<Vec<Row>>;

    /// Begins a transaction on the writer's connection. Its commit is durable.
    async fn begin(&self) -> Result<Box<dyn Transaction + '_>>;

    /// As `begin`, but it also creates the schema if need be, and excludes other migrations.
    async fn begin_migration(&self) -> Result<Box<dyn Transaction + '_>> {
        self.begin().await
    }

    async fn close(&self) {}
}

/// Dropping it rolls it back.
#[async_trait]
pub trait Transaction: Send {
    /// Returns how many rows it changed.
    async fn execute(&mut self, statement: Statement) -> Result<u64>;

    async fn execute_script(&mut self, script: String) -> Result<()>;

    async fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>>;

    /// Commits if `work` succeeded, and otherwise returns its error.
    async fn end(self: Box<Self>, work: Result<()>) -> Result<()>;
}

/// Each purpose has connections of its own, so that none waits behind another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Write,
    Read,
    /// Reading the count of changes, which renews the lease that every call depends on.
    Watch,
}

impl Purpose {
    /// In the order of their numbers, so that `purpose as usize` is an index into a copy of this.
    pub const ALL: [Self; 3] = [Self::Write, Self::Read, Self::Watch];

    pub fn connections(self) -> u32 {
        if self == Self::Read { 2 } else { 1 }
    }
}

#[derive(Clone, Debug)]
pub enum Dialect {
    Sqlite,
    Postgres { quoted_schema: String },
}

impl Dialect {
    /// Fills in `{schema}`, `{bytewise}` and `{json_pairs}`. The last is a table with the `key` and
    /// `value` of each member of the JSON object in `$1`.
    pub fn fill_in(&self, sql: &str) -> Statement {
        let (schema, bytewise, json_pairs) = match self {
            Self::Sqlite => (String::new(), "", "json_each($1)"),
            Self::Postgres { quoted_schema } => {
                (format!("{quoted_schema}."), "COLLATE \"C\"", "json_each_text($1::json)")
            }
        };
        let sql = sql.replace("{bytewise}", bytewise).replace("{json_pairs}", json_pairs);
        Statement { sql: sql.replace("{schema}", &schema), values: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub sql: String,
    /// The values of `$1`, `$2` and so on.
    pub values: Vec<Value>,
}

impl Statement {
    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Number(i64),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<&FullName> for Value {
    fn from(name: &FullName) -> Self {
        name.as_str().into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

pub type Row = Vec<Value>;

/// The first column of each row.
pub(crate) fn texts(rows: Vec<Row>) -> Result<Vec<String>> {
    rows.into_iter().map(|row| text(row.into_iter().next())).collect()
}

/// The second column of each row, by the first.
pub(crate) fn pairs(rows: Vec<Row>) -> Result<BTreeMap<String, String>> {
    let rows = rows.into_iter().map(Vec::into_iter);
    rows.map(|mut row| Ok((text(row.next())?, text(row.next())?))).collect()
}

/// The first column of the first row.
pub(crate) fn number(rows: Vec<Row>) -> Result<i64> {
    match rows.first().and_then(|row| row.first()) {
        Some(Value::Number(number)) => Ok(*number),
        _ => Err(failed("a query gave no number")),
    }
}

fn text(value: Option<Value>) -> Result<String> {
    match value {
        Some(Value::Text(text)) => Ok(text),
        _ => Err(failed("a query gave no text")),
    }
}

pub(crate) fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, error)
}
