//! `qferry profiles`.

use crate::sandbox::{Sandbox, assert_mentions, repository_files, repository_text};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

fn report(profile: &str, evidence: &str, day: u8, outcomes: &[&str]) -> String {
    let case = |(index, outcome)| json!({ "name": format!("case-{index}"), "outcome": outcome });
    let cases: Vec<_> = outcomes.iter().enumerate().map(case).collect();
    let finished_at = format!("2026-03-{day:02}T10:00:00Z");
    json!({ "profile": profile, "evidence": evidence, "finished_at": finished_at, "cases": cases })
        .to_string()
}

fn one(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let arguments = [&["profiles", "--format", "json"], arguments].concat();
    sandbox.qferry(&arguments).exits(0).json()["profiles"][0].clone()
}

#[test]
fn every_card_file_is_embedded_under_its_own_name() {
    let listing = Sandbox::new().qferry(&["profiles", "--format", "json"]).exits(0).json();
    let profiles = listing["profiles"].as_array().unwrap();
    let listed: BTreeSet<_> = profiles.iter().map(|p| p["name"].as_str().unwrap()).collect();
    let files = repository_files("profiles/cards");
    let stems = files.iter().map(|file| Path::new(file).file_stem().unwrap().to_str().unwrap());
    assert_eq!(listed, stems.collect());
    assert_eq!(profiles.len(), files.len());
}

#[test]
fn authored_built_and_measured_are_separate_facts() {
    let sandbox = Sandbox::new()
        .file("reports/a/b/report.json", report("spanner-fifo", "fake", 1, &["passed"]));
    let spanner = one(&sandbox, &["spanner-fifo", "--reports", "reports"]);
    assert_eq!((&spanner["authored"], &spanner["built"]), (&json!("qferry"), &json!(true)));
    assert_eq!(spanner["measured"][0]["evidence"], "fake");

    let postgres = one(&sandbox, &["postgres-fifo", "--reports", "reports"]);
    assert_eq!((&postgres["built"], &postgres["measured"]), (&json!(true), &json!([])));
    assert_eq!(one(&sandbox, &["spanner-fifo"])["measured"], Value::Null);
}

#[test]
fn a_later_pass_does_not_hide_a_failure_and_an_empty_run_is_no_pass() {
    let passing = ["passed", "refused-as-declared", "skipped"];
    let sandbox = Sandbox::new()
        .file("r/1/report.json", report("sqlite-fifo", "real", 1, &["passed", "failed"]))
        .file("r/2/report.json", report("sqlite-fifo", "real", 3, &passing))
        .file("r/3/report.json", report("sqlite-fifo", "unknown", 2, &["skipped"]));
    let measured = one(&sandbox, &["sqlite-fifo", "--reports", "r"])["measured"].clone();
    assert_eq!([0, 1, 2].map(|run| measured[run]["conforms"] == true), [true, false, false]);
    assert_eq!(measured[2]["failed_cases"], json!(["case-1"]));
    assert_mentions(
        sandbox.qferry(&["profiles", "--reports", "r"]).exits(0).stdout,
        &["passed 2 of 2, 1 skipped (evidence: real, 2026-03-03", "FAILED 1 of 2", "no case ran"],
    );
}

#[test]
fn a_run_of_chosen_cases_is_marked() {
    let filtered =
        report("sqlite-fifo", "real", 1, &["passed"]).replacen('{', r#"{"filters":["purge"],"#, 1);
    let outcome =
        Sandbox::new().file("r/report.json", filtered).qferry(&["profiles", "--reports", "r"]);
    assert_mentions(outcome.exits(0).stdout, &["passed 1 of 1, chosen cases only"]);
}

#[test]
fn unusable_input_is_named() {
    let sandbox = Sandbox::new().file("r/report.json", "{\"profile\": ");
    let stderr = |arguments| sandbox.qferry(arguments).exits(2).stderr;
    assert_mentions(stderr(&["profiles", "postgre-fifo"]), &["did you mean `postgres-fifo`"]);
    assert_mentions(stderr(&["profiles", "--reports", "absent"]), &["cannot read absent"]);
    assert_mentions(
        stderr(&["profiles", "--reports", "r"]),
        &["r/report.json", "not a conformance"],
    );
}

#[test]
fn one_profile_is_shown_with_its_limits_and_dated_prices() {
    assert_mentions(
        Sandbox::new().qferry(&["profiles", "pubsub-classic"]).exits(0).stdout,
        &["10 to 600 s", "native, 5 to 100 receives", "$40", "as of 20", "cloud.google.com"],
    );
}

#[test]
fn an_operators_card_is_listed_without_the_configurations_secrets() {
    let sandbox = Sandbox::new()
        .file("q.toml", "profiles_dir = 'cards'\n[control]\nurl_file = 'absent'")
        .file("cards/small.toml", repository_text("examples/profiles/postgres-small.toml"));
    let small = one(&sandbox, &["postgres-small", "--config", "q.toml"]);
    assert_eq!((&small["authored"], &small["built"]), (&json!("operator"), &json!(true)));

    let broken = sandbox.file("cards/broken.toml", "format = 1");
    let outcome = broken.qferry(&["profiles", "--config", "q.toml"]).exits(2);
    assert_mentions(outcome.stderr, &["broken.toml", "name: is required"]);
}
