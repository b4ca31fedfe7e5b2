//! The admin listener's read-only token, and its TLS.

use crate::harness::{BINARY, Gateway, Install, start};
use crate::relocation::{qferry, succeed};
use reqwest::Method;
use serde_json::{Value, json};
use std::fs;

const TOKENS: &str = "admin_token = 'full'\naudit.file = 'audit'\nqueues = [{ name = 'q' }]\ntopics = [{ name = 't' }]\n";

async fn ask(gateway: &Gateway, method: Method, path: &str, token: &str) -> (u16, String) {
    let request = gateway.http.request(method, format!("{}/{path}", gateway.admin_url()));
    let request = request.bearer_auth(token).header("content-type", "application/json");
    let response = request.body(r#"{"confirm":"q"}"#).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn the_read_only_token_sees_counts_and_no_message_and_changes_nothing() {
    let mut gateway = start(&format!("{TOKENS}admin_read_token = 'reader'")).await;
    let id = gateway.send("q", "private").await["MessageId"].as_str().unwrap().to_owned();
    let pages = "access accounts overview queues queues/q queues/q/history topics topics/t topics/t/history triggers moves plan";
    for path in pages.split(' ').map(|page| format!("api/{page}")).chain(["metrics".into()]) {
        let (status, text) = ask(&gateway, Method::GET, &path, "reader").await;
        assert!(status == 200 && !text.contains("private"), "{path}: {status} {text}");
    }
    let actions = "purge send redrive remove-policy messages/delete messages/redrive messages/load";
    let changes = actions.split(' ').map(|action| (Method::POST, format!("api/queues/q/{action}")));
    let readings = ["api/queues/q/messages".into(), format!("api/messages?id={id}")]
        .map(|it| (Method::GET, it));
    for (method, path) in
        readings.into_iter().chain(changes).chain([(Method::POST, "api/moves/q".into())])
    {
        assert_eq!(ask(&gateway, method, &path, "reader").await.0, 403, "{path}");
    }
    assert_eq!(gateway.visible("q").await, 1);

    gateway.reload(&format!("{TOKENS}admin_read_token = 'another'")).await;
    assert_eq!(ask(&gateway, Method::GET, "api/access", "reader").await.0, 401);
    for (token, read_only) in [("another", true), ("full", false)] {
        assert_eq!(
            ask(&gateway, Method::GET, "api/access", token).await.1,
            json!({ "read_only": read_only }).to_string()
        );
    }
    gateway.process.terminate().await.unwrap();
    let log = fs::read_to_string(gateway.install.path("audit")).unwrap();
    let mut records = log.lines().map(|line| line.parse::<Value>().unwrap());
    let denied = records.find(|record| record["errorCode"] == "Forbidden").unwrap();
    assert_eq!(
        [&denied["eventName"], &denied["userIdentity"]["type"]],
        ["GET /api/queues/q/messages", "ReadOnlyOperator"]
    );
}

#[tokio::test]
async fn a_read_only_token_needs_a_different_full_one() {
    for config in ["admin_read_token = 'a'", "admin_read_token = 'a'\nadmin_token = 'a'"] {
        assert!(Install::new(config).refusal_to_start().await.contains("admin_read_token"));
    }
}

#[tokio::test]
async fn the_commands_reach_the_listener_over_tls_and_trust_only_its_certificate() {
    let config =
        "queues = [{ name = 'q' }]\nadmin_tls = { cert_file = 'cert.pem', key_file = 'key.pem' }";
    let install = Install::new(config);
    let issue = |install: &Install| {
        let issued = rcgen::generate_simple_self_signed(["admin.test".to_owned()]).unwrap();
        fs::write(install.path("cert.pem"), issued.cert.pem()).unwrap();
        fs::write(install.path("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    };
    issue(&install);
    let mut gateway = install.start().await;
    assert!(succeed(&gateway, &["queues"]).await.contains("sqlite-classic"));
    assert!(
        gateway.http.get(gateway.metrics_url()).send().await.is_err(),
        "it answers in plain HTTP"
    );

    fs::copy(gateway.install.path("cert.pem"), gateway.install.path("old.pem")).unwrap();
    gateway.until_reloaded(|| issue(&gateway.install)).await;
    succeed(&gateway, &["queues"]).await;
    let mut command = tokio::process::Command::new(BINARY);
    let outdated = Install::new(
        &config.replace("cert.pem", gateway.install.path("old.pem").to_str().unwrap()),
    );
    command.args(["queues", "--config"]).arg(outdated.path("qferry.toml"));
    let output = command
        .env("QFERRY_ADMIN_LISTEN", gateway.admin_url().replace("http://", ""))
        .output()
        .await
        .unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && error.contains("admin_tls.cert_file"), "{error}");

    gateway.process.terminate().await.unwrap();
    assert_eq!(qferry(&gateway, &["queues"]).await.0, 2);
}
