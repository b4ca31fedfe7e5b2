//! `qferry migrate`. The drills move queues under load, with kills.

use crate::harness::{
    BINARY, Gateway, Install, bodies, eventually, redrive_to, start, with_handle,
};
use qferry_cosmos_emulator::Emulator;
use qferry_servers::{Azurite, Postgres};
use serde_json::{Value, json};

/// The exit code, stdout and stderr of a command that is aimed at the gateway.
pub async fn qferry(gateway: &Gateway, arguments: &[&str]) -> (i32, String, String) {
    let admin = gateway.admin_url().replace("http://", "");
    let mut command = tokio::process::Command::new(BINARY);
    command.args(arguments).env("QFERRY_CONFIG", gateway.install.path("qferry.toml"));
    let output = command.env("QFERRY_ADMIN_LISTEN", admin).kill_on_drop(true).output();
    let output = tokio::time::timeout(std::time::Duration::from_secs(120), output).await;
    let (output, text) = (output.unwrap().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub async fn succeed(gateway: &Gateway, arguments: &[&str]) -> String {
    let (code, output, error) = qferry(gateway, arguments).await;
    assert_eq!(code, 0, "{arguments:?}: {output}{error}");
    output
}

/// Begins a move, and does not wait for it.
pub async fn begin(gateway: &Gateway, queue: &str, to: &str) {
    let url = format!("{}/api/moves/{queue}", gateway.admin_url());
    let request = gateway.http.post(url).header("content-type", "application/json");
    let answer = request.body(json!({ "to": to }).to_string()).send().await.unwrap();
    assert_eq!(answer.status(), 200, "{}", answer.text().await.unwrap());
}

pub async fn report(gateway: &Gateway, queue: &str) -> Value {
    let url = format!("{}/api/moves/{queue}", gateway.admin_url());
    let body = gateway.http.get(url).send().await.unwrap().bytes().await.unwrap();
    serde_json::from_slice::<Value>(&body).unwrap()["moves"].get(0).cloned().unwrap_or_default()
}

pub async fn until(gateway: &Gateway, queue: &str, key: &str, value: impl Into<Value>) {
    let value = value.into();
    eventually(async || report(gateway, queue).await[key] == value).await;
}

/// Queues start in SQLite, and can move to `far`.
pub fn with_far(settings: &str) -> String {
    format!("cooldowns = false\nbackends.far = {settings}\n")
}

pub fn postgres(database: &Postgres) -> String {
    format!("{{ kind = 'postgres', url = '{}', schema = 'far' }}", database.url)
}

async fn send_to(gateway: &Gateway, group: &str, body: &str) -> Value {
    let request = json!({ "QueueUrl": "q.fifo", "MessageBody": body, "MessageGroupId": group });
    gateway.call("SendMessage", request).await
}

pub async fn receive_one(gateway: &Gateway, queue: &str, visibility: u32) -> Value {
    let request = json!({
        "QueueUrl": queue, "VisibilityTimeout": visibility, "WaitTimeSeconds": 20,
        "AttributeNames": ["All"], "MessageAttributeNames": ["All"]
    });
    gateway.call("ReceiveMessage", request).await["Messages"][0].take()
}

fn number(value: &Value) -> u128 {
    value.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_queue_moves_with_its_history_and_its_dead_letters_and_back() {
    let database = Postgres::start().unwrap();
    let gateway = start(&with_far(&postgres(&database))).await;
    gateway.create("dead", json!({})).await;
    let mut attributes = redrive_to("dead");
    attributes["RedrivePolicy"] =
        attributes["RedrivePolicy"].as_str().unwrap().replace(":1", ":9").into();
    attributes["KmsMasterKeyId"] = "alias/pay".into();
    gateway.create("q", attributes).await;
    gateway.send("dead", "letter").await;
    gateway.send("q", "in flight").await;
    let in_flight = receive_one(&gateway, "q", 600).await;
    let tagged = json!({ "tag": { "DataType": "Binary", "BinaryValue": "AAE=" } });
    let send = json!({ "QueueUrl": "q", "MessageBody": "tried", "MessageAttributes": tagged });
    gateway.call("SendMessage", send).await;
    let before = receive_one(&gateway, "q", 0).await;

    begin(&gateway, "q", "far").await;
    until(&gateway, "q", "copied", 1).await;
    let in_flight_count = "ApproximateNumberOfMessagesNotVisible";
    eventually(async || gateway.attributes("q").await[in_flight_count] == "1").await;
    assert_eq!(gateway.attributes("q").await["ApproximateNumberOfMessages"], "1");
    gateway.hide("q", &in_flight, 600).await;
    gateway.delete("q", &in_flight).await;
    let account = succeed(&gateway, &["migrate", "q", "--to", "far"]).await;
    let words = account.split_whitespace().collect::<Vec<_>>().join(" ");
    let of_q = "q: from local to far: done copied 1 settled at the source 1 expired 0 stuck 0";
    assert!(
        words.contains(of_q) && words.contains("dead: from local to far: done copied 1"),
        "{account}"
    );
    assert_eq!(database.sql("SELECT count(*) FROM far.messages").unwrap(), "2");
    gateway.delete("q", &in_flight).await;

    succeed(&gateway, &["migrate", "q", "--to", "local"]).await;
    assert_eq!(database.sql("SELECT count(*) FROM far.queues").unwrap(), "0");
    let mut after = receive_one(&gateway, "q", 600).await;
    assert_eq!(after["Attributes"]["ApproximateReceiveCount"], "2");
    after["Attributes"]["ApproximateReceiveCount"] = "1".into();
    after["ReceiptHandle"] = before["ReceiptHandle"].clone();
    assert_eq!(after, before);
    gateway.take("dead", "letter").await;
}

#[tokio::test]
async fn hidden_messages_come_no_earlier_and_a_long_poll_follows_the_cut() {
    let database = Postgres::start().unwrap();
    let config = database.control_config("qferry", &postgres(&database), "");
    let other = postgres(&database).replace("'far'", "'other'");
    let config = format!("{config}backends.other = {other}\n");
    let (a, b) = tokio::join!(start(&config), start(&config));
    a.create("q", json!({})).await;
    let delayed = json!({ "QueueUrl": "q", "MessageBody": "delayed", "DelaySeconds": 8 });
    a.call("SendMessage", delayed).await;
    let poll = b.long_poll("q");
    b.until_parked("q", 1).await;

    begin(&a, "q", "other").await;
    let arrived = poll.await.unwrap();
    assert_eq!(bodies(&arrived), ["delayed"]);
    let time = |name| number(&arrived[0]["Attributes"][name]);
    assert!(time("ApproximateFirstReceiveTimestamp") >= time("SentTimestamp") + 8000);
    a.delete("q", &arrived[0]).await;
    until(&b, "q", "phase", "done").await;
}

#[tokio::test]
async fn a_fifo_group_is_held_until_its_source_has_none_of_it() {
    let database = Postgres::start().unwrap();
    let gateway = start(&with_far(&postgres(&database))).await;
    gateway.create("q.fifo", json!({})).await;
    let early = send_to(&gateway, "slow", "s1").await;
    send_to(&gateway, "slow", "s2").await;
    let in_flight = receive_one(&gateway, "q.fifo", 600).await;

    begin(&gateway, "q.fifo", "far").await;
    let recorded = send_to(&gateway, "quick", "q1").await;
    until(&gateway, "q.fifo", "phase", "copying").await;
    assert_eq!(send_to(&gateway, "slow", "s1").await, early);
    assert_eq!(send_to(&gateway, "quick", "q1").await, recorded);
    let newest = send_to(&gateway, "slow", "s3").await;
    assert!(number(&newest["SequenceNumber"]) > number(&recorded["SequenceNumber"]));
    send_to(&gateway, "quick", "q2").await;
    for body in ["q1", "q2"] {
        let message = receive_one(&gateway, "q.fifo", 600).await;
        assert_eq!(message["Body"], body);
        gateway.delete("q.fifo", &message).await;
    }
    assert_eq!(gateway.receive("q.fifo", 2).await, [] as [Value; 0]);
    let (code, _, why) = qferry(&gateway, &["migrate", "q.fifo", "--to", "local"]).await;
    assert!(code == 1 && why.contains("split between two backends"), "{why}");

    gateway.delete("q.fifo", &in_flight).await;
    until(&gateway, "q.fifo", "phase", "done").await;
    assert_eq!(send_to(&gateway, "slow", "s1").await, early);
    for body in ["s2", "s3"] {
        let message = receive_one(&gateway, "q.fifo", 600).await;
        assert_eq!(message["Body"], body);
        gateway.delete("q.fifo", &message).await;
    }
    assert_eq!(gateway.visible("q.fifo").await, 0);
    let stale = gateway.refused("DeleteMessage", with_handle("q.fifo", &in_flight)).await;
    assert_eq!(stale, "InvalidParameterValue");
}

#[tokio::test]
async fn a_fifo_send_that_was_left_unanswered_is_repeated_at_the_source() {
    let (control, source) = (Postgres::start().unwrap(), Postgres::start().unwrap());
    let config = control.control_config("qferry", &postgres(&source), "");
    let gateway = start(&format!("{config}backends.far = {}\n", postgres(&control))).await;
    gateway.create("q.fifo", json!({})).await;
    begin(&gateway, "q.fifo", "far").await;
    source.sql("ALTER TABLE far.messages ADD CONSTRAINT refuse CHECK (false)").unwrap();
    gateway.try_send("q.fifo", "first").await.unwrap_err();
    source.sql("ALTER TABLE far.messages DROP CONSTRAINT refuse").unwrap();

    until(&gateway, "q.fifo", "waiting", "a send from before the cut may yet be repeated").await;
    gateway.send("q.fifo", "second").await;
    assert_eq!(gateway.receive("q.fifo", 1).await, [] as [Value; 0]);
    let first = gateway.send("q.fifo", "first").await;
    until(&gateway, "q.fifo", "phase", "done").await;
    assert_eq!(gateway.send("q.fifo", "first").await, first);
    assert_eq!(bodies(&gateway.receive("q.fifo", 20).await), ["first", "second"]);
}

#[tokio::test]
async fn consumers_drain_a_fifo_source_whose_target_cannot_hold_groups() {
    let cosmos = Emulator::start().unwrap();
    let backend = cosmos.config("").lines().next().unwrap().replace("backends.main = ", "");
    let gateway = start(&with_far(&backend)).await;
    gateway.create("q.fifo", json!({})).await;
    gateway.send("q.fifo", "old").await;
    begin(&gateway, "q.fifo", "far").await;
    until(&gateway, "q.fifo", "phase", "copying").await;
    gateway.send("q.fifo", "old").await;
    gateway.send("q.fifo", "new").await;
    let old = gateway.take("q.fifo", "old").await;
    assert_eq!(gateway.receive("q.fifo", 2).await, [] as [Value; 0]);
    gateway.delete("q.fifo", &old).await;
    gateway.take("q.fifo", "new").await;
    until(&gateway, "q.fifo", "phase", "done").await;
    assert_eq!(report(&gateway, "q.fifo").await["settled_at_source"], 1);
}

#[tokio::test]
async fn a_target_that_does_not_fit_is_refused_and_a_message_that_does_not_is_stuck() {
    let azurite = Azurite::start().unwrap();
    let gateway = start(&with_far(&azurite.settings())).await;
    gateway.create("q", json!({})).await;
    let large = gateway.send("q", &"x".repeat(100_000)).await;
    gateway.send("q", "small").await;
    let (code, _, why) = qferry(&gateway, &["migrate", "q", "--to", "far"]).await;
    assert!(code == 1 && why.contains("max_message_bytes = 100000"), "{why}");
    let (code, _, why) = qferry(&gateway, &["migrate", "q", "--to", "fat"]).await;
    assert!(code == 1 && why.contains("no backend named \"fat\""), "{why}");
    succeed(&gateway, &["observe", "q", "--reset"]).await;
    let plan = succeed(&gateway, &["migrate", "q", "--to", "far", "--dry-run"]).await;
    assert!(plan.contains("to far (queue-storage-classic): would be copied"), "{plan}");
    assert_eq!(succeed(&gateway, &["migrate"]).await, "No move is under way.\n");

    let (code, account, _) = qferry(&gateway, &["migrate", "q", "--to", "far"]).await;
    let stuck =
        format!("message {} is stuck: profile queue-storage", large["MessageId"].as_str().unwrap());
    assert!(code == 1 && account.contains(&stuck), "{account}");
    let mut sizes = Vec::new();
    eventually(async || {
        for message in gateway.receive("q", 1).await {
            sizes.push(message["Body"].as_str().unwrap().len());
            gateway.delete("q", &message).await;
        }
        sizes.len() == 2
    })
    .await;
    assert_eq!(sizes.iter().sum::<usize>(), 100_005);
    until(&gateway, "q", "phase", "done").await;
}

#[tokio::test]
async fn a_broker_is_swept_until_the_finish_and_can_be_gone_back_to() {
    let azurite = Azurite::start().unwrap();
    let routes = "routes = [{ match = '*', backend = 'far' }]";
    let gateway = start(&format!("{}{routes}", with_far(&azurite.settings()))).await;
    gateway.create("q", json!({})).await;
    let sent = gateway.send("q", "1").await;
    let account = succeed(&gateway, &["migrate", "q", "--to", "local"]).await;
    assert!(account.contains("far is swept until `qferry migrate q --finish`"), "{account}");
    let account = succeed(&gateway, &["migrate", "q", "--to", "far"]).await;
    assert!(account.contains("from local to far: done"), "{account}");

    let account = succeed(&gateway, &["migrate", "q", "--to", "local", "--finish"]).await;
    assert!(account.contains("from far to local: done"), "{account}");
    drop(azurite);
    let message = gateway.take("q", "1").await;
    assert_eq!(message["MessageId"], sent["MessageId"]);
    assert_eq!(message["Attributes"]["ApproximateReceiveCount"], "1");
}

#[tokio::test]
async fn an_outage_pauses_a_move_and_a_restart_does_not_end_it() {
    let database = Postgres::start().unwrap();
    let mut gateway = Install::new(&with_far(&postgres(&database))).start().await;
    gateway.create("q", json!({})).await;
    for body in ["1", "2"] {
        gateway.send("q", body).await;
    }
    let held = [receive_one(&gateway, "q", 600).await, receive_one(&gateway, "q", 600).await];
    begin(&gateway, "q", "far").await;
    until(&gateway, "q", "remaining", 2).await;
    until(&gateway, "q", "phase", "copying").await;
    database.control("stop").unwrap();
    gateway.hide("q", &held[0], 0).await;
    eventually(async || report(&gateway, "q").await["paused"].is_string()).await;

    gateway.restart().await;
    gateway.hide("q", &held[1], 0).await;
    database.control("start").unwrap();
    until(&gateway, "q", "phase", "done").await;
    assert_eq!(gateway.visible("q").await, 2);
}

#[tokio::test]
async fn a_move_can_be_called_off_purged_or_deleted() {
    let database = Postgres::start().unwrap();
    let gateway = start(&with_far(&postgres(&database))).await;
    gateway.create("q.fifo", json!({})).await;
    gateway.send("q.fifo", "kept").await;
    begin(&gateway, "q.fifo", "far").await;
    succeed(&gateway, &["migrate", "q.fifo", "--to", "local"]).await;
    gateway.take("q.fifo", "kept").await;

    for (queue, action) in [("purged", "PurgeQueue"), ("deleted", "DeleteQueue")] {
        gateway.create(queue, json!({})).await;
        gateway.send(queue, "held").await;
        receive_one(&gateway, queue, 600).await;
        begin(&gateway, queue, "far").await;
        until(&gateway, queue, "phase", "copying").await;
        gateway.send(queue, "new").await;
        gateway.call(action, json!({ "QueueUrl": queue })).await;
    }
    until(&gateway, "purged", "phase", "done").await;
    assert_eq!(gateway.visible("purged").await, 0);
    eventually(async || database.sql("SELECT count(*) FROM far.queues").unwrap() == "1").await;
    assert!(!succeed(&gateway, &["migrate"]).await.contains("deleted"));
}
