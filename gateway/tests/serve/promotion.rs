//! `qferry promote`.

use crate::harness::{BINARY, Install, arn, start};
use qferry_servers::Postgres;
use serde_json::json;

/// The exit code, and all that it printed.
fn promote(install: &Install) -> (i32, String) {
    let mut command = std::process::Command::new(BINARY);
    command.args(["promote", "--config"]).arg(install.path("qferry.toml"));
    let output = command.arg("--data-dir").arg(install.path("data")).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn assert_says((code, said): (i32, String), expected: i32, text: &str) {
    assert!(code == expected && said.contains(text), "{code}: {said}");
}

/// A configuration with everything but the control store in PostgreSQL, and the same with `[control]`.
fn configs(database: &Postgres) -> (String, String) {
    let shared = format!("{}sns.backend = 'main'\ncooldowns = false\n", database.config(None));
    (shared.split_once('\n').unwrap().1.into(), shared)
}

#[tokio::test]
async fn queues_topics_and_receipts_go_on_and_the_old_file_does_not() {
    let database = Postgres::start().unwrap();
    let (embedded, shared) = configs(&database);
    let mut gateway = start(&embedded).await;
    // There are more than one statement copies.
    for number in 0..120 {
        gateway.create(&format!("idle-{number}"), json!({})).await;
    }
    gateway.create("q", json!({ "VisibilityTimeout": "600" })).await;
    gateway.sns("CreateTopic", &[("Name", "t")]).await;
    gateway.subscribe("sqs", &arn("q"), &[("RawMessageDelivery", "true")]).await;
    gateway.publish("before").await;
    let held = gateway.take("q", "before").await;

    assert_says(promote(&gateway.install), 2, "no [control]");
    gateway.install.configure(&shared);
    assert_says(promote(&gateway.install), 1, "another qferry process");
    gateway.process.kill().await.unwrap();
    assert!(gateway.install.refusal_to_start().await.contains("qferry promote"));
    // A replica that is started too early owns no backend, and leaves an unused control store behind.
    let early = Install::new(&shared);
    assert_says(early.validate_online(), 1, "belongs to control store");
    assert!(early.refusal_to_start().await.contains("belongs to control store"));

    assert_says(promote(&gateway.install), 0, "121 queues and 1 topics");
    assert_says(gateway.install.validate_online(), 0, "0 errors, 0 warnings");
    let replica = early.start().await;
    replica.delete("q", &held).await;
    assert_eq!(replica.attributes("q").await["ApproximateNumberOfMessagesNotVisible"], "0");
    replica.create("new", json!({})).await;
    assert_says(promote(&gateway.install), 0, "already promoted");
    gateway.restart().await;
    replica.publish("after").await;
    gateway.take("q", "after").await;
    assert_eq!(
        gateway.call("ListQueues", json!({})).await["QueueUrls"].as_array().unwrap().len(),
        122
    );

    gateway.process.terminate().await.unwrap();
    gateway.install.configure(&shared.replace("sns.backend = 'main'", ""));
    assert_says(gateway.install.validate_online(), 1, "no topic can be created on local");
    gateway.install.configure(&format!("{shared}control.schema = 'other'"));
    assert_says(promote(&gateway.install), 1, "promoted to another database");
    gateway.install.configure(&embedded);
    assert_says(gateway.install.validate_online(), 1, "has been promoted");
    assert!(gateway.install.refusal_to_start().await.contains("has been promoted"));
}

#[tokio::test]
async fn what_is_still_on_sqlite_is_named_and_nothing_changes() {
    let database = Postgres::start().unwrap();
    let declared = "queues = [{ name = 'q' }]\ntopics = [{ name = 't' }]";
    let mut gateway = start(declared).await;
    gateway.process.terminate().await.unwrap();
    gateway.install.configure(&configs(&database).1);
    assert_says(promote(&gateway.install), 1, "queue q is on local\n  topic t is on local");
    gateway.install.configure(declared);
    gateway.restart().await;
}

#[tokio::test]
async fn a_database_in_use_is_refused_and_a_failed_commit_is_repeated() {
    let database = Postgres::start().unwrap();
    let (embedded, shared) = configs(&database);
    let mut gateway = start(&embedded).await;
    gateway.create("q", json!({})).await;
    gateway.send("q", "kept").await;
    gateway.process.terminate().await.unwrap();
    gateway.install.configure(&shared);

    let mut other = start(&format!("{shared}backends.main.schema = 'other'")).await;
    assert_says(promote(&gateway.install), 1, "a gateway is running on it");
    other.create("theirs", json!({})).await;
    assert_says(promote(&gateway.install), 1, "it is not empty");
    other.call("DeleteQueue", json!({ "QueueUrl": "theirs" })).await;
    other.process.terminate().await.unwrap();

    let fail_at_commit = "
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
        CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON qferry_control.queues
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()";
    database.sql(fail_at_commit).unwrap();
    assert_says(promote(&gateway.install), 1, "repeat this command");
    assert!(gateway.install.refusal_to_start().await.contains("was interrupted"));
    database.sql("DROP FUNCTION fail CASCADE").unwrap();
    assert_says(promote(&gateway.install), 0, "1 queues and 0 topics");
    gateway.restart().await;
    gateway.take("q", "kept").await;
}
