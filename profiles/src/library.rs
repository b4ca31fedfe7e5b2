//! The cards that a gateway knows: the built-in ones, and the operator's own.

use crate::card::{Card, QueueType};
use crate::input::{Document, Fault, Key, Problem, Unreadable, did_you_mean, read_text};
use crate::kind::BackendKind;
use crate::{embedded, narrowing, rules};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

/// Why a file gave no value.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Problem>),
}

impl From<Problem> for LoadError {
    fn from(problem: Problem) -> Self {
        Self::Invalid(vec![problem])
    }
}

#[derive(Clone, Debug)]
pub struct Library {
    cards: Vec<Arc<Card>>,
}

impl Library {
    pub fn built_in() -> Self {
        static CARDS: LazyLock<Vec<Arc<Card>>> = LazyLock::new(embedded::read_all);
        Self { cards: CARDS.clone() }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Card>> {
        self.iter().find(|card| card.name == name)
    }

    /// As [`get`](Self::get), with a message that names the nearest profile.
    pub fn find(&self, name: &str) -> Result<&Arc<Card>, String> {
        self.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.iter().map(|card| card.name.as_str()));
            format!("there is no profile named {name:?}{hint}")
        })
    }

    /// The cards of a kind of backend. For each type of queue, the first is the default.
    pub fn of_kind(&self, kind: BackendKind) -> impl Iterator<Item = &Arc<Card>> {
        self.iter().filter(move |card| card.backend == kind)
    }

    /// The profile of a route that names none.
    pub fn default_for(&self, kind: BackendKind, queue_type: QueueType) -> Option<&Arc<Card>> {
        self.of_kind(kind).find(|card| card.queue_type == queue_type)
    }

    /// The card of SQS itself.
    pub fn sqs_reference(&self, queue_type: QueueType) -> Option<&Arc<Card>> {
        self.iter().find(|card| card.capabilities.sqs_reference && card.queue_type == queue_type)
    }

    /// Built-in cards first, then the operator's.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Card>> {
        self.cards.iter()
    }

    /// Adds a card that narrows nothing, for an adapter that the caller supplies.
    pub fn add(&mut self, card: Card) -> Result<Arc<Card>, Vec<Fault>> {
        let faults: Vec<_> = faults_of(&card).into_iter().chain(self.name_taken(&card)).collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        let card = Arc::new(card);
        self.cards.push(Arc::clone(&card));
        Ok(card)
    }

    /// Adds each sound `*.toml` card in a folder, and returns what is wrong with the others.
    pub fn add_folder(&mut self, folder: &Path) -> Result<Vec<Problem>, Unreadable> {
        let files =
            card_files(folder).map_err(|cause| Unreadable { path: folder.to_owned(), cause })?;
        let mut problems = Vec::new();
        for file in files {
            let document = Document::parse(&file, &read_text(&file)?).map_err(|one| vec![one]);
            match document.and_then(|text| read_card(text, |card| self.faults_as_addition(card))) {
                Ok(card) => self.cards.push(Arc::new(card)),
                Err(found) => problems.extend(found),
            }
        }
        Ok(problems)
    }

    /// An operator's card needs a name of its own, and a built-in profile to supply its adapter.
    fn faults_as_addition(&self, card: &Card) -> Vec<Fault> {
        let mut faults = faults_of(card);
        faults.extend(self.name_taken(card));
        if card.narrows.is_none() {
            let message =
                "is required: an operator's card names the built-in profile that it narrows";
            faults.push(Fault::error(Key::of("narrows"), message));
        }
        faults
    }

    fn name_taken(&self, card: &Card) -> Option<Fault> {
        let message = format!("there is already a profile named {:?}", card.name);
        self.get(&card.name).map(|_| Fault::error(Key::of("name"), message))
    }
}

/// Reads one card, which may describe any endpoint. If it `narrows` a profile, it is held to that.
pub fn load_card(path: &Path) -> Result<Card, LoadError> {
    let document = Document::parse(path, &read_text(path)?)?;
    read_card(document, faults_of).map_err(LoadError::Invalid)
}

