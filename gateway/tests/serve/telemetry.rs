//! What Prometheus and a trace collector are told.

use crate::harness::{config_for, eventually, start};
use crate::moves::fill_dead_letter_queue;
use crate::replicas::replicas;
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use qferry_servers::{Azurite, Postgres};
use serde_json::json;
use std::sync::Arc;

#[tokio::test]
async fn purges_dead_letters_and_depths_are_counted_apart() {
    let gateway = start("").await;
    fill_dead_letter_queue(&gateway, "q", "dead", 3).await;
    gateway.send("q", "purged").await;
    gateway.call("PurgeQueue", json!({ "QueueUrl": "q" })).await;
    gateway.send("q", "in flight").await;
    gateway.take("q", "in flight").await;
    eventually(async || gateway.scrape().await.contains("qferry_dead_letters{")).await;
    for (series, expected) in [
        (r#"qferry_purges_total{queue="q"}"#, 1),
        (r#"qferry_messages_total{queue="q",event="sent"}"#, 5),
        (r#"qferry_messages_total{queue="q",event="dead_lettered"}"#, 3),
        (r#"qferry_messages_total{queue="q",event="deleted"}"#, 0),
        (r#"qferry_queue_messages{queue="q",state="visible"}"#, 0),
        (r#"qferry_queue_messages{queue="q",state="in_flight"}"#, 1),
        (r#"qferry_dead_letters{queue="dead"}"#, 3),
        (r#"qferry_backend_duration_seconds_count{backend="local",calls="writes"}"#, 5),
        (r#"qferry_backend_failing{backend="local"}"#, 0),
    ] {
        let text = gateway.scrape().await;
        assert!(text.contains(&format!("\n{series} {expected}\n")), "{series} in {text}");
    }
}

#[tokio::test]
async fn a_queue_that_nobody_reads_shows_its_age_and_its_expiries() {
    let database = Postgres::start().unwrap();
    let [mut gateway] = replicas(&database, "").await;
    gateway.create("q", json!({})).await;
    for body in ["lost", "lost too", "old"] {
        gateway.send("q", body).await;
    }
    gateway.restart().await;
    let age = "WITH aged AS (
                   UPDATE qferry.small_envelopes SET sent_at = sent_at - 86400000000 *
                   CASE WHEN position('lost' IN envelope) > 0 THEN 5 ELSE 1 END RETURNING *)
               UPDATE qferry.messages m SET sent_at = aged.sent_at FROM aged WHERE aged.id = m.id";
    database.sql(age).unwrap();
    eventually(async || database.sql("SELECT count(*) FROM qferry.messages").unwrap() == "1").await;
    eventually(async || gateway.events("q", "expired").await == 2).await;
    let age = async || gateway.metric(r#"qferry_oldest_message_age_seconds{queue="q"}"#).await;
    eventually(async || (86_400..87_000).contains(&age().await)).await;
}

#[tokio::test]
async fn a_refusal_is_counted_by_its_reason_and_an_unknown_count_is_not_zero() {
    let azurite = Azurite::start().unwrap();
    let text = Azurite::connection_string(&azurite.origin);
    let settings = format!("{{ kind = 'queue-storage', connection_string = '{text}' }}");
    let gateway = start(&(config_for(&settings, "") + "metrics.cloud_depths = true")).await;
    gateway.create("q", json!({})).await;
    gateway.send("q", "1").await;
    gateway.try_send("q", &"x".repeat(100_000)).await.unwrap_err();
    let refusals = r#"qferry_refusals_total{profile="queue-storage-classic",reason="size"}"#;
    assert_eq!(gateway.metric(refusals).await, 1);
    let visible = r#"qferry_queue_messages{queue="q",state="visible"}"#;
    eventually(async || gateway.metric(visible).await == 1).await;
    let text = gateway.scrape().await;
    assert!(!text.contains("in_flight") && !text.contains("age_seconds{"), "{text}");

    let (_, shown) = gateway.admin("queues/q", None).await;
    assert!(shown["queue"]["in_flight"].is_null() && shown["queue"]["oldest_seconds"].is_null());
    let (status, why) = gateway.admin("queues/q/messages", None).await;
    assert!(status == 400 && why.to_string().contains("without claiming"), "{status} {why}");
}

#[tokio::test]
async fn queues_beyond_the_bound_share_one_label() {
    let gateway = start("metrics = { max_names = 2, names = ['q*'] }").await;
    for name in ["ignored", "q1", "q2", "q3", "q4"] {
        gateway.create(name, json!({})).await;
        gateway.send(name, "1").await;
    }
    for (label, sent) in [("q1", 1), ("q2", 1), ("(other)", 3)] {
        assert_eq!(gateway.events(label, "sent").await, sent, "{label}");
    }
    let text = gateway.scrape().await;
    assert!(!["ignored", "q3", "q4"].iter().any(|name| text.contains(name)), "{text}");
}

#[tokio::test]
async fn a_sampled_request_joins_its_callers_trace_and_its_span_has_no_body() {
    let exported = Arc::new(Mutex::new(Vec::<u8>::new()));
    let kept = Arc::clone(&exported);
    let collect = move |request: Request<Bytes>| {
        assert_eq!(request.uri().path(), "/v1/traces");
        kept.lock().extend(request.body());
        async { Some(reply(200, "")) }
    };
    let collector = serve(None, collect).await;
    let traces = format!("traces = {{ endpoint = '{collector}/v1/traces', sample_ratio = 0 }}");
    let mut gateway = start(&traces).await;
    gateway.create("orders", json!({})).await;
    let trace_id = b"0123456789abcdef";
    let request = gateway.http.post(&gateway.url).header("x-amz-target", "AmazonSQS.SendMessage");
    let parent = format!("00-{}-00f067aa0ba902b7-01", hex::encode(trace_id));
    let send = json!({ "QueueUrl": "orders", "MessageBody": "card 4242" }).to_string();
    assert_eq!(
        request.header("traceparent", parent).body(send).send().await.unwrap().status(),
        200
    );
    assert!(gateway.process.terminate().await.unwrap().success());

    let exported = String::from_utf8_lossy(&exported.lock()).into_owned();
    for part in ["0123456789abcdef", "SendMessage", "orders", "qferry"] {
        assert!(exported.contains(part), "{part} in {exported:?}");
    }
    assert!(!exported.contains("4242") && !exported.contains("CreateQueue"), "{exported:?}");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_call_and_no_stop() {
    let collector = serve(None, |_| std::future::pending()).await;
    let traces = format!("traces = {{ endpoint = '{collector}/v1/traces', sample_ratio = 1 }}");
    let mut gateway = start(&traces).await;
    // More than the exporter's queue holds.
    for _ in 0..3000 {
        gateway.call("ListQueues", json!({})).await;
    }
    assert!(gateway.process.terminate().await.unwrap().success());
}
