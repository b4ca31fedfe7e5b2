//! Changes to declared queues, topics and subscriptions.

use crate::harness::{Api, Gateway, eventually, start};
use crate::replicas::replicas;
use crate::sns_client::{Endpoint, TOPIC};
use qferry_conformance::{Credentials, sqs_client_with};
use qferry_servers::Postgres;
use serde_json::{Value, json};
use std::time::Duration;

fn queue(rest: &str) -> String {
    format!("queues = [{{ name = 'q', {rest} }}]\n")
}

fn topic(subscriptions: &str) -> String {
    format!("topics = [{{ name = 't', subscriptions = [{subscriptions}] }}]\n")
}

async fn tags(api: &Api) -> Value {
    api.call("ListQueueTags", json!({ "QueueUrl": "q" })).await["Tags"].take()
}

async fn set(api: &Api, attributes: Value) {
    api.call("SetQueueAttributes", json!({ "QueueUrl": "q", "Attributes": attributes })).await;
}

async fn is_subscribed(api: &Api, endpoint: &str) -> bool {
    api.sns("ListSubscriptionsByTopic", &[]).await.to_string().contains(endpoint)
}

async fn restart_with(gateway: &mut Gateway, config: &str) {
    gateway.process.terminate().await.unwrap();
    gateway.install.configure(config);
    gateway.restart().await;
}

#[tokio::test]
async fn a_restart_applies_what_changed_and_leaves_what_clients_set() {
    let before = "attributes = { VisibilityTimeout = 60, DelaySeconds = 5, MaximumMessageSize = 2048 }, \
                  tags = { team = 'a', gone = 'x', kept = 'x' }";
    let mut gateway =
        start(&(queue(before) + &topic("{ protocol = 'sqs', endpoint = 'q' }"))).await;
    set(&gateway, json!({ "MaximumMessageSize": "4096", "ReceiveMessageWaitTimeSeconds": "1" }))
        .await;
    gateway.call("TagQueue", json!({ "QueueUrl": "q", "Tags": { "kept": "y", "own": "z" } })).await;

    let after = "attributes = { VisibilityTimeout = 90, MaximumMessageSize = 2048 }, tags = { team = 'b', kept = 'x' }";
    restart_with(&mut gateway, &(queue(after) + &topic(""))).await;
    let attributes = gateway.attributes("q").await;
    let names = [
        "VisibilityTimeout",
        "DelaySeconds",
        "MaximumMessageSize",
        "ReceiveMessageWaitTimeSeconds",
    ];
    assert_eq!(names.map(|name| &attributes[name]), ["90", "0", "4096", "1"]);
    assert_eq!(tags(&gateway).await, json!({ "team": "b", "kept": "y", "own": "z" }));
    gateway.publish("too late").await;
    eventually(async || !is_subscribed(&gateway, ":q").await).await;
    assert_eq!(gateway.visible("q").await, 0);

    // Nothing is deleted or reset when its whole declaration goes.
    restart_with(&mut gateway, "").await;
    assert_eq!(gateway.attributes("q").await["VisibilityTimeout"], "90");
    gateway.sns("GetTopicAttributes", &[]).await;
}

#[tokio::test]
async fn a_reload_changes_a_topic_and_its_subscription_and_declares_a_clients_queue() {
    let config = |queue_has: &str, topic_has: &str, subscription_has: &str| {
        let subscription = format!("{{ protocol = 'sqs', endpoint = 'q', {subscription_has} }}");
        format!(
            "{queue_has}topics = [{{ name = 't', {topic_has}, subscriptions = [{subscription}] }}]"
        )
    };
    let filter = "attributes.FilterPolicy = { kind = ['none'] }";
    let gateway = start(&config("", "attributes.DisplayName = 'one'", filter)).await;
    gateway.create("q", json!({ "VisibilityTimeout": "7" })).await;
    let declared = queue("attributes.VisibilityTimeout = 8");
    gateway
        .reload(&config(&declared, "tags.team = 'a'", "attributes.RawMessageDelivery = true"))
        .await;
    gateway.until_logged("set attribute RawMessageDelivery of the sqs subscription").await;
    gateway.publish("raw").await;
    gateway.take("q", "raw").await;
    assert_eq!(gateway.attributes("q").await["VisibilityTimeout"], "8");
    assert!(!gateway.sns("GetTopicAttributes", &[]).await.to_string().contains("\"one\""));
    assert!(gateway.sns("ListTagsForResource", &[]).await.to_string().contains("team"));
}

#[tokio::test]
async fn a_removed_subscription_delivers_what_it_holds_before_it_ends() {
    let mut endpoint = Endpoint::start().await;
    let retries = "{ numRetries = 100, minDelayTarget = 1, maxDelayTarget = 1 }";
    let subscription = format!(
        "{{ protocol = 'http', endpoint = '{}', attributes.DeliveryPolicy.healthyRetryPolicy = {retries} }}",
        endpoint.url
    );
    let gateway = start(&topic(&subscription)).await;
    gateway.follow(&endpoint.next_json().await["SubscribeURL"]).await;
    // These failures outlast the wait for late publishes.
    endpoint.statuses.lock().extend([503; 30]);
    gateway.publish("held").await;
    gateway.reload(&topic("")).await;
    gateway.until_logged("drain the http subscription").await;
    gateway.publish("too late").await;
    for _ in 0..31 {
        assert_eq!(endpoint.next_json().await["Message"], "held");
    }
    eventually(async || !is_subscribed(&gateway, &endpoint.url).await).await;
    assert!(endpoint.is_quiet());
}

