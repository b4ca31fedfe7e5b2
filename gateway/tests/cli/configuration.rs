//! The configuration's layers, secrets and defaults.

use crate::sandbox::{Sandbox, assert_mentions};
use qferry::config::{self, Backend, Config, Sources};
use std::path::Path;

const FILE: &str = "etc/q.toml";

fn with(text: impl AsRef<[u8]>) -> Sandbox {
    Sandbox::new().file(FILE, text)
}

fn sources(sandbox: &Sandbox) -> Sources {
    let variables = sandbox.variables().collect();
    Sources { file: Some(sandbox.path(FILE)), variables, ..Sources::default() }
}

fn loaded(sandbox: &Sandbox) -> Config {
    config::load(&sources(sandbox)).unwrap().config
}

fn errors(sandbox: &Sandbox) -> String {
    sandbox.qferry(&["validate", "--config", FILE]).exits(1).stdout
}

#[test]
fn with_nothing_set_it_stays_on_loopback_and_uses_sqlite() {
    let loaded = config::load(&Sources::default()).unwrap();
    let config = &loaded.config;
    assert_eq!(config.listen.to_string(), "127.0.0.1:9324");
    assert_eq!(config.admin_listen().to_string(), "127.0.0.1:9325");
    assert_eq!(config.data_dir(), Path::new("qferry-data"));
    let choice =
        config.router(&loaded.library).choose(&config.accounts().queue("a.fifo").unwrap()).unwrap();
    assert_eq!((&*choice.backend, &*choice.card.name), ("local", "sqlite-fifo"));
}

#[test]
fn an_exposed_listener_needs_a_deliberate_choice() {
    let exposed = "listen = '0.0.0.0:9324'\n";
    assert_mentions(errors(&with(exposed)), &["q.toml:1", "allow_anonymous"]);
    let allowed = loaded(&with(exposed).variable("QFERRY_ALLOW_ANONYMOUS", "true"));
    assert!(allowed.admin_listen().ip().is_loopback());
    assert_mentions(errors(&with("admin_listen = '[::]:1'")), &["admin_token must be set"]);
    let remote = "[backends.main]\nkind = 'postgres'\nurl = 'postgres://db/q'";
    assert_mentions(errors(&with(remote)), &["needs data_dir or [control]"]);
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let sandbox = with("listen = '127.0.0.1:1'\nregion = 'eu-west-1'\ncooldowns = true")
        .variable("QFERRY_LISTEN", "127.0.0.1:2")
        .variable("QFERRY_COOLDOWNS", "false");
    let config = loaded(&sandbox);
    assert_eq!((config.listen.port(), &*config.region, config.cooldowns), (2, "eu-west-1", false));
    let flagged = Sources { listen: Some(([127, 0, 0, 1], 3).into()), ..sources(&sandbox) };
    assert_eq!(config::load(&flagged).unwrap().config.listen.port(), 3);
}

#[test]
fn a_variable_reaches_one_field_and_keeps_digits_as_text() {
    let text = "data_dir = 'd'\n[backends.eu-main]\nkind = 'postgres'\n\
                [[credentials]]\naccess_key_id = 'a'\nsecret_access_key = 'one'\n\
                [[credentials]]\naccess_key_id = 'b'";
    let config = loaded(
        &with(text)
            .variable("QFERRY_ACCOUNT_ID", "000000000042")
            .variable("QFERRY_ACCOUNT_ALIASES", "['123456789012']")
            .variable("QFERRY_BACKENDS__EU_MAIN__URL", "postgres://db/q")
            .variable("QFERRY_BACKENDS__EU_MAIN__MAX_CONNECTIONS", "3")
            .variable("QFERRY_CREDENTIALS__1__SECRET_ACCESS_KEY", "007"),
    );
    assert_eq!(
        (&*config.account_id, &*config.account_aliases[0]),
        ("000000000042", "123456789012")
    );
    let secrets = config.credentials.iter().map(|key| key.secret_access_key.expose());
    assert_eq!(secrets.collect::<Vec<_>>(), ["one", "007"]);
    let Backend::Postgres(main) = &config.backends["eu-main"] else { panic!("not PostgreSQL") };
    assert_eq!((main.url.expose(), main.max_connections), ("postgres://db/q", 3));
}

