//! A configuration as plain values, for telling what has changed and what a reload can apply.

use aws_lc_rs::digest::{SHA256, digest};
use qferry_contract::Secret;
use qferry_profiles::input::Key;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::fmt;

/// A reload also applies new backends, and `[tls]` or `[admin_tls]` if it neither comes nor goes. Every other key
/// needs a restart.
const RELOADED: [&str; 11] = [
    "admin_read_token",
    "admin_read_token_file",
    "admin_token",
    "admin_token_file",
    "credentials",
    "functions",
    "queues",
    "roles",
    "routes",
    "topics",
    "triggers",
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(pub(super) Map<String, Value>);

impl Values {
    /// The entry of the control store that has the [digests](Self::digests) of the file that a
    /// gateway last started with or reloaded.
    pub const ENTRY: &str = "configuration/digests";

    /// A file's values, in a form that can be stored. Secrets have no part in it, since a weak one
    /// could be guessed from its digest.
    pub(super) fn digests(file: Map<String, Value>, secrets: &[Key]) -> Self {
        let mut file = Value::Object(file);
        for key in secrets {
            if let Some(secret) = file.pointer_mut(&format!("/{}", key.steps().join("/"))) {
                *secret = Value::Null;
            }
        }
        let hash =
            |it: &mut Value| *it = hex::encode(digest(&SHA256, it.to_string().as_bytes())).into();
        let mut file = file.as_object_mut().map(std::mem::take).unwrap_or_default();
        for value in file.values_mut() {
            match value {
                Value::Object(table) => table.values_mut().for_each(hash),
                other => hash(other),
            }
        }
        Self(file)
    }

    /// What a gateway that runs with these values has once it has reloaded `next`.
    pub fn after_reloading(&self, next: &Self) -> Self {
        let mut after = self.0.clone();
        let tls = ["tls", "admin_tls"].into_iter().filter(|key| self.has(key) && next.has(key));
        for key in RELOADED.into_iter().chain(tls) {
            after.remove(key);
            after.extend(next.0.get(key).map(|value| (key.into(), value.clone())));
        }
        let mut backends = next.table("backends").cloned().unwrap_or_default();
        backends.extend(self.table("backends").cloned().unwrap_or_default());
        after.extend((!backends.is_empty()).then(|| ("backends".into(), backends.into())));
        Self(after)
    }

    /// The keys whose values differ, such as `routes` or `limits.max_connections`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let (mut found, empty) = (Vec::new(), Map::new());
        for key in differing(&self.0, &other.0) {
            match (self.table(key), other.table(key)) {
                (None, None) => found.push(key.clone()),
                (ours, theirs) => {
                    let inner = differing(ours.unwrap_or(&empty), theirs.unwrap_or(&empty));
                    found.extend(inner.into_iter().map(|inner| format!("{key}.{inner}")));
                }
            }
        }
        found
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn table(&self, key: &str) -> Option<&Map<String, Value>> {
        self.0.get(key)?.as_object()
    }
}

fn differing<'a>(a: &'a Map<String, Value>, b: &'a Map<String, Value>) -> BTreeSet<&'a String> {
    let differs = |key: &&String| a.get(*key).map(comparable) != b.get(*key).map(comparable);
    a.keys().chain(b.keys()).filter(differs).collect()
}

/// Leaves out the login of a PostgreSQL URL that is in a file. Each new connection reads that
/// itself, so a change to it needs neither a reload nor a restart.
fn comparable(value: &Value) -> Value {
    let without_login = |text: &str| {
        let secret = Secret::new(text);
        let mut url = reqwest::Url::parse(secret.expose()).ok()?;
        url.set_password(None).and(url.set_username("")).ok()?;
        let file = secret.file().filter(|_| url.scheme().starts_with("postgres"))?;
        Some(Secret::text_with_file(url.as_str(), file))
    };
    match value {
        Value::Object(table) => table.iter().map(|(key, it)| (key, comparable(it))).collect(),
        Value::String(text) => without_login(text).unwrap_or_else(|| text.clone()).into(),
        other => other.clone(),
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<values, which may hold secrets>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn with_url(url: &str, is_in_a_file: bool) -> Values {
        let url = if is_in_a_file { Secret::text_with_file(url, "f".as_ref()) } else { url.into() };
        serde_json::from_value(json!({ "backends": { "main": { "url": url } } })).unwrap()
    }

    #[test]
    fn only_a_new_login_in_a_file_is_no_difference() {
        let differs = |to, is_in_a_file| {
            with_url("postgres://a:1@db/q", is_in_a_file).differences(&with_url(to, is_in_a_file))
        };
        assert!(differs("postgres://b:2@db/q", true).is_empty());
        assert_eq!(differs("postgres://b:2@db/q", false), ["backends.main"]);
        assert_eq!(differs("postgres://a:1@other/q", true), ["backends.main"]);
    }
}
