//! `qferry validate`.

use crate::sandbox::{Sandbox, assert_mentions, repository_files, repository_text};

/// Each problem as `line key: message (severity)`.
fn problems(config: &str) -> Vec<String> {
    let sandbox = Sandbox::new().file("q.toml", config);
    let outcome = sandbox.qferry(&["validate", "--config", "q.toml", "--format", "json"]);
    let report = outcome.json();
    assert_eq!(outcome.code, if report["valid"] == true { 0 } else { 1 });
    let described = report["problems"].as_array().unwrap().iter().map(|problem| {
        let text = |field: &str| problem[field].as_str().unwrap_or_default().to_owned();
        format!("{} {}: {} ({})", problem["line"], text("key"), text("message"), text("severity"))
    });
    described.collect()
}

#[track_caller]
pub fn assert_problems(config: &str, expected: &[&[&str]]) {
    let found = problems(config);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (problem, parts) in found.iter().zip(expected) {
        assert_mentions(problem, parts);
    }
}

fn routes(patterns: &[&str]) -> String {
    patterns.iter().map(|p| format!("[[routes]]\nmatch = '{p}'\nbackend = 'local'\n")).collect()
}

#[test]
fn the_built_in_cards_and_the_examples_are_valid() {
    let sandbox = Sandbox::new();
    let cards =
        [repository_files("profiles/cards"), repository_files("examples/profiles")].concat();
    let arguments: Vec<_> =
        ["validate"].into_iter().chain(cards.iter().map(String::as_str)).collect();
    assert_mentions(sandbox.qferry(&arguments).exits(0).stdout, &["valid: 0 errors, 0 warnings"]);

    for example in repository_files("examples/configs") {
        let text = std::fs::read_to_string(&example).unwrap();
        let secrets = text.split_whitespace().filter(|word| word.starts_with("QFERRY_"));
        let sandbox =
            secrets.fold(Sandbox::new(), |all, name| all.variable(name, "postgres://db/q"));
        let outcome = sandbox.qferry(&["validate", "--config", &example]).exits(0);
        assert_mentions(outcome.stdout, &["0 warnings"]);
    }
}

#[test]
fn every_problem_is_reported_once_in_line_order() {
    let config = "regoin = 'x'
        account_id = '12'
        [backends.events]
        kind = 'pubsub'
        [[routes]]
        match = 'events-*'
        backend = 'events'
        [[routes]]
        match = 'a*'
        backend = 'locl'
        profile = 'spanner-fif'
        [[routes]]
        match = 'ab*'
        backend = 'local'
        [[routes]]
        backend = 'local'
        [[queues]]
        name = 'events-1'
        [[queues]]
        name = 'a1'";
    assert_problems(
        config,
        &[
            &["1 regoin", "`region`"],
            &["2 account_id", "12 digits"],
            &["3 backends.events.project", "required"],
            &["3 backends.events", "needs data_dir or [control]"],
            &["10 routes[1].backend", "`local`"],
            &["11 routes[1].profile", "spanner-fifo"],
            &["13 routes[2].match", "can never match"],
            &["15 routes[3].match", "required"],
        ],
    );
}

#[test]
fn a_route_that_can_never_match_is_an_error() {
    assert_problems(&routes(&["*", "orders"]), &[&["5 routes[1].match", "routes[0], \"*\""]]);
    assert_problems(&routes(&["a", "a?*", "a*"]), &[&["routes[2].match", "earlier routes"]]);
    assert_problems(&routes(&["orders.*.eu"]), &[&["a queue's name is"]]);
    assert_problems(&routes(&[&"?".repeat(81)]), &[&["up to 80"]]);
    assert_problems(&(routes(&["*.fifo"]) + "profile = 'sqlite-classic'"), &[&["serves classic"]]);
    assert_problems(&(routes(&["*.fifo", "a*"]) + "profile = 'sqlite-fifo'"), &[&["earlier"]]);
    assert_problems(&routes(&["a-*.fifo", "a-*", "*-a", "?", "*.fifo", "*"]), &[]);
}

#[test]
fn a_declared_queue_needs_a_route_of_its_type() {
    let queues = "profile = 'sqlite-classic'\n[[queues]]\nname = 'b'\n[[queues]]\nname = 'a.fifo'";
    assert_problems(
        &(routes(&["a*"]) + queues),
        &[&["6 queues[0].name", "no route"], &["8 queues[1].name", "serves classic queues"]],
    );
}

#[test]
fn a_card_may_not_claim_more_than_its_base() {
    let card = repository_text("profiles/cards/pubsub-classic.toml")
        .replace("max_seconds = 600", "max_seconds = 900")
        .replace("in_flight = false", "in_flight = true")
        .replace("max_queues = 10_000", "")
        .replace("as_of = \"20", "as_of = \"in 20");
    let named =
        card.replace("name = \"pubsub-classic\"", "name = 'mine'\nnarrows = 'pubsub-classic'");
    let line = named.lines().position(|line| line == "max_seconds = 900").unwrap() + 1;
    let sandbox = Sandbox::new().file("mine.toml", named).file("edited.toml", card);
    assert_mentions(
        sandbox.qferry(&["validate", "mine.toml"]).exits(1).stdout,
        &[
            &format!("mine.toml:{line}: error: visibility.max_seconds"),
            "allows at most 600; found 900",
            "counts.in_flight: claims more",
            "ceilings.max_queues: claims more",
            "as_of: must be a date",
            "4 errors",
        ],
    );
    let edited = sandbox.qferry(&["validate", "edited.toml"]).exits(1).stdout;
    assert_mentions(
        edited,
        &["already a profile", "narrows: is required", "at most 600; found 900"],
    );
}

#[test]
fn a_warning_passes_bad_syntax_fails_and_a_missing_file_is_bad_usage() {
    let sandbox = Sandbox::new()
        .file("warned.toml", "[control]\nurl = 'postgres://db/q'")
        .file("broken.toml", "\nlisten = ");
    let validate = |file| sandbox.qferry(&["validate", "--config", file]);
    assert_mentions(validate("warned.toml").exits(0).stdout, &["warned.toml:1: warning"]);
    assert_mentions(validate("broken.toml").exits(1).stdout, &["broken.toml:2: error: not TOML"]);
    assert_mentions(validate("absent.toml").exits(2).stderr, &["cannot read absent.toml"]);
}