#[test]
fn a_wrong_variable_is_named_and_those_of_kubernetes_are_let_be() {
    let sandbox = with("")
        .variable("QFERRY_SERVICE_HOST", "10.0.0.1")
        .variable("QFERRY_PORT", "tcp://10.0.0.1:9324")
        .variable("QFERRY_PORT_9324_TCP_ADDR", "10.0.0.1");
    assert_eq!(loaded(&sandbox).listen.port(), 9324);
    assert_mentions(
        errors(&sandbox.variable("QFERRY_REGOIN", "x").variable("QFERRY_COOLDOWNS", "yes")),
        &["QFERRY_REGOIN: error", "did you mean `region`", "QFERRY_COOLDOWNS: error", "2 errors"],
    );
}

#[test]
fn a_path_is_relative_to_the_file_that_holds_it() {
    let sandbox = with("data_dir = 'data'");
    assert_eq!(loaded(&sandbox).data_dir(), sandbox.path("etc/data"));
    assert_eq!(loaded(&sandbox.variable("QFERRY_DATA_DIR", "here")).data_dir(), Path::new("here"));
}

#[test]
fn a_secret_comes_from_its_file_twin_unless_a_higher_layer_sets_it() {
    let token = |sandbox: &Sandbox| loaded(sandbox).admin_token.unwrap().expose().to_owned();
    let sandbox = with("admin_token_file = 'token'").file("etc/token", "\u{feff}from file\r\n");
    assert_eq!(token(&sandbox), "from file");
    assert_eq!(token(&sandbox.variable("QFERRY_ADMIN_TOKEN", "from variable")), "from variable");
    let overridden = with("admin_token = 'written'").file("token", "mounted");
    let path = overridden.path("token").display().to_string();
    assert_eq!(token(&overridden.variable("QFERRY_ADMIN_TOKEN_FILE", &path)), "mounted");

    assert_mentions(errors(&with("admin_token = 'a'\nadmin_token_file = 'b'")), &["together"]);
    assert_mentions(errors(&with("admin_token_file = 'e'").file("etc/e", "\n")), &["empty file"]);
    let absent = errors(&with("[control]\nurl_file = 'absent'"));
    assert_mentions(absent, &["q.toml:2: error: control.url_file: cannot be read", "1 error,"]);
}

#[test]
fn a_secret_is_never_printed() {
    for text in [
        "admin_token = hunter2",
        "admin_token = ['hunter2']",
        "admin_tokn = 'hunter2'",
        "admin_token_file = 'hunter2'",
        "public_url = 'https://me:hunter2@host'",
        "[control]\nurl = 'mysql://me:hunter2@host'",
        "[tls]\ncert_file = 'c'\nkey_file = 'hunter2'",
    ] {
        let printed = errors(&with(text));
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    assert!(!format!("{:?}", loaded(&with("admin_token = 'hunter2'"))).contains("hunter2"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let config = loaded(&with(
        "\u{feff}[limits]\r\nmax_connections = 1e3\r\n\r\n[[queues]]\r\nname = 'a'\r\n\
         attributes = { DelaySeconds = 60.0, VisibilityTimeout = 1_800, MaximumMessageSize = '2048' }",
    ));
    assert_eq!(config.limits.max_connections, 1000);
    assert_eq!(
        config.queues[0].attributes().into_values().collect::<Vec<_>>(),
        ["60", "2048", "1800"]
    );
    assert_mentions(errors(&with("\r\n\r\nregion = 5\r\n")), &["q.toml:3: error: region"]);

    let wide: Vec<u8> = "\u{feff}region = 'x'".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let outcome = with(wide).qferry(&["validate", "--config", FILE]).exits(2);
    assert_mentions(outcome.stderr, &["q.toml", "not UTF-8"]);
}

#[test]
fn what_a_pasted_file_picked_up_is_named() {
    for (text, cause) in [
        ("region\u{a0}= 'x'", "no-break"),
        ("region = “x”", "curly quotes"),
        ("```toml\nregion = 'x'\n```", "Markdown fence"),
        ("limits.max_connections = '5'", "a number in quotes"),
    ] {
        assert_mentions(errors(&with(text)), &["q.toml:1", cause]);
    }
}
