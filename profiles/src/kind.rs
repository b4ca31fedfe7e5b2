//! The kinds of backend. A kind exists because a built-in card names it.

use crate::embedded;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

/// The name that ties an adapter to its cards. To learn what a backend can do, ask its card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct BackendKind(&'static str);

impl BackendKind {
    /// For registering an adapter.
    pub const fn named(name: &'static str) -> Self {
        Self(name)
    }

    /// Every kind that has a built-in card, in the order of the cards.
    pub fn all() -> impl Iterator<Item = Self> {
        #[derive(Deserialize)]
        struct Named {
            backend: String,
        }
        static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
            let mut names = Vec::new();
            for Named { backend } in embedded::read_all() {
                if !names.contains(&backend) {
                    names.push(backend);
                }
            }
            names
        });
        NAMES.iter().map(|name| Self(name))
    }

    pub fn find(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.0 == name)
    }

    pub fn name(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl<'de> Deserialize<'de> for BackendKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::find(&name).ok_or_else(|| de::Error::custom(format!("no card has the kind {name:?}")))
    }
}

impl JsonSchema for BackendKind {
    fn schema_name() -> Cow<'static, str> {
        "BackendKind".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Self::all().collect::<Vec<_>>() })
    }
}
