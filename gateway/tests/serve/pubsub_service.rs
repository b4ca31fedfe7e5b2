//! The Pub/Sub adapter under what Google documents of the service: slow pulls, a limit on streams,
//! cached not-founds, quotas, and topics that drop what no subscription takes.

use crate::harness::{Gateway, bodies, config_for, eventually, start};
use crate::pubsub::{direct, redrive_after_five, subscription, with_queue};
use crate::relocation::{begin, report, until};
use qferry_pubsub::proto;
use qferry_servers::PubSub;
use serde_json::{Value, json};

const LOST: &str = "qferry_backend_level{backend=\"main\",level=\"lost_subscriptions\"}";

/// A queue with a redrive policy, so that Pub/Sub counts its deliveries.
async fn with_counted_queue() -> (PubSub, Gateway) {
    let (broker, gateway) = with_queue().await;
    gateway.create("counted", redrive_after_five("q")).await;
    (broker, gateway)
}

fn receive_count(message: &Value) -> &Value {
    &message["Attributes"]["ApproximateReceiveCount"]
}

#[tokio::test]
async fn a_pull_that_takes_four_seconds_delivers_its_message_once() {
    let (broker, gateway) = with_counted_queue().await;
    broker.command("slow 1 4s").unwrap();
    gateway.send("counted", "slow").await;
    assert_eq!(receive_count(&gateway.take("counted", "slow").await), "1");
}

#[tokio::test]
async fn rare_short_polls_get_the_messages_of_slow_pulls_and_none_is_counted_unseen() {
    let (broker, gateway) = with_counted_queue().await;
    broker.command("slow 1 4s").unwrap();
    gateway.send("counted", "slow").await;
    assert_eq!(gateway.receive("counted", 0).await.len(), 0);
    // The pull brings the message after its receive has left, so the gateway gives it back.
    eventually(async || broker.calls("Acknowledge").unwrap() == 1).await;
    let found = gateway.receive("counted", 0).await;
    assert_eq!((bodies(&found), receive_count(&found[0])), (vec!["slow"], &json!("1")));
}

#[tokio::test]
async fn a_message_that_is_purged_while_a_pull_has_it_stays_purged() {
    let (broker, gateway) = with_counted_queue().await;
    broker.command("slow 1 4s").unwrap();
    gateway.send("counted", "purged").await;
    assert_eq!(gateway.receive("counted", 0).await.len(), 0);
    gateway.call("PurgeQueue", json!({ "QueueUrl": "counted" })).await;
    eventually(async || broker.calls("ModifyAckDeadline").unwrap() == 1).await;
    gateway.send("counted", "later").await;
    gateway.take("counted", "later").await;
}

#[tokio::test]
async fn a_move_copies_a_backlog_that_only_slow_pulls_bring() {
    let (broker, gateway) = with_queue().await;
    broker.command("slow 1 3s").unwrap();
    for body in ["1", "2", "3"] {
        gateway.send("q", body).await;
    }
    begin(&gateway, "q", "local").await;
    until(&gateway, "q", "copied", 3).await;
    // The probe that shows that pulls still deliver is acknowledged, and is no message of the queue.
    let acknowledged = broker.calls("Acknowledge").unwrap();
    eventually(async || broker.calls("Acknowledge").unwrap() > acknowledged).await;
    assert_eq!([gateway.visible("q").await, gateway.events("q", "set_aside").await], [3, 0]);
}

#[tokio::test]
async fn a_move_does_not_take_pulls_that_never_answer_for_an_empty_subscription() {
    let (broker, gateway) = with_queue().await;
    gateway.send("q", "backlog").await;
    broker.command(&format!("next Pull {}", "stall ".repeat(100))).unwrap();
    begin(&gateway, "q", "local").await;
    // The move gives up after nine probes, which is longer than one `eventually` waits.
    eventually(async || broker.calls("Publish").unwrap() > 5).await;
    eventually(async || report(&gateway, "q").await["paused"].to_string().contains("probe")).await;
}

#[tokio::test]
async fn sends_fail_once_the_subscription_has_gone_and_work_when_it_is_back() {
    let (broker, gateway) = with_queue().await;
    gateway.send("q", "before").await;
    let subscription = subscription(&broker, "q").await.name;
    let request = proto::DeleteSubscriptionRequest { subscription };
    let method = "/google.pubsub.v1.Subscriber/DeleteSubscription";
    direct(&broker).connection.call::<_, ()>(method, "", request).await.unwrap();
    eventually(async || gateway.try_send("q", "dropped").await.is_err()).await;
    assert_eq!(gateway.try_send("q", "dropped").await.unwrap_err().0, 500);
    eventually(async || gateway.scrape().await.contains(&format!("{LOST} 1"))).await;

    let change = json!({ "QueueUrl": "q", "Attributes": { "VisibilityTimeout": "31" } });
    gateway.call("SetQueueAttributes", change).await;
    eventually(async || gateway.try_send("q", "after").await.is_ok()).await;
    assert!(bodies(&gateway.receive("q", 20).await).contains(&"after"));
    eventually(async || gateway.scrape().await.contains(&format!("{LOST} 0"))).await;
}

#[tokio::test]
async fn more_polled_queues_than_a_connection_has_streams_hold_up_no_send() {
    let (broker, gateway) = with_queue().await;
    let names: Vec<_> = (0..150).map(|number| format!("idle{number}")).collect();
    futures::future::join_all(names.iter().map(|name| gateway.create(name, json!({})))).await;
    let _polls: Vec<_> = names.iter().map(|name| gateway.long_poll(name)).collect();
    eventually(async || broker.command("open Pull").unwrap().parse::<u32>().unwrap() >= 150).await;
    gateway.send("q", "through").await;
    gateway.delete("q", &gateway.take("q", "through").await).await;
}

#[tokio::test]
async fn a_new_backend_and_a_new_queue_work_though_google_does_not_find_them_at_first() {
    let broker = PubSub::start().unwrap();
    broker.command("lag 2s").unwrap();
    let gateway = start(&config_for(&broker.settings(), "")).await;
    gateway.create("q", json!({})).await;
    gateway.send("q", "first").await;
    gateway.take("q", "first").await;
}

#[tokio::test]
async fn a_spent_administrator_quota_stops_neither_messages_nor_readiness() {
    let (broker, gateway) = with_queue().await;
    broker.command("exhaust").unwrap();
    let before = broker.calls("GetTopic").unwrap();
    let probes = (0..200).map(|_| gateway.get("/readyz"));
    let answers = futures::future::join_all(probes).await;
    assert!(answers.iter().all(|(status, _)| *status == 200));
    let calls = broker.calls("GetTopic").unwrap() - before;
    assert!(calls < 50, "200 probes took {calls} calls");
    gateway.send("q", "through").await;
    gateway.delete("q", &gateway.take("q", "through").await).await;
    let unchecked = "qferry_backend_level{backend=\"main\",level=\"unchecked_subscriptions\"} 1";
    eventually(async || gateway.scrape().await.contains(unchecked)).await;
}
