//! Ending a move from SQS, and what an idle SQS queue costs.

use super::origin::{Origin, fed_by_bucket};
use crate::harness::{BINARY, Gateway, bodies, eventually, start};
use crate::relocation::{qferry, report, succeed, until};
use crate::replicas::replicas;
use qferry_servers::Postgres;
use serde_json::{Value, json};

fn polls(count: usize) -> Vec<(String, u64)> {
    vec![("ReceiveMessage".into(), 20); count]
}

#[tokio::test]
async fn a_consumers_long_poll_is_one_call_and_still_returns_at_a_send() {
    let origin = Origin::start().await;
    origin.gateway.create("q", json!({})).await;
    let gateway = origin.fronted("").await;
    assert_eq!(gateway.receive("q", 1).await, [""; 0]);
    let mut calls = origin.take_calls();
    calls.retain(|(action, _)| action == "ReceiveMessage");
    assert_eq!(calls, [("ReceiveMessage".into(), 1)]);
    assert_eq!(gateway.receive("q", 20).await, [""; 0]);
    assert_eq!(origin.take_calls(), polls(1));

    let waiting = gateway.long_poll("q");
    origin.until_long_poll().await;
    // Neither a short poll nor a change of the queue has to wait for the poll that is out.
    assert_eq!(gateway.receive("q", 0).await, [""; 0]);
    let change = json!({ "QueueUrl": "q", "Attributes": { "DelaySeconds": "0", "MaximumMessageSize": "2048" } });
    gateway.call("SetQueueAttributes", change).await;
    assert!(!waiting.is_finished());
    origin.gateway.send("q", "direct").await;
    let messages = waiting.await.unwrap();
    assert_eq!(bodies(&messages), ["direct"]);
    assert_eq!(messages[0]["Attributes"]["ApproximateReceiveCount"], "1");
}

#[tokio::test]
async fn a_long_poll_that_outlives_the_cut_adds_no_receive() {
    let origin = Origin::start().await;
    origin.gateway.create("q", json!({})).await;
    let gateway = origin.fronted("").await;
    gateway.receive("q", 1).await;
    let waiting = gateway.long_poll("q");
    origin.until_long_poll().await;
    succeed(&gateway, &["migrate", "q", "--to", "local"]).await;
    origin.gateway.send("q", "late").await;
    let mut messages = waiting.await.unwrap();
    let message = match messages.pop() {
        Some(message) => message,
        None => gateway.take("q", "late").await,
    };
    assert_eq!(message["Attributes"]["ApproximateReceiveCount"], "1");
}

/// Waits for two more polls, and sees that nothing else was called meanwhile.
async fn assert_only_long_polls(origin: &Origin) {
    origin.until_long_poll().await;
    origin.take_calls();
    eventually(async || origin.relayed.lock().calls.len() >= 2).await;
    assert_eq!(origin.take_calls(), polls(2));
}

async fn inlets(gateway: &Gateway) -> Value {
    serde_json::from_str::<Value>(&succeed(gateway, &["migrate", "--format", "json"]).await)
        .unwrap()["inlets"]
        .take()
}

