//! A backend's part of the configuration.

use crate::{Backend, Error, ErrorKind, Host, Result, TrialName};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use std::fmt;
use std::path::Path;
use uuid::Uuid;

/// The keys of a `[backends.*]` table, and what they lead to.
#[async_trait]
pub trait Settings: Send + Sync {
    /// What is wrong that the schema cannot see. It does no I/O, and never quotes a secret.
    fn objections(&self) -> Vec<Objection> {
        Vec::new()
    }

    /// Whether these settings can serve a built-in profile of their kind.
    fn serves(&self, _mapping: &str) -> bool {
        true
    }

    /// Connects, and checks that the namespace is this control store's, or marks a new one as such.
    async fn open(&self, host: Host) -> Result<Box<dyn Backend>>;

    /// Names each missing permission, and each native setting that is not as qferry left it.
    /// It changes nothing. An `Err` says that the service cannot be used at all.
    async fn audit(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a backend with a data folder or a PostgreSQL schema: fails if that cannot be reached or,
    /// given a control store's id, if `open` would refuse what is there. It changes nothing.
    async fn probe(&self, _control_id: Option<Uuid>) -> Result<()> {
        Ok(())
    }

    /// Points these settings at a namespace that is the trial's alone, such as a prefix or a schema.
    /// It does no I/O. An `Err` says why this backend cannot be tried without touching what it holds.
    fn isolate(&mut self, _trial: &TrialName) -> Result<()> {
        Err(Error::new(ErrorKind::Refused, "its adapter cannot keep a trial apart"))
    }

    /// Deletes the namespace that [`Self::isolate`] gives that trial, with all that is in it, and
    /// nothing else. It needs no control store, and is safe to repeat.
    async fn erase(&self, _trial: &TrialName) -> Result<()> {
        Ok(())
    }

    /// The folder of a backend that keeps its messages in the gateway's own files.
    fn data_folder(&self) -> Option<&Path> {
        None
    }

    /// Whether the backend's work takes this machine's cores.
    fn is_on_this_machine(&self) -> bool {
        self.data_folder().is_some()
    }

    /// The PostgreSQL schema that the backend uses, which no other store may share.
    fn postgres_schema(&self) -> Option<PostgresSchema<'_>> {
        None
    }
}

pub struct PostgresSchema<'a> {
    /// The inner table that has the keys below, unless they are in the backend's own.
    pub table: Option<&'static str>,
    pub url: &'a Secret,
    pub listen_url: Option<&'a Secret>,
    pub schema: &'a String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Objection {
    /// The key within the backend's table. Dots lead into inner tables.
    pub key: String,
    pub message: String,
}

impl Objection {
    pub fn to(key: &str, message: impl fmt::Display) -> Self {
        Self { key: key.into(), message: message.to_string() }
    }
}

/// A value that is never printed. A key of this type gets a `_file` twin.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(extend("writeOnly" = true, "minLength" = 1))]
pub struct Secret(String);

impl Secret {
    /// Stands in for a secret whose file could not be read, which has had its own report.
    pub const UNREAD: &str = "\0";

    /// Comes between the value and the file that it was read from. No path holds a NUL.
    const READ_FROM: &str = "\0read from\0";

    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text to put in a configuration, so that the secret it becomes knows its file.
    pub fn text_with_file(value: &str, file: &Path) -> String {
        format!("{value}{}{}", Self::READ_FROM, file.display())
    }

    /// The value in the content of a secret's file, unless that is empty.
    pub fn value_in(content: &str) -> Option<&str> {
        Some(content.trim_end_matches(['\r', '\n'])).filter(|value| !value.is_empty())
    }

    /// The file that the value came from, for a secret that may be replaced there.
    pub fn file(&self) -> Option<&Path> {
        self.0.rsplit_once(Self::READ_FROM).map(|(_, file)| Path::new(file))
    }

    /// The value, unless it could not be read.
    pub fn if_read(&self) -> Option<&str> {
        Some(self.expose()).filter(|text| *text != Self::UNREAD)
    }

    pub fn expose(&self) -> &str {
        self.0.rsplit_once(Self::READ_FROM).map_or(&self.0, |(value, _)| value)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
