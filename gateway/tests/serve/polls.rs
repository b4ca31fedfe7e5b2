//! Long polls, and fairness behind a backlog.

use crate::bad_input::begin_request;
use crate::harness::{Gateway, Install, bodies, eventually, redrive_to, start};
use futures::StreamExt;
use serde_json::{Value, json};

const POLL: &[u8] = br#"{"QueueUrl":"q","WaitTimeSeconds":20}"#;

/// `parked` waits while `other` makes each kind of change. They may be two replicas.
pub async fn assert_every_change_wakes(parked: &Gateway, other: &Gateway) {
    other.create("dead.fifo", json!({})).await;
    other.create("q.fifo", json!({ "VisibilityTimeout": "600" })).await;
    let woken_by = async |queue: &str, change: futures::future::LocalBoxFuture<'_, ()>| {
        let poll = parked.long_poll(queue);
        parked.until_parked(queue, 1).await;
        change.await;
        poll.await.unwrap().pop().expect("the poll slept on")
    };
    let sent = woken_by("q.fifo", Box::pin(async { drop(other.send("q.fifo", "1").await) })).await;
    let released = woken_by("q.fifo", Box::pin(other.hide("q.fifo", &sent, 0))).await;
    let due = woken_by("q.fifo", Box::pin(other.hide("q.fifo", &released, 2))).await;
    other.send("q.fifo", "2").await;
    let freed = woken_by("q.fifo", Box::pin(other.delete("q.fifo", &due))).await;
    assert_eq!(freed["Body"], "2");

    let redrive = json!({ "QueueUrl": "q.fifo", "Attributes": redrive_to("dead.fifo") });
    other.call("SetQueueAttributes", redrive).await;
    other.hide("q.fifo", &freed, 0).await;
    let dead =
        woken_by("dead.fifo", Box::pin(async { drop(other.receive("q.fifo", 0).await) })).await;
    assert_eq!(dead["MessageId"], freed["MessageId"]);

    let request = json!({ "QueueUrl": "q.fifo", "WaitTimeSeconds": 20 });
    let delete = async {
        parked.until_parked("q.fifo", 1).await;
        other.call("DeleteQueue", request.clone()).await
    };
    let (code, _) = tokio::join!(parked.refused("ReceiveMessage", request.clone()), delete);
    assert_eq!(code, "NonExistentQueue");
}

#[tokio::test]
async fn every_change_wakes_a_long_poll() {
    let gateway = start("").await;
    assert_every_change_wakes(&gateway, &gateway).await;
}

#[tokio::test]
async fn a_client_that_has_gone_takes_no_message() {
    let gateway = start("queues = [{ name = 'q' }]").await;
    let gone = begin_request(&gateway, "ReceiveMessage", POLL.len(), POLL).await;
    gateway.until_parked("q", 1).await;
    drop(gone);
    gateway.until_parked("q", 0).await;
    gateway.send("q", "1").await;
    assert_eq!(gateway.receive("q", 0).await[0]["Attributes"]["ApproximateReceiveCount"], "1");
}

#[tokio::test]
async fn many_waiters_share_a_burst() {
    let gateway = start("queues = [{ name = 'q' }]").await;
    let request: Value = serde_json::from_slice(POLL).unwrap();
    let polls = (0..200).map(|_| gateway.call("ReceiveMessage", request.clone()));
    let burst = async {
        gateway.until_parked("q", 200).await;
        send_many(&gateway, None, 200).await;
    };
    let (answers, ()) = tokio::join!(futures::future::join_all(polls), burst);
    let ids = answers.iter().map(|answer| answer["Messages"][0]["MessageId"].as_str().unwrap());
    assert_eq!(ids.collect::<std::collections::HashSet<_>>().len(), 200);
}

#[tokio::test]
async fn claims_that_overlap_stop_exactly_at_the_limit_in_flight() {
    let install = Install::new(
        "profiles_dir = 'cards'\nqueues = [{ name = 'q', attributes = { VisibilityTimeout = 600 } }]
         routes = [{ match = '*', backend = 'local', profile = 'small' }]",
    );
    let card = include_str!("../../../profiles/cards/sqlite-classic.toml");
    let card = card.replace("name = \"sqlite", "name = 'small'\nnarrows = \"sqlite");
    let card = card.replace("120_000", "2000");
    std::fs::create_dir(install.path("cards")).unwrap();
    std::fs::write(install.path("cards/small.toml"), card).unwrap();
    let gateway = install.start().await;
    send_many(&gateway, None, 2500).await;
    let request = json!({ "QueueUrl": "q", "MaxNumberOfMessages": 3 });
    let consume = async |_| {
        let mut ids = Vec::new();
        loop {
            match gateway.try_call("ReceiveMessage", request.clone()).await {
                Ok(answer) => ids.extend(
                    answer["Messages"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|it| it["MessageId"].to_string()),
                ),
                Err((_, code)) => return (code == "OverLimit").then_some(ids).unwrap(),
            }
        }
    };
    let ids = futures::future::join_all((0..48).map(consume)).await.concat();
    assert_eq!(
        (ids.len(), ids.iter().collect::<std::collections::HashSet<_>>().len()),
        (2000, 2000)
    );
}

#[tokio::test]
async fn sigterm_answers_long_polls() {
    let mut gateway = start("queues = [{ name = 'q' }]").await;
    let poll = gateway.long_poll("q");
    gateway.until_parked("q", 1).await;
    let body = br#"{"QueueUrl":"q","MessageBody":"in flight","DelaySeconds":900}"#;
    let mut sending = begin_request(&gateway, "SendMessage", body.len(), &body[..9]).await;
    eventually(async || gateway.metric("qferry_connections").await == 2).await;
    let finish_sending = async {
        assert!(poll.await.unwrap().is_empty());
        tokio::io::AsyncWriteExt::write_all(&mut sending, &body[9..]).await.unwrap();
    };
    let (status, ()) = tokio::join!(gateway.process.terminate(), finish_sending);
    assert!(status.unwrap().success());
    gateway.restart().await;
    assert_eq!(gateway.attributes("q").await["ApproximateNumberOfMessagesDelayed"], "1");
}

async fn send_many(gateway: &Gateway, tenant: Option<&str>, count: usize) {
    let entry = |id: usize| json!({ "Id": id.to_string(), "MessageBody": "noise", "MessageGroupId": tenant });
    let batch = json!({ "QueueUrl": "q", "Entries": (0..10).map(entry).collect::<Vec<_>>() });
    let calls = futures::stream::iter(0..count / 10)
        .map(|_| gateway.call("SendMessageBatch", batch.clone()));
    assert_eq!(calls.buffer_unordered(32).count().await * 10, count);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quiet_tenant_is_served_ahead_of_a_backlog_of_100_000() {
    let gateway = start("queues = [{ name = 'q' }]").await;
    send_many(&gateway, Some("noisy"), 100_000).await;
    send_many(&gateway, None, 1000).await;
    let quiet = json!({ "QueueUrl": "q", "MessageBody": "quiet", "MessageGroupId": "quiet" });
    gateway.call("SendMessage", quiet).await;
    assert_eq!(gateway.visible("q").await, 101_001);
    assert!(bodies(&gateway.receive("q", 0).await).contains(&"quiet"));
}
