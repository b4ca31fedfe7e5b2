//! The schemas and the docs' tables are made from the code and the cards, and must not go stale.

use crate::sandbox::in_repository;
use qferry::config::{Backend, Config};
use qferry_profiles::explain::Workload;
use qferry_profiles::input::schema;
use qferry_profiles::{Capabilities, Card, Library, QueueType, features, moving};
use serde_json::Value;
use std::{env, fs};

const REGENERATE: &str = "REGENERATE=1 cargo test --workspace --test cli generated";

#[test]
fn schemas_are_current() {
    for (name, schema) in [
        ("card", schema::of::<Card>()),
        ("config", Config::published_schema()),
        ("workload", schema::of::<Workload>()),
    ] {
        keep_current(&format!("schemas/{name}.schema.json"), |_| format!("{schema:#}\n"));
    }
}

#[test]
fn the_profile_tables_are_current() {
    keep_current("docs/profiles.md", |page| {
        let page = with_block(page, "standard queues", &support_table(QueueType::Classic));
        let page = with_block(&page, "FIFO queues", &support_table(QueueType::Fifo));
        with_block(&page, "capabilities", &key_table(&schema::of::<Capabilities>()))
    });
}

#[test]
fn the_overview_in_the_readme_is_current() {
    keep_current("README.md", |page| with_block(page, "support", &overview_table()));
}

#[test]
fn the_workload_table_is_current() {
    keep_current("docs/explain.md", |page| {
        let schema = schema::of::<Workload>();
        let page = with_block(page, "keys", &key_table(&schema));
        let page = with_block(&page, "needs", &word_table("Need", &schema["properties"]["needs"]));
        with_block(&page, "clients", &word_table("Client", &schema["properties"]["clients"]))
    });
}

#[test]
fn the_configuration_table_is_current() {
    let table = key_table(&Config::published_schema());
    keep_current("docs/configuration.md", |page| with_block(page, "keys", &table));
}

#[test]
fn the_tables_of_moves_are_current() {
    keep_current("docs/moving.md", |page| {
        let page = with_block(page, "standard queues", &moves_table(QueueType::Classic));
        with_block(&page, "FIFO queues", &moves_table(QueueType::Fifo))
    });
}

/// A row and a column for each kind of backend.
fn moves_table(queue_type: QueueType) -> String {
    let library = Library::built_in();
    let first_of =
        |kind: &_| library.iter().find(|it| it.backend == *kind && it.queue_type == queue_type);
    let cards: Vec<_> = Backend::BUILT.iter().filter_map(first_of).collect();
    let kinds: Vec<_> = cards.iter().map(|card| format!("To `{}`", card.backend)).collect();
    let head: Vec<_> =
        ["From"].into_iter().chain(kinds.iter().map(|it| &**it)).chain(["Ends"]).collect();
    let rows = cards.iter().map(|from| {
        let ways = cards.iter().map(|to| moving::describe(from, to));
        let ends = if from.capabilities.retires_if_empty { "by itself" } else { "at `--finish`" };
        [format!("`{}`", from.backend)].into_iter().chain(ways).chain([ends.into()]).collect()
    });
    table(&head, rows)
}

fn keep_current(name: &str, render: impl FnOnce(&str) -> String) {
    let path = in_repository(name);
    let written = fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
    let current = render(&written);
    if env::var_os("REGENERATE").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(written == current, "{name} is stale. Run: {REGENERATE}");
    }
}

fn with_block(page: &str, name: &str, content: &str) -> String {
    let (open, close) = (format!("<!-- generated: {name} -->\n"), "<!-- end generated -->");
    let (before, rest) = page.split_once(&open).unwrap_or_else(|| panic!("no {open}"));
    let (_, after) = rest.split_once(close).unwrap();
    format!("{before}{open}{content}{close}{after}")
}

fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rule = format!("|{}\n", "---|".repeat(head.len()));
    let rows = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | ")));
    format!("| {} |\n{rule}{}", head.join(" | "), rows.collect::<String>())
}

fn support_table(queue_type: QueueType) -> String {
    let library = Library::built_in();
    let cards: Vec<_> = library.iter().filter(|card| card.queue_type == queue_type).collect();
    let names = features::describe(cards[0]).into_iter().map(|(name, _)| name);
    let head: Vec<_> = ["Profile", "Built"].into_iter().chain(names).collect();
    let rows = cards.iter().map(|card| {
        let built = if Backend::BUILT.contains(&card.backend) { "yes" } else { "no" };
        let words = features::describe(card).into_iter().map(|(_, words)| words);
        [format!("`{}`", card.name), built.into()].into_iter().chain(words).collect()
    });
    table(&head, rows)
}

/// The features that most often decide, for the profiles that are built.
fn overview_table() -> String {
    let (library, shown) = (Library::built_in(), ["Size", "Visibility", "Delay", "Dead letters"]);
    let built = library.iter().filter(|card| Backend::BUILT.contains(&card.backend));
    let rows = built.map(|card| {
        let words = features::describe(card).into_iter().filter(|(name, _)| shown.contains(name));
        [format!("`{}`", card.name)].into_iter().chain(words.map(|(_, words)| words)).collect()
    });
    table(&[&["Profile"], &shown[..]].concat(), rows)
}

fn description(entry: &Value) -> String {
    entry["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn word_table(title: &str, list: &Value) -> String {
    let options = list["items"]["oneOf"].as_array().unwrap().iter();
    let rows = options.map(|one| vec![format!("`{}`", schema::words(one)[0]), description(one)]);
    table(&[title, "Meaning"], rows)
}

fn key_table(root: &Value) -> String {
    table(&["Key", "Value", "Meaning"], key_rows("", root))
}

/// A table's plain keys, then each table inside it.
fn key_rows(prefix: &str, parent: &Value) -> Vec<Vec<String>> {
    let (mut plain, mut nested) = (Vec::new(), Vec::new());
    for (name, entry) in schema::properties(parent).filter(|(_, entry)| entry["const"].is_null()) {
        let key = format!("{prefix}{name}");
        let written = &parent["properties"][name];
        let meaning = description(if written["description"].is_null() { entry } else { written });
        assert!(!meaning.is_empty(), "{key} needs a doc comment");
        let required = schema::required(parent).any(|required| required == name);
        let row = vec![format!("`{key}`"), value_words(entry, required), meaning];

        let mut inner = key_rows(&format!("{key}."), entry);
        inner.extend(key_rows(&format!("{key}[]."), &entry["items"]));
        for (kind, form) in schema::kinds(&entry["additionalProperties"]) {
            inner.push(vec![format!("`{key}.NAME.kind`"), format!("`{kind}`"), description(form)]);
            inner.extend(key_rows(&format!("{key}.NAME."), form));
        }
        if inner.is_empty() {
            plain.push(row);
        } else {
            nested.extend([vec![row], inner].concat());
        }
    }
    [plain, nested].concat()
}

fn value_words(entry: &Value, required: bool) -> String {
    let quoted = |entry| schema::words(entry).iter().map(|w| format!("`{w}`")).collect::<Vec<_>>();
    let mut words = match (quoted(entry), quoted(&entry["items"])) {
        (own, _) if !own.is_empty() => own.join(" or "),
        (_, items) if (1..=3).contains(&items.len()) => format!("a list of {}", items.join(", ")),
        _ if entry["writeOnly"] == true => "a secret".into(),
        _ => schema::expectation(entry).trim_end_matches(" in quotes").into(),
    };
    match &entry["default"] {
        Value::Null | Value::Array(_) | Value::Object(_) if required => words += "; required",
        Value::Null | Value::Array(_) | Value::Object(_) => {}
        default => words += &format!("; default `{default}`"),
    }
    words
}
