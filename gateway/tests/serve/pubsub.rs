//! The Pub/Sub adapter, on Google's emulator, with the replies that only the service gives injected.

use crate::harness::{Gateway, Install, arn, bodies, config_for, eventually, start};
use qferry_pubsub::{Client, Settings, proto};
use qferry_servers::{Postgres, PubSub};
use serde_json::{Value, json};
use std::time::Duration;

const RESOURCE_EXHAUSTED: u8 = 8;
const PERMISSION_DENIED: u8 = 7;
const UNAVAILABLE: u8 = 14;

pub async fn with_queue() -> (PubSub, Gateway) {
    let broker = PubSub::start().unwrap();
    let gateway = start(&config_for(&broker.settings(), "")).await;
    gateway.create("q", json!({})).await;
    (broker, gateway)
}

pub fn direct(broker: &PubSub) -> Client {
    let settings = json!({ "project": "test", "endpoint": broker.endpoint });
    serde_json::from_value::<Settings>(settings).unwrap().client(Default::default()).unwrap()
}

/// The one subscription of the queue.
pub async fn subscription(broker: &PubSub, queue: &str) -> proto::Subscription {
    let (_, all) = direct(broker).list().await.unwrap();
    all.into_iter().find(|one| one.name.contains(&format!("/qferry-{queue}-"))).unwrap()
}

pub fn redrive_after_five(queue: &str) -> Value {
    json!({ "RedrivePolicy": json!({ "deadLetterTargetArn": arn(queue), "maxReceiveCount": 5 }).to_string() })
}

#[tokio::test]
async fn throttling_is_waited_out_and_a_send_of_unknown_effect_is_not_repeated() {
    let (broker, gateway) = with_queue().await;
    broker
        .command(&format!("next Publish {}", format!("{RESOURCE_EXHAUSTED} ").repeat(6)))
        .unwrap();
    gateway.send("q", "throttled").await;
    gateway.delete("q", &gateway.take("q", "throttled").await).await;

    broker.command("next Publish lose").unwrap();
    assert_eq!(gateway.try_send("q", "unknown").await.unwrap_err().0, 503);
    assert_eq!(broker.calls("Publish").unwrap(), 8);
    let message = gateway.take("q", "unknown").await;

    broker.command(&format!("next Acknowledge {UNAVAILABLE} lose")).unwrap();
    gateway.delete("q", &message).await;
    assert_eq!(broker.calls("Acknowledge").unwrap(), 4);

    broker.command(&format!("next Publish {PERMISSION_DENIED}")).unwrap();
    assert_eq!(gateway.try_send("q", "denied").await.unwrap_err().0, 500);
    assert!(gateway.log().contains("Publish: PermissionDenied"));
}

#[tokio::test]
async fn a_long_poll_outlasts_pulls_that_are_empty_or_never_answered() {
    let (broker, gateway) = with_queue().await;
    gateway.send("q", "backlog").await;
    broker.command("next Pull empty stall empty").unwrap();
    gateway.take("q", "backlog").await;
    assert_eq!(gateway.metric("qferry_backend_failures_total{backend=\"main\"}").await, 0);
}

#[tokio::test]
async fn a_message_whose_timeout_could_not_be_set_is_not_handed_out() {
    let (broker, gateway) = with_queue().await;
    gateway.send("q", "one").await;
    broker.command(&format!("next ModifyAckDeadline {UNAVAILABLE}")).unwrap();
    assert_eq!(
        gateway.try_call("ReceiveMessage", json!({ "QueueUrl": "q" })).await.unwrap_err().0,
        503
    );
    gateway.take("q", "one").await;
}

#[tokio::test]
async fn long_polls_share_pulls_and_nothing_is_fetched_ahead() {
    let (broker, gateway) = with_queue().await;
    let poll = json!({ "QueueUrl": "q", "WaitTimeSeconds": 3 });
    futures::future::join_all((0..200).map(|_| gateway.call("ReceiveMessage", poll.clone()))).await;
    let pulls = broker.calls("Pull").unwrap();
    assert!(pulls < 50, "200 polls took {pulls} pulls");
    assert_eq!(gateway.native_calls("Pull").await, pulls);

    for body in ["1", "2", "3"] {
        gateway.send("q", body).await;
    }
    assert_eq!(gateway.call("ReceiveMessage", poll).await["Messages"].as_array().unwrap().len(), 1);
    let name = subscription(&broker, "q").await.name;
    let left =
        direct(&broker).pull(name.rsplit('/').next().unwrap(), 10, Duration::from_secs(20)).await;
    assert_eq!(left.unwrap().len(), 2);
}

#[tokio::test]
async fn a_foreign_message_is_set_aside_and_blocks_nothing() {
    let (broker, gateway) = with_queue().await;
    let (client, name) = (direct(&broker), subscription(&broker, "q").await.name);
    let foreign = proto::PubsubMessage { data: "not ours".into(), ..Default::default() };
    client.publish(name.rsplit('/').next().unwrap(), vec![foreign]).await.unwrap();
    gateway.send("q", "ours").await;
    gateway.take("q", "ours").await;
    assert_eq!(gateway.events("q", "set_aside").await, 1);
    let kept = client.pull("qferry-set-aside", 10, Duration::from_secs(20)).await.unwrap();
    assert_eq!(kept[0].message.as_ref().unwrap().data, "not ours");
}