/// Reads one card, and holds it to what `profiles_dir` would.
pub fn review_card(path: &Path) -> Result<Card, LoadError> {
    let document = Document::parse(path, &read_text(path)?)?;
    read_card(document, faults_in_review).map_err(LoadError::Invalid)
}

/// A card must agree with itself, and with the profile that it narrows.
fn faults_of(card: &Card) -> Vec<Fault> {
    let mut faults = rules::faults(card);
    if let Some(name) = &card.narrows {
        match Library::built_in().find(name) {
            Ok(base) => faults.extend(narrowing::excesses(card, base)),
            Err(message) => faults.push(Fault::error(Key::of("narrows"), message)),
        }
    }
    faults
}

/// A card by itself is either a built-in one as it ships, or one that an operator means to add.
fn faults_in_review(card: &Card) -> Vec<Fault> {
    let library = Library::built_in();
    match library.get(&card.name) {
        Some(built_in) if **built_in == *card => faults_of(card),
        Some(built_in) if card.narrows.is_none() => {
            [library.faults_as_addition(card), narrowing::excesses(card, built_in)].concat()
        }
        _ => library.faults_as_addition(card),
    }
}

/// A card that narrows takes each capability that it leaves out from its base. Any other card with
/// no `[capabilities]` takes those of the built-in card of its name, or else of its kind.
fn read_card(
    mut document: Document,
    rules: impl FnOnce(&Card) -> Vec<Fault>,
) -> Result<Card, Vec<Problem>> {
    let (library, root) = (Library::built_in(), &mut document.root);
    let text = |key| root.get(key).and_then(Value::as_str);
    let base = match text("narrows") {
        Some(name) => library.get(name),
        None if root.contains_key("capabilities") => None,
        None => (text("name").and_then(|name| library.get(name)))
            .or_else(|| library.of_kind(BackendKind::find(text("backend")?)?).next()),
    };
    if let Some(base) = base {
        fill_in(root.entry("capabilities").or_insert(json!({})), json!(base.capabilities));
    }
    document.read(rules)
}

fn fill_in(written: &mut Value, inherited: Value) {
    if let (Value::Object(written), Value::Object(inherited)) = (written, inherited) {
        for (key, value) in inherited {
            fill_in(written.entry(key).or_insert(value.clone()), value);
        }
    }
}

fn card_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and archivers leave hidden twins of a file.
        if name.ends_with(".toml") && !name.starts_with('.') {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A built-in card with another name, these further keys, and this in place of its capabilities.
    fn read(keys: &str, capabilities: &str) -> Result<Card, Vec<String>> {
        let mut card = json!(Library::built_in().get("postgres-classic"));
        card.as_object_mut().unwrap().remove("capabilities");
        card["name"] = "mine".into();
        let text = format!("{keys}\n{}\n{capabilities}", toml::to_string(&card).unwrap());
        let document = Document::parse(Path::new("mine.toml"), &text).unwrap();
        read_card(document, faults_of).map_err(|all| all.iter().map(Problem::to_string).collect())
    }

    #[test]
    fn a_card_inherits_capabilities_and_only_one_that_stands_alone_may_set_its_own() {
        let of_base = Library::built_in().get("postgres-classic").unwrap().capabilities;
        let narrows = "narrows = 'postgres-classic'";
        assert_eq!(read("", "").unwrap().capabilities, of_base);
        assert_eq!(read(narrows, "").unwrap().capabilities, of_base);
        assert_eq!(read(narrows, "[capabilities]\ntopics = true").unwrap().capabilities, of_base);
        assert_eq!(read("", "[capabilities]").unwrap().capabilities, Default::default());
        for (keys, line, expected) in [
            (narrows, "topics = false", "capabilities.topics: cannot be narrowed"),
            ("", "topic = true", "unknown key"),
            ("", "holds_groups = true", "needs capabilities.keys_by_message_id"),
        ] {
            let problems = read(keys, &format!("[capabilities]\n{line}")).unwrap_err();
            assert!(problems.len() == 1 && problems[0].contains(expected), "{problems:?}");
        }
    }
}
