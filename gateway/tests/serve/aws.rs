//! The `aws` adapter beside direct clients. The origin is a second gateway, or moto.

use crate::harness::{Api, Gateway, arn, bodies, config_for, eventually, redrive_to, start};
use crate::relocation::{begin, report, succeed, with_far};
use qferry_conformance::sqs_client;
use qferry_servers::{Moto, aws_settings};
use serde_json::json;

const KEY: &str = "KmsMasterKeyId";

pub async fn before(origin: &str, more: &str) -> Gateway {
    start(&format!("{more}\n{}", config_for(&aws_settings(origin), ""))).await
}

async fn is_transparent(origin: &str) {
    let gateway = before(origin, &format!("encryption.key = '{}'", "11".repeat(32))).await;
    let direct = sqs_client(origin);
    for queue in ["jobs", "jobs.fifo"] {
        gateway.create(queue, json!({})).await;
        let url = direct.get_queue_url().queue_name(queue).send().await.unwrap().queue_url.unwrap();
        let group = queue.ends_with(".fifo").then(|| "g".to_owned());
        let attributes = json!({ "n": { "DataType": "Number", "StringValue": "7" } });
        let request = json!({
            "QueueUrl": queue, "MessageBody": "through", "MessageGroupId": group,
            "MessageAttributes": attributes
        });
        let sent = gateway.call("SendMessage", request).await;
        let receive = direct.receive_message().queue_url(&url).message_attribute_names("All");
        let found = receive.wait_time_seconds(10).send().await.unwrap().messages.unwrap().remove(0);
        assert_eq!(
            (found.body(), found.message_id()),
            (Some("through"), sent["MessageId"].as_str())
        );
        assert_eq!(found.md5_of_message_attributes(), sent["MD5OfMessageAttributes"].as_str());
        let delete = direct.delete_message().queue_url(&url);
        delete.set_receipt_handle(found.receipt_handle).send().await.unwrap();

        let send = direct.send_message().queue_url(&url).message_body("direct");
        let send = send.set_message_group_id(group.clone()).set_message_deduplication_id(group);
        let sent = send.send().await.unwrap();
        let first = gateway.take(queue, "direct").await;
        gateway.hide(queue, &first, 0).await;
        let second = gateway.take(queue, "direct").await;
        assert_eq!(second["MessageId"].as_str(), sent.message_id());
        assert_eq!(second["MD5OfBody"].as_str(), sent.md5_of_message_body());
        assert_eq!(second["Attributes"]["ApproximateReceiveCount"], "2");
        assert_eq!(second["Attributes"]["SentTimestamp"], first["Attributes"]["SentTimestamp"]);
        gateway.delete(queue, &second).await;

        gateway.call("DeleteQueue", json!({ "QueueUrl": queue })).await;
        assert!(direct.get_queue_url().queue_name(queue).send().await.is_err());
    }
}

#[tokio::test]
async fn direct_clients_share_a_queue_on_a_second_gateway() {
    is_transparent(&start("").await.url).await;
}

#[tokio::test]
async fn direct_clients_share_a_queue_on_moto() {
    is_transparent(&Moto::start().unwrap().endpoint).await;
}

#[tokio::test]
async fn a_queue_that_is_not_ours_is_neither_changed_nor_deleted() {
    let origin = start("cooldowns = false").await;
    let gateway = before(&origin.url, "").await;
    origin.create("theirs", json!({ "VisibilityTimeout": "77" })).await;
    let refusal = gateway.refused("CreateQueue", json!({ "QueueName": "theirs" })).await;
    assert_eq!(refusal, "UnsupportedOperation");
    assert_eq!(origin.attributes("theirs").await["VisibilityTimeout"], "77");

    gateway.create("replaced", json!({})).await;
    origin.call("DeleteQueue", json!({ "QueueUrl": "replaced" })).await;
    origin.create("replaced", json!({})).await;
    origin.send("replaced", "kept").await;
    gateway.call("DeleteQueue", json!({ "QueueUrl": "replaced" })).await;
    origin.take("replaced", "kept").await;
}

#[tokio::test]
async fn the_origins_redrive_follows_the_policy_here() {
    let origin = start("").await;
    let gateway = before(&origin.url, "").await;
    gateway.create("dead", json!({})).await;
    gateway.create("jobs", redrive_to("dead")).await;
    assert!(
        origin.attributes("jobs").await["RedrivePolicy"].as_str().unwrap().contains(&arn("dead"))
    );
    let off = json!({ "QueueUrl": "jobs", "Attributes": { "RedrivePolicy": "" } });
    gateway.call("SetQueueAttributes", off).await;
    assert_eq!(origin.attributes("jobs").await.get("RedrivePolicy"), None);
}