#[tokio::test]
async fn dead_letters_can_be_driven_back_and_must_stay_on_the_backend() {
    let broker = PubSub::start().unwrap();
    let routes =
        "routes = [{ match = 'far', backend = 'local' }, { match = '*', backend = 'main' }]";
    let gateway = start(&format!("backends.main = {}\n{routes}", broker.settings())).await;
    gateway.create("far", json!({})).await;
    let far = json!({ "QueueName": "q", "Attributes": redrive_after_five("far") });
    assert_eq!(gateway.refused("CreateQueue", far).await, "UnsupportedOperation");

    gateway.create("dead", json!({})).await;
    gateway.create("q", redrive_after_five("dead")).await;
    gateway.send("q", "poison").await;
    for _ in 0..5 {
        gateway.hide("q", &gateway.take("q", "poison").await, 0).await;
    }
    assert!(gateway.receive("q", 0).await.is_empty());
    // The emulator keeps a dead letter in its source too, and would forward it again.
    gateway.call("PurgeQueue", json!({ "QueueUrl": "q" })).await;
    gateway.call("StartMessageMoveTask", json!({ "SourceArn": arn("dead") })).await;
    assert_eq!(gateway.take("q", "poison").await["Attributes"]["ApproximateReceiveCount"], "1");
}

#[tokio::test]
async fn a_dead_letter_queue_that_is_created_again_gets_the_dead_letters() {
    let (broker, gateway) = with_queue().await;
    gateway.create("dead", json!({})).await;
    let policy = json!({ "QueueUrl": "q", "Attributes": redrive_after_five("dead") });
    gateway.call("SetQueueAttributes", policy).await;
    let target =
        async || subscription(&broker, "q").await.dead_letter_policy.unwrap().dead_letter_topic;
    let first = target().await;
    gateway.call("DeleteQueue", json!({ "QueueUrl": "dead" })).await;
    gateway.create("dead", json!({})).await;
    assert_ne!(target().await, first);
}

#[tokio::test]
async fn only_owned_resources_are_touched() {
    let (broker, gateway) = with_queue().await;
    let theirs = qferry_pubsub::Wanted { name: "theirs".into(), ..Default::default() };
    direct(&broker).ensure(&theirs).await.unwrap();
    gateway.call("DeleteQueue", json!({ "QueueUrl": "q" })).await;
    let (topics, subscriptions) = direct(&broker).list().await.unwrap();
    let topics: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
    assert_eq!(topics, ["projects/test/topics/qferry-owner", "projects/test/topics/theirs"]);
    assert_eq!(subscriptions.len(), 1);

    let stranger = Install::new(&config_for(&broker.settings(), ""));
    assert!(stranger.refusal_to_start().await.contains("belongs to control store"));
}

#[tokio::test]
async fn validate_names_a_missing_permission_and_a_drifted_setting() {
    let (broker, gateway) = with_queue().await;
    assert_eq!(gateway.install.validate_online().0, 0);
    let found = subscription(&broker, "q").await;
    let changed = proto::Subscription { expiration_policy: None, ..found.clone() };
    direct(&broker).update(&found, changed).await.unwrap();
    broker.command("deny pubsub.topics.delete").unwrap();
    let (code, printed) = gateway.install.validate_online();
    assert_eq!(code, 1);
    for finding in ["pubsub.topics.delete is missing", "will be deleted when idle", "2 errors"] {
        assert!(printed.contains(finding), "{printed}");
    }
}

#[tokio::test]
async fn estimated_counts_add_up_across_replicas_and_restarts() {
    let (broker, control) = (PubSub::start().unwrap(), Postgres::start().unwrap());
    let config =
        control.control_config("control", &broker.settings(), "tolerate = ['estimated-counts']");
    let (mut a, b) = (start(&config).await, start(&config).await);
    let counts_are = async |gateway: &Gateway, expected: [&str; 2]| {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        eventually(async || {
            let attributes = gateway.attributes("q").await;
            names.map(|name| &attributes[name]) == expected
        })
        .await;
    };
    a.create("q", json!({ "VisibilityTimeout": "600" })).await;
    for body in ["1", "2", "3"] {
        a.send("q", body).await;
    }
    counts_are(&b, ["3", "0"]).await;
    let held = b.receive("q", 20).await;
    assert_eq!(bodies(&held).len(), 3);
    a.delete("q", &held[0]).await;
    a.hide("q", &held[1], 0).await;
    counts_are(&b, ["1", "1"]).await;
    a.restart().await;
    counts_are(&a, ["1", "1"]).await;
    b.call("PurgeQueue", json!({ "QueueUrl": "q" })).await;
    counts_are(&a, ["0", "0"]).await;
}
