//! Merges the file, the variables and the flags, and remembers which one set each key.

use super::files::Files;
use figment::Figment;
use figment::providers::Serialized;
use qferry_profiles::LoadError;
use qferry_profiles::input::{Document, Fault, Key, Problem};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

const PREFIX: &str = "QFERRY_";
/// Deeper than any key. It bounds the recursion of a merge.
const MAX_DEPTH: usize = 8;

/// Where a configuration comes from.
#[derive(Clone, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    /// The environment. Only `QFERRY_*` names are read.
    pub variables: BTreeMap<String, String>,
    pub listen: Option<SocketAddr>,
    pub data_dir: Option<PathBuf>,
}

impl Sources {
    /// A file, if any, under this process's environment.
    pub fn with_environment(file: Option<PathBuf>) -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Self { file, variables: variables.collect(), ..Self::default() }
    }
}

/// A variable or a flag.
struct Override {
    name: String,
    key: Key,
    text: String,
}

pub struct Layers {
    file: Option<Document>,
    /// Later ones win.
    overrides: Vec<Override>,
}

impl Layers {
    pub(super) fn read(sources: &Sources, files: &mut Files) -> Result<Self, LoadError> {
        let file = match &sources.file {
            Some(path) => Some(Document::parse(path, &files.read(path)?)?),
            None => None,
        };
        let written = Value::Object(file.as_ref().map(with_numbered_lists).unwrap_or_default());
        let variables = sources.variables.iter().filter_map(|(name, text)| {
            let rest = name.strip_prefix(PREFIX).filter(|rest| is_setting(rest, text))?;
            Some(Override { name: name.clone(), key: key_of(rest, &written), text: text.clone() })
        });
        let flags = [
            ("--listen", "listen", sources.listen.map(|address| address.to_string())),
            ("--data-dir", "data_dir", sources.data_dir.as_ref().map(|d| d.display().to_string())),
        ];
        let flags = flags.into_iter().filter_map(|(name, key, text)| {
            Some(Override { name: name.into(), key: Key::of(key), text: text? })
        });
        Ok(Self { overrides: variables.chain(flags).collect(), file })
    }

    /// What the file alone says.
    pub(super) fn file_values(&self) -> Map<String, Value> {
        self.file.as_ref().map(|file| file.root.clone()).unwrap_or_default()
    }

    /// Overrides stay text here: only the schema knows whether `000000000000` is a number.
    pub(super) fn merged(&self) -> Result<Value, Problem> {
        let file = self.file.as_ref().map(with_numbered_lists).unwrap_or_default();
        let overrides = self.overrides.iter().map(|set| {
            let steps = set.key.steps().iter().rev();
            steps.fold(json!(set.text), |inner, step| json!({ step: inner }))
        });
        let layers = [Value::Object(file)].into_iter().chain(overrides).map(Serialized::defaults);
        let merged = layers.fold(Figment::new(), Figment::merge).extract();
        merged.map_err(|_| self.trace(Fault::error(Key::default(), "a value cannot be merged")))
    }

    /// The position of the last override that set a key. `None`, which sorts lowest, means the file
    /// or a default.
    pub(super) fn rank(&self, key: &Key) -> Option<usize> {
        self.overrides.iter().rposition(|set| key.is_within(&set.key))
    }

    /// A path in the file is relative to the file; any other, to the working directory.
    pub(super) fn resolve(&self, key: &Key, path: &str) -> PathBuf {
        let file = self.file.as_ref().filter(|_| self.rank(key).is_none());
        file.and_then(|file| file.path.parent()).unwrap_or(Path::new("")).join(path)
    }

    /// Whether the file or an override mentions the key, however wrongly.
    pub(super) fn mentions(&self, key: &Key) -> bool {
        self.file.as_ref().is_some_and(|file| file.has(key))
            || self.overrides.iter().any(|set| set.key.is_within(key))
    }

    /// Names the variable, the flag, or the file and line, that is to blame.
    pub fn trace(&self, fault: Fault) -> Problem {
        if let Some(rank) = self.rank(&fault.key) {
            return fault.traced_to(&self.overrides[rank].name, None);
        }
        let in_file = |key: &Key| self.file.as_ref().is_some_and(|file| file.has(key));
        let inside = |key: Key| self.overrides.iter().find(|set| set.key.is_within(&key));
        let set = fault.key.and_parents().take_while(|key| !in_file(key)).find_map(inside);
        match (set, &self.file) {
            (Some(set), _) => fault.traced_to(&set.name, None),
            (None, Some(file)) => file.trace(fault),
            (None, None) => fault.traced_to("configuration", None),
        }
    }
}

/// Turns each list of tables into a table keyed by position. Figment replaces a list whole but
/// merges a table, so this lets a variable set one field of one `[[credentials]]` item.
fn with_numbered_lists(file: &Document) -> Map<String, Value> {
    let mut root = file.root.clone();
    for value in root.values_mut() {
        if let Some(items) = value.as_array().filter(|items| items.iter().any(Value::is_object)) {
            let numbered = items.iter().enumerate();
            *value = numbered.map(|(index, item)| (index.to_string(), item.clone())).collect();
        }
    }
    root
}

/// A variable cannot spell `eu-main` or `VisibilityTimeout`, so the file's spelling is taken.
fn key_of(name: &str, file: &Value) -> Key {
    let mut table = file;
    let steps = name.splitn(MAX_DEPTH, "__").map(|step| {
        let mut written = table.as_object().into_iter().flat_map(Map::keys);
        let same = written.find(|key| key.replace('-', "_").eq_ignore_ascii_case(step));
        let step = same.cloned().unwrap_or_else(|| step.to_lowercase());
        table = &table[&step];
        step
    });
    steps.collect()
}

/// False for `QFERRY_CONFIG`, which names the file, and for what Kubernetes injects for each
/// Service whose name starts with `qferry`.
fn is_setting(name: &str, text: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    let service = words.windows(2).any(|pair| matches!(pair, ["SERVICE", "HOST" | "PORT"]));
    let port = words.windows(3).any(|run| matches!(run, ["PORT", _, "TCP" | "UDP" | "SCTP"]));
    let link = words.last() == Some(&"PORT") && text.contains("://");
    name != "CONFIG" && (name.contains("__") || !(service || port || link))
}