/// The dead letters are encrypted where they come from, and share their senders' dedup id.
#[tokio::test]
async fn what_is_ingested_arrives_in_plain_text_in_order_and_once() {
    let origin = start("").await;
    let config = format!(
        "encryption.key = '{}'\nbackends.main = {}\n\
         routes = [{{ match = 'dead*', backend = 'main' }}, {{ match = '*', backend = 'local' }}]",
        "11".repeat(32),
        aws_settings(&origin.url),
    );
    let gateway = start(&config).await;
    gateway.create("dead.fifo", json!({})).await;
    let sent = ["a", "b", "a"];
    for (number, body) in sent.into_iter().enumerate() {
        let source = format!("source-{number}.fifo");
        gateway.create(&source, redrive_to("dead.fifo")).await;
        gateway.send(&source, body).await;
        fail_once(&gateway, &source, body).await;
        eventually(async || origin.visible("dead.fifo").await > number as u64).await;
    }
    assert_eq!(bodies(&origin.receive("dead.fifo", 5).await), sent);
}

async fn fail_once(api: &Api, queue: &str, body: &str) {
    api.hide(queue, &api.take(queue, body).await, 0).await;
    assert_eq!(api.receive(queue, 0).await.len(), 0);
}

#[tokio::test]
async fn an_outage_is_a_503_and_a_receipt_outlasts_it() {
    let mut origin = start("").await;
    let gateway = before(&origin.url, "").await;
    gateway.create("jobs", json!({})).await;
    gateway.send("jobs", "held").await;
    let held = gateway.take("jobs", "held").await;
    origin.process.kill().await.unwrap();
    assert_eq!(gateway.try_send("jobs", "refused").await.unwrap_err().0, 503);
    assert_eq!(gateway.install.validate_online().0, 1);
    origin.restart().await;
    gateway.delete("jobs", &held).await;
    assert_eq!(origin.attributes("jobs").await["ApproximateNumberOfMessagesNotVisible"], "0");
    assert_eq!(gateway.install.validate_online().0, 0);
}

async fn set(gateway: &Gateway, queue: &str, attributes: serde_json::Value) {
    gateway
        .call("SetQueueAttributes", json!({ "QueueUrl": queue, "Attributes": attributes }))
        .await;
}

#[tokio::test]
async fn a_queues_key_is_the_one_that_sqs_uses() {
    let origin = start("").await;
    let gateway = before(&origin.url, "").await;
    let at_origin = async || {
        let all = origin.attributes("jobs").await;
        json!([all[KEY], all["KmsDataKeyReusePeriodSeconds"], all["SqsManagedSseEnabled"]])
    };
    gateway.create("jobs", json!({ KEY: "alias/one" })).await;
    assert_eq!(at_origin().await, json!(["alias/one", "300", "false"]));
    set(&gateway, "jobs", json!({ KEY: "alias/two", "KmsDataKeyReusePeriodSeconds": "60" })).await;
    assert_eq!(at_origin().await, json!(["alias/two", "60", "false"]));
    set(&gateway, "jobs", json!({ "SqsManagedSseEnabled": "true" })).await;
    let managed = at_origin().await;
    assert_eq!([&managed[0], &managed[2]], [&json!(null), &json!("true")]);

    set(&origin, "jobs", json!({ KEY: "alias/theirs" })).await;
    set(&gateway, "jobs", json!({ "VisibilityTimeout": "31" })).await;
    assert_eq!(at_origin().await[0], "alias/theirs", "a key that was set at SQS is left alone");
}

#[tokio::test]
async fn an_adopted_queue_keeps_its_key_and_follows_a_larger_size() {
    let origin = start("").await;
    let gateway = before(&origin.url, "").await;
    origin.create("jobs", json!({ KEY: "alias/theirs", "MaximumMessageSize": "1024" })).await;
    succeed(&gateway, &["import", "--from", "main"]).await;
    for key in ["alias/other", ""] {
        let change = json!({ "QueueUrl": "jobs", "Attributes": { KEY: key } });
        assert_eq!(gateway.refused("SetQueueAttributes", change).await, "UnsupportedOperation");
    }
    set(&gateway, "jobs", json!({ "MaximumMessageSize": "4096" })).await;
    gateway.send("jobs", &"x".repeat(4096)).await;
    assert_eq!(origin.attributes("jobs").await[KEY], "alias/theirs");
}

#[tokio::test]
async fn a_queue_with_a_key_does_not_move_into_an_sqs_queue_that_lacks_it() {
    let origin = start("").await;
    let gateway = start(&with_far(&aws_settings(&origin.url))).await;
    origin.create("jobs", json!({})).await;
    gateway.create("jobs", json!({ KEY: "alias/ours" })).await;
    begin(&gateway, "jobs", "far").await;
    eventually(async || report(&gateway, "jobs").await.to_string().contains(KEY)).await;
    gateway.send("jobs", "stays").await;
    assert_eq!(origin.visible("jobs").await, 0);
}

#[tokio::test]
async fn high_throughput_is_turned_on_and_off_at_sqs() {
    let origin = start("").await;
    let gateway = before(&origin.url, "").await;
    let mode = |scope, limit| json!({ "DeduplicationScope": scope, "FifoThroughputLimit": limit });
    let limit = async || origin.attributes("jobs.fifo").await["FifoThroughputLimit"].take();
    gateway.create("jobs.fifo", mode("messageGroup", "perMessageGroupId")).await;
    assert_eq!(limit().await, "perMessageGroupId");
    set(&gateway, "jobs.fifo", mode("queue", "perQueue")).await;
    assert_eq!(limit().await, "perQueue");
}
