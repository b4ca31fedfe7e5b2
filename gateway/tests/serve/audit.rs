//! The audit log.

use crate::harness::{Gateway, Install, arn, eventually, redrive_to, start};
use crate::sns_client::TOPIC;
use serde_json::{Value, json};
use std::fs;

/// The records in a file, after a shutdown has flushed them.
pub async fn records(gateway: &mut Gateway, file: &str) -> Vec<Value> {
    gateway.process.terminate().await.unwrap();
    let text = fs::read_to_string(gateway.install.path(file)).unwrap();
    assert!(!text.contains("-secret") && !text.contains("private"), "{text}");
    let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|line| line["eventName"].is_string()).collect()
}

/// Each record's name, kind of caller, error code and first resource.
pub fn outline(records: &[Value]) -> Vec<String> {
    let fields = ["/eventName", "/userIdentity/type", "/errorCode", "/resources/0/ARN"];
    let line = |record: &Value| {
        let texts = fields.iter().filter_map(|field| record.pointer(field)?.as_str());
        texts.collect::<Vec<_>>().join(" ")
    };
    records.iter().map(line).collect()
}

#[tokio::test]
async fn changes_and_denials_go_to_the_log_and_other_calls_do_not() {
    let mut gateway = start(
        "queues = [{ name = 'q' }]\ncredentials = [
            { access_key_id = 'admin', secret_access_key = 'admin-secret' },
            { access_key_id = 'none', secret_access_key = 'none-secret', allow = [] },
            { access_key_id = 'other', secret_access_key = 'wrong-secret' },
        ]",
    )
    .await;
    gateway.sns("CreateTopic", &[("Name", "t")]).await;
    gateway.sns("ListTopics", &[]).await;
    gateway.publish("private").await;
    for key in ["none", "other", "swapped-secret"] {
        gateway.try_sns(key, "Publish", &[("Message", "private")]).await.unwrap_err();
    }
    let unsigned = gateway.post("PurgeQueue", r#"{"QueueUrl":"q"}"#).await;
    let records = records(&mut gateway, "log").await;
    assert_eq!(
        outline(&records),
        [
            format!("ApplyDeclaration Gateway {}", arn("q")),
            format!("CreateTopic IAMUser {TOPIC}"),
            format!("Publish IAMUser AuthorizationError {TOPIC}"),
            "Publish Unknown SignatureDoesNotMatch".into(),
            "Publish Unknown InvalidClientTokenId".into(),
            "PurgeQueue Unknown MissingAuthenticationToken".into(),
        ]
    );
    let created = &records[1];
    assert_eq!(
        [&created["eventSource"], &created["sourceIPAddress"]],
        ["sns.amazonaws.com", "127.0.0.1"]
    );
    assert_eq!(created["userIdentity"]["arn"], "arn:aws:iam::000000000000:user/admin");
    created["eventTime"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(records[3]["userIdentity"]["accessKeyId"], "other");
    assert_eq!(records[5]["requestID"], unsigned.headers()["x-amzn-requestid"].to_str().unwrap());
}

#[tokio::test]
async fn an_operators_actions_and_readings_of_bodies_are_recorded() {
    let mut gateway = start("admin_token = 'token-secret'\naudit.file = 'audit'").await;
    gateway.create("q", json!({})).await;
    let id = gateway.send("q", "private").await["MessageId"].take();
    let url = |path| format!("{}/{path}", gateway.admin_url());
    for path in ["metrics", "api/overview", "api/queues/q", "api/queues/q/messages"] {
        let answer = gateway.http.get(url(path)).bearer_auth("token-secret").send().await;
        assert_eq!(answer.unwrap().status(), 200);
    }
    for token in ["guessed-secret", "token-secret"] {
        let purge = gateway.http.post(url("api/queues/q/purge")).bearer_auth(token);
        purge
            .header("content-type", "application/json")
            .body(r#"{"confirm":"q"}"#)
            .send()
            .await
            .unwrap();
    }
    let records = records(&mut gateway, "audit").await;
    assert_eq!(
        outline(&records[1..]),
        [
            format!("GET /api/queues/q/messages Operator {}", arn("q")),
            "POST /api/queues/q/purge Unknown Unauthorized".into(),
            format!("POST /api/queues/q/purge Operator {}", arn("q")),
        ]
    );
    assert_eq!(records[1]["additionalEventData"]["messageIds"], json!([id]));
    assert_eq!(records[3]["sourceIPAddress"], "127.0.0.1");
    assert!(!gateway.log().contains("eventName"));
}

#[tokio::test]
async fn data_events_follow_a_message_by_its_id() {
    let elsewhere = "backends.disk = { kind = 'sqlite', data_dir = 'disk' }\n\
                     routes = [{ match = 'dead', backend = 'disk' }, { match = '*', backend = 'local' }]";
    for routes in ["", elsewhere] {
        let mut gateway =
            start(&format!("audit = {{ file = 'audit', data_events = true }}\n{routes}")).await;
        gateway.create("dead", json!({})).await;
        gateway.create("q", redrive_to("dead")).await;
        let id = gateway.send("q", "private").await["MessageId"].take();
        gateway.hide("q", &gateway.take("q", "private").await, 0).await;
        assert!(gateway.receive("q", 0).await.is_empty());
        eventually(async || gateway.events("q", "dead_lettered").await == 1).await;
        gateway.delete("dead", &gateway.take("dead", "private").await).await;

        let records = &records(&mut gateway, "audit").await[2..];
        let (q, dead) = (arn("q"), arn("dead"));
        assert_eq!(
            outline(records),
            [
                format!("SendMessage Anonymous {q}"),
                format!("ReceiveMessage Anonymous {q}"),
                format!("DeadLetterMessage Gateway {q}"),
                format!("ReceiveMessage Anonymous {dead}"),
                format!("DeleteMessage Anonymous {dead}"),
            ]
        );
        for record in records {
            assert_eq!(record["additionalEventData"]["messageIds"], json!([id]), "{record}");
        }
    }
}

#[tokio::test]
async fn lines_that_cannot_be_written_are_counted_and_a_rotated_file_is_followed() {
    let mut gateway = start("audit.file = 'folder/audit'").await;
    gateway.create("lost", json!({})).await;
    eventually(async || gateway.metric("qferry_audit_lines_dropped_total").await == 1).await;
    assert!(gateway.log().contains("the audit log cannot be written"));

    let path = |name| gateway.install.path(name);
    fs::create_dir(path("folder")).unwrap();
    gateway.create("first", json!({})).await;
    eventually(async || {
        fs::read_to_string(path("folder/audit")).is_ok_and(|it| it.contains("first"))
    })
    .await;
    fs::rename(path("folder/audit"), path("folder/audit.1")).unwrap();
    gateway.create("second", json!({})).await;
    let records = records(&mut gateway, "folder/audit").await;
    assert_eq!(outline(&records), [format!("CreateQueue Anonymous {}", arn("second"))]);
}

#[tokio::test]
async fn a_log_that_blocks_holds_up_neither_calls_nor_the_shutdown() {
    let install = Install::new("audit = { file = 'pipe', data_events = true }");
    let made = std::process::Command::new("mkfifo").arg(install.path("pipe")).status();
    assert!(made.unwrap().success());
    let mut gateway = install.start().await;
    gateway.create("q", json!({})).await;
    gateway.send("q", "1").await;
    gateway.take("q", "1").await;
    assert!(gateway.process.terminate().await.unwrap().success());
    assert!(gateway.log().contains("without the last lines of the audit log"));
}

#[test]
fn validate_names_an_audit_file_that_cannot_be_created() {
    let (code, report) =
        crate::harness::Install::new("audit.file = 'missing/audit.jsonl'").validate_online();
    assert!(code == 1 && report.contains("audit.file") && report.contains("missing"), "{report}");
}
