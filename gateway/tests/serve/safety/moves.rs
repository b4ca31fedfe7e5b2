//! Moves from SQS, where the origin is a second gateway.

use super::{in_front_of, until_phase};
use crate::harness::{Api, Gateway, arn, eventually, start};
use crate::relocation::{begin, report, succeed};
use crate::stub::{reply, serve};
use bytes::Bytes;
use futures::future::join_all;
use http::{Request, Response};
use parking_lot::Mutex;
use qferry_servers::{Postgres, Relay};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

fn action_of(request: &Request<Bytes>) -> String {
    request.headers()["x-amz-target"].to_str().unwrap().replace("AmazonSQS.", "")
}

async fn pass_on(origin: &Api, request: Request<Bytes>) -> Option<Response<Bytes>> {
    let answer = origin.post(&action_of(&request), request.into_body()).await;
    Some(reply(answer.status().as_u16(), answer.bytes().await.unwrap()))
}

async fn assert_five_arrive_unreceived(gateway: &Gateway) {
    let mut counts = Vec::new();
    eventually(async || {
        assert_eq!(gateway.visible("dead").await, 0);
        for message in gateway.receive("q", 1).await {
            counts.push(message["Attributes"]["ApproximateReceiveCount"].clone());
            gateway.delete("q", &message).await;
        }
        counts.len() >= 5
    })
    .await;
    assert_eq!(counts, ["1"; 5]);
}

#[tokio::test]
async fn an_outage_of_the_target_adds_no_receives() {
    let (origin, database) = (start("").await, Postgres::start().unwrap());
    let relay = Relay::to(database.port().unwrap()).unwrap();
    let url = database.url_at(relay.port());
    let far = format!("backends.far = {{ kind = 'postgres', url = '{url}' }}");
    let gateway = in_front_of(&origin.url, &far).await;
    gateway.create("dead", json!({})).await;
    let redrive = json!({ "deadLetterTargetArn": arn("dead"), "maxReceiveCount": 2 });
    gateway.create("q", json!({ "RedrivePolicy": redrive.to_string() })).await;
    succeed(&gateway, &["migrate", "q", "--to", "far"]).await;
    let send_five =
        async || join_all(["1", "2", "3", "4", "5"].map(|it| origin.send("q", it))).await;

    relay.cut_off();
    send_five().await;
    eventually(async || report(&gateway, "q").await["paused"].is_string()).await;
    let failures = r#"qferry_backend_failures_total{backend="far"}"#;
    let before = gateway.metric(failures).await;
    eventually(async || gateway.metric(failures).await > before + 3).await;
    relay.restore();
    until_phase(&gateway, "q", &["sweeping"]).await;
    eventually(async || origin.events("q", "deleted").await == 5).await;
    assert_five_arrive_unreceived(&gateway).await;

    // Now the target answers and stores nothing, so the copier goes on claiming.
    database.sql("ALTER TABLE qferry.messages ADD CONSTRAINT no CHECK (false) NOT VALID").unwrap();
    let before = origin.events("q", "received").await;
    send_five().await;
    eventually(async || origin.events("q", "received").await >= before + 20).await;
    database.sql("ALTER TABLE qferry.messages DROP CONSTRAINT no").unwrap();
    assert_five_arrive_unreceived(&gateway).await;
}

#[tokio::test]
async fn counts_that_are_zero_only_now_and_then_do_not_end_a_sweep() {
    let origin = start("").await;
    let (api, told_truth) = (origin.api.clone(), Arc::new(AtomicBool::new(false)));
    let proxy = serve(None, move |request: Request<Bytes>| {
        let (api, told_truth) = (api.clone(), Arc::clone(&told_truth));
        async move {
            let is_count = action_of(&request) == "GetQueueAttributes";
            let answer = pass_on(&api, request).await?;
            let mut body: Value = serde_json::from_slice(answer.body()).unwrap();
            let delayed = body.pointer_mut("/Attributes/ApproximateNumberOfMessagesDelayed");
            if let Some(delayed) = delayed.filter(|_| is_count && told_truth.fetch_not(SeqCst)) {
                *delayed = "0".into();
            }
            Some(reply(answer.status().as_u16(), body.to_string()))
        }
    });
    let gateway = in_front_of(&proxy.await, "").await;
    gateway.create("q", json!({})).await;
    let delayed = json!({ "QueueUrl": "q", "MessageBody": "late", "DelaySeconds": 78 });
    gateway.call("SendMessage", delayed).await;
    succeed(&gateway, &["migrate", "q", "--to", "local"]).await;
    let finish = gateway.http.post(format!("{}/api/moves/q/finish", gateway.admin_url()));
    let finish = finish.header("content-type", "application/json").body("{}").send().await;
    assert_eq!(finish.unwrap().status(), 200);

    eventually(async || {
        let report = report(&gateway, "q").await;
        assert_eq!(report["phase"], "sweeping");
        report["copied"] == 1
    })
    .await;
    gateway.take("q", "late").await;
}

/// A move takes its source to be free of such sends 11 s after the cut.
#[tokio::test]
async fn a_send_that_has_queued_behind_a_slow_broker_never_leaves_after_its_deadline() {
    let origin = start("").await;
    let (api, arrivals) = (origin.api.clone(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&arrivals);
    let proxy = serve(None, move |request: Request<Bytes>| {
        let (api, seen) = (api.clone(), Arc::clone(&seen));
        async move {
            if action_of(&request) == "SendMessageBatch" {
                seen.lock().push(Instant::now());
                tokio::time::sleep(Duration::from_secs(6)).await;
            }
            pass_on(&api, request).await
        }
    });
    let gateway = in_front_of(&proxy.await, "").await;
    gateway.create("q.fifo", json!({})).await;
    let first = gateway.try_send("q.fifo", "first");
    let behind = async {
        eventually(async || !arrivals.lock().is_empty()).await;
        // One group's messages leave ten to a call, so however these are shared among the eight
        // calls that may overlap, some need a third turn.
        let bodies: Vec<_> = (0..200).map(|number| number.to_string()).collect();
        join_all(bodies.iter().map(|body| gateway.try_send("q.fifo", body))).await
    };
    let (_, behind) = tokio::join!(first, behind);
    let arrivals = arrivals.lock();
    let last = arrivals.last().unwrap().duration_since(arrivals[0]);
    assert!(last < Duration::from_secs(19), "a send left after {last:?}");
    assert!(behind.iter().any(|it| matches!(it, Err((503, _)))));
}

#[tokio::test]
async fn every_finished_move_is_listed() {
    let gateway = start("backends.far = { kind = 'sqlite', data_dir = 'far' }").await;
    let names: Vec<_> = (0..25).map(|number| format!("q{number:02}")).collect();
    for name in &names {
        gateway.create(name, json!({})).await;
        begin(&gateway, name, "far").await;
    }
    join_all(names.iter().map(|name| until_phase(&gateway, name, &["done"]))).await;
    let listed = succeed(&gateway, &["migrate"]).await;
    assert!(names.iter().all(|name| listed.contains(name)), "{listed}");
}