#[tokio::test]
async fn a_shorter_retention_waits_until_it_would_expire_nothing() {
    let gateway = start(&queue("")).await;
    gateway.send("q", "old").await;
    // This is the shortest retention that SQS has.
    tokio::time::sleep(Duration::from_secs(60)).await;
    gateway.reload(&queue("attributes = { MessageRetentionPeriod = 60, DelaySeconds = 1 }")).await;
    eventually(async || gateway.metric("qferry_declarations_waiting").await == 1).await;
    let attributes = gateway.attributes("q").await;
    assert_eq!(
        [&attributes["MessageRetentionPeriod"], &attributes["DelaySeconds"]],
        ["345600", "1"]
    );
    assert!(gateway.log().contains("a shorter MessageRetentionPeriod is not applied"));

    gateway.delete("q", &gateway.take("q", "old").await).await;
    eventually(async || gateway.metric("qferry_declarations_waiting").await == 0).await;
    assert_eq!(gateway.attributes("q").await["MessageRetentionPeriod"], "60");
}

#[tokio::test]
async fn an_old_replica_undoes_nothing_until_the_rollback_is_complete() {
    let database = Postgres::start().unwrap();
    let timeout = |seconds| queue(&format!("attributes.VisibilityTimeout = {seconds}"));
    let [mut old] = replicas(&database, &timeout(1)).await;
    let [mut new] = replicas(&database, &timeout(2)).await;
    old.restart().await;
    assert_eq!(old.attributes("q").await["VisibilityTimeout"], "2");
    assert_eq!(old.metric("qferry_declarations_waiting").await, 1);
    new.process.terminate().await.unwrap();
    eventually(async || old.attributes("q").await["VisibilityTimeout"] == "1").await;
}

#[tokio::test]
async fn a_store_with_no_record_of_declarations_is_left_as_it_is_at_first() {
    let database = Postgres::start().unwrap();
    let [mut gateway] = replicas(&database, "").await;
    gateway.create("q", json!({ "VisibilityTimeout": "7" })).await;
    database.sql("DELETE FROM qferry_control.notes WHERE name LIKE 'declarations/%'").unwrap();
    let config = |rest| database.config(None) + &queue(rest);
    restart_with(&mut gateway, &config("attributes.VisibilityTimeout = 8")).await;
    assert_eq!(gateway.attributes("q").await["VisibilityTimeout"], "7");
    assert!(gateway.log().contains("its VisibilityTimeout differs from its declaration"));
    restart_with(&mut gateway, &config("attributes.VisibilityTimeout = 9")).await;
    assert_eq!(gateway.attributes("q").await["VisibilityTimeout"], "9");
}

#[tokio::test]
async fn a_replica_with_the_old_file_delivers_a_newly_declared_subscription() {
    let database = Postgres::start().unwrap();
    let key = "credentials = [{ access_key_id = 'admin', secret_access_key = 'admin-secret' }]\n";
    let config =
        |subscriptions| format!("sns.backend = 'main'\n{key}{}{}", queue(""), topic(subscriptions));
    let [old] = replicas(&database, &config("")).await;
    let [mut new] = replicas(&database, &config("{ protocol = 'sqs', endpoint = 'q' }")).await;
    new.process.terminate().await.unwrap();
    old.publish("1").await;
    let client = sqs_client_with(&old.url, &Credentials::new("admin", "admin-secret"));
    let received = client.receive_message().queue_url("q").wait_time_seconds(20).send().await;
    assert_eq!(received.unwrap().messages().len(), 1);
}

#[tokio::test]
async fn an_archive_that_holds_messages_is_not_removed() {
    let config = |rest| format!("topics = [{{ name = 't.fifo', {rest} }}]");
    let gateway = start(&config("attributes.ArchivePolicy.MessageRetentionPeriod = 2")).await;
    let arn = ("TopicArn", &*format!("{TOPIC}.fifo"));
    let message = [arn, ("Message", "1"), ("MessageGroupId", "g"), ("MessageDeduplicationId", "1")];
    gateway.sns("Publish", &message).await;
    let attributes = async || gateway.sns("GetTopicAttributes", &[arn]).await.to_string();

    gateway.reload(&config("attributes.ArchivePolicy.MessageRetentionPeriod = 1")).await;
    gateway.until_logged("set attribute ArchivePolicy").await;
    gateway.reload(&config("")).await;
    gateway.until_logged("a shorter ArchivePolicy is not applied").await;
    assert!(attributes().await.contains(r#"MessageRetentionPeriod\":1"#));
}