#[tokio::test]
async fn an_inlet_is_drained_by_one_replica_until_it_is_closed() {
    let (origin, database) = (Origin::start().await, Postgres::start().unwrap());
    origin.gateway.create("uploads", fed_by_bucket()).await;
    let more =
        origin.config(&format!("backends.next = {}", crate::relocation::postgres(&database)));
    let mut all: [_; 2] = replicas(&database, &more.replace("cooldowns = false", "")).await;
    assert_eq!(crate::import::import(&all[0], "--from origin").await.0, 0);
    succeed(&all[0], &["migrate", "uploads", "--to", "main", "--leave-triggers"]).await;
    assert_only_long_polls(&origin).await;

    let (code, _, why) = qferry(&all[0], &["migrate", "uploads", "--finish"]).await;
    assert!(
        code == 1 && why.contains("arn:aws:s3:::photos") && why.contains("--keep-inlet"),
        "{why}"
    );
    let account = succeed(&all[0], &["migrate", "uploads", "--finish", "--keep-inlet"]).await;
    assert!(account.contains("done") && account.contains("Inlets"), "{account}");
    assert_only_long_polls(&origin).await;
    assert!(all.iter().all(|replica| !replica.log().contains("an inlet is paused")));

    // An inlet is no move, so the queue can move on. It also outlives the replica that drains it.
    succeed(&all[0], &["migrate", "uploads", "--to", "next"]).await;
    let (code, _, why) = qferry(&all[0], &["migrate", "uploads", "--to", "origin"]).await;
    assert!(code == 1 && why.contains("inlet"), "{why}");
    let (code, _, why) = qferry(&all[0], &["migrate", "uploads", "--to", "local"]).await;
    assert!(code == 1 && why.contains("the other replicas cannot reach"), "{why}");
    for replica in &mut all {
        replica.restart().await;
    }
    origin.gateway.send("uploads", "photo").await;
    eventually(async || all[1].visible("uploads").await == 1).await;
    let message = all[1].take("uploads", "photo").await;
    assert_eq!(message["Attributes"]["ApproximateReceiveCount"], "1");
    all[1].delete("uploads", &message).await;
    eventually(async || inlets(&all[1]).await[0]["copied"] == 1).await;

    let (code, _, why) =
        qferry(&all[1], &["migrate", "uploads", "--close-inlet", "--timeout", "1"]).await;
    assert!(code == 1 && why.contains("The inlet stays open"), "{why}");
    eventually(async || inlets(&all[1]).await[0]["backend"] == "origin").await;
    succeed(&all[1], &["migrate", "uploads", "--close-inlet"]).await;
    assert_eq!(inlets(&all[1]).await, Value::Null);
    origin.gateway.send("uploads", "after").await;
    assert_eq!(all[0].receive("uploads", 3).await, [""; 0]);
    assert_eq!(origin.gateway.visible("uploads").await, 1);
}

#[tokio::test]
async fn deleting_a_queue_ends_its_inlet_and_leaves_the_sqs_queue() {
    let origin = Origin::start().await;
    origin.gateway.create("q", json!({})).await;
    let gateway = origin.fronted("").await;
    succeed(&gateway, &["migrate", "q", "--to", "local", "--finish", "--keep-inlet"]).await;
    assert_eq!(inlets(&gateway).await[0]["backend"], "origin");
    gateway.call("DeleteQueue", json!({ "QueueUrl": "q" })).await;
    assert_eq!(crate::import::import(&gateway, "--from origin").await.0, 0);
    assert_eq!(inlets(&gateway).await, Value::Null);
    origin.gateway.send("q", "direct").await;
    gateway.take("q", "direct").await;
}

#[tokio::test]
async fn a_finish_that_timed_out_or_was_killed_takes_no_effect_later() {
    let origin = Origin::start().await;
    for queue in ["timed", "killed", "waited"] {
        origin.gateway.create(queue, json!({})).await;
    }
    let gateway = origin.fronted("").await;
    succeed(&gateway, &["migrate", "*ed", "--to", "local"]).await;
    let (code, _, why) =
        qferry(&gateway, &["migrate", "timed", "--finish", "--timeout", "1"]).await;
    assert!(code == 1 && why.contains("timed out after 1 s"), "{why}");

    let mut command = tokio::process::Command::new(BINARY);
    command
        .args(["migrate", "killed", "--finish"])
        .env("QFERRY_ADMIN_LISTEN", gateway.admin_url().replace("http://", ""));
    let mut command = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually(async || report(&gateway, "killed").await["waiting"].is_string()).await;
    command.kill().await.unwrap();

    // This one is asked last, so the others' quiet minutes are over by the time that it ends.
    succeed(&gateway, &["migrate", "waited", "--finish"]).await;
    for queue in ["timed", "killed"] {
        until(&gateway, queue, "phase", "sweeping").await;
        origin.gateway.send(queue, "late").await;
        gateway.take(queue, "late").await;
    }
}

#[tokio::test]
async fn closing_needs_an_inlet_and_finishing_a_move() {
    let gateway = start("queues = [{ name = 'q' }]").await;
    let (code, _, why) = qferry(&gateway, &["migrate", "q", "--close-inlet"]).await;
    assert!(code == 1 && why.contains("no inlet"), "{why}");
    let (code, _, why) = qferry(&gateway, &["migrate", "q", "--finish"]).await;
    assert!(code == 1 && why.contains("no move to finish"), "{why}");
}
