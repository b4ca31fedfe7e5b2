//! FIFO queues in PostgreSQL while their broker stops, lies, or is left in the middle of a step.

use crate::harness::{Gateway, bodies, eventually, start};
use crate::pubsub::{direct, subscription};
use qferry_contract::Message;
use qferry_contract::envelope::{self, Content};
use qferry_pubsub::proto::PubsubMessage;
use qferry_servers::{Postgres, PubSub};
use qferry_servicebus_fake::{FakeServiceBus, Tier};
use serde_json::json;
use std::time::{Duration, Instant};

const QUEUE: &str = "q.fifo";
const FULL_BODY: &str = "profile = 'pubsub-fifo-full-body'";
const UNPUBLISHED: &str = "qferry_backend_level{backend=\"main\",level=\"unpublished_messages\"}";

async fn replicas<const N: usize>(database: &Postgres, broker: &str, route: &str) -> [Gateway; N] {
    let config = database.control_config("control", &database.assisted_by(broker), route);
    let all = futures::future::join_all((0..N).map(|_| start(&config))).await;
    all[0].create(QUEUE, json!({ "VisibilityTimeout": "600" })).await;
    all.try_into().ok().unwrap()
}

async fn drain(gateway: &Gateway, expected: &[&str]) {
    let mut found = Vec::new();
    eventually(async || {
        for message in gateway.receive(QUEUE, 1).await {
            gateway.delete(QUEUE, &message).await;
            found.push(message);
        }
        found.len() >= expected.len()
    })
    .await;
    assert_eq!(bodies(&found), expected);
    assert!(gateway.receive(QUEUE, 1).await.is_empty());
}

async fn level(gateway: &Gateway, series: &str) -> f64 {
    let text = gateway.http.get(gateway.metrics_url()).send().await.unwrap().text().await.unwrap();
    text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(-1.0)
}

#[tokio::test]
async fn hints_go_through_the_broker_and_scans_do_without_them() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let [mut a, b] =
        replicas(&database, &broker.settings(), "profile = 'pubsub-fifo-wakeup'").await;
    let poll = b.long_poll(QUEUE);
    b.until_parked(QUEUE, 1).await;
    a.send(QUEUE, "hinted").await;
    eventually(async || b.native_calls("Acknowledge").await > 0).await;
    b.delete(QUEUE, &poll.await.unwrap()[0]).await;

    broker.command("stop").unwrap();
    a.restart().await;
    let poll = b.long_poll(QUEUE);
    b.until_parked(QUEUE, 1).await;
    a.send(QUEUE, "1").await;
    let held = poll.await.unwrap();
    a.send(QUEUE, "2").await;
    a.send(QUEUE, "3").await;
    a.delete(QUEUE, &held[0]).await;
    drain(&b, &["2", "3"]).await;
    assert_eq!((bodies(&held), a.get("/readyz").await.0), (vec!["1"], 200));
}

#[tokio::test]
async fn a_dropped_link_releases_no_claim() {
    let (database, bus) =
        (Postgres::start().unwrap(), FakeServiceBus::start(Tier::Premium).unwrap());
    let settings =
        format!("{{ kind = 'servicebus', connection_string = '{}' }}", bus.connection_string());
    let [gateway] = replicas(&database, &settings, "").await;
    gateway.send(QUEUE, "1").await;
    let held = gateway.take(QUEUE, "1").await;
    gateway.send(QUEUE, "2").await;
    bus.drop_connections();
    assert!(gateway.receive(QUEUE, 2).await.is_empty());
    gateway.delete(QUEUE, &held).await;
    drain(&gateway, &["2"]).await;
}

#[tokio::test]
async fn an_outage_delays_first_delivery_and_no_false_copy_ends_it() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let [gateway] = replicas(&database, &broker.settings(), FULL_BODY).await;
    let topic = subscription(&broker, "q").await.name.rsplit('/').next().unwrap().to_owned();
    let publish = async |data: Vec<bytes::Bytes>| {
        let copies = data.into_iter().map(|data| PubsubMessage { data, ..Default::default() });
        direct(&broker).publish(&topic, copies.collect()).await.unwrap();
    };
    broker.command("next Publish 14").unwrap();
    let id = gateway.send(QUEUE, "1").await["MessageId"].as_str().unwrap().parse().unwrap();
    let stored = database
        .sql("SELECT sent_at || ' ' || encode(envelope, 'hex') FROM qferry.small_envelopes")
        .unwrap();
    let (sent_at, stored) = stored.split_once(' ').unwrap();
    let copy = |id, envelope| {
        envelope::pack(&Message::new(id, envelope, Some("g".into()), sent_at.parse().unwrap()))
    };
    let genuine = copy(id, hex::decode(stored).unwrap().into());
    let altered = envelope::seal(&Content { body: "altered".into(), ..Content::default() });
    eventually(async || broker.calls("Publish").unwrap() == 1).await;
    publish(vec![copy(id, altered.clone()), copy(uuid::Uuid::max(), altered), "foreign".into()])
        .await;
    eventually(async || gateway.native_calls("Acknowledge").await > 0).await;
    broker.command("stop").unwrap();

    gateway.send(QUEUE, "2").await;
    eventually(async || level(&gateway, UNPUBLISHED).await == 2.0).await;
    assert!(gateway.receive(QUEUE, 1).await.is_empty());
    broker.command("start").unwrap();
    drain(&gateway, &["1", "2"]).await;

    publish(vec![genuine.clone(), genuine]).await;
    gateway.send(QUEUE, "3").await;
    drain(&gateway, &["3"]).await;
    eventually(async || level(&gateway, UNPUBLISHED).await == 0.0).await;
}

/// The broker holds the gateway at the step, and the gateway is killed there.
async fn survives_a_kill_at(method: &str, fault: &str) {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let [mut gateway] = replicas(&database, &broker.settings(), FULL_BODY).await;
    broker.command(&format!("next {method} {fault}")).unwrap();
    gateway.send(QUEUE, "1").await;
    eventually(async || broker.calls(method).unwrap() > 0).await;
    gateway.restart().await;
    gateway.send(QUEUE, "2").await;
    drain(&gateway, &["1", "2"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_step_of_a_publication_loses_and_repeats_nothing() {
    let steps =
        [("Publish", "stall"), ("Publish", "lose"), ("Pull", "lose"), ("Acknowledge", "stall")];
    futures::future::join_all(steps.map(|(method, fault)| survives_a_kill_at(method, fault))).await;
}

#[tokio::test]
async fn replicas_together_keep_a_group_within_its_rate() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let [a, b] = replicas(&database, &broker.settings(), FULL_BODY).await;
    let all: Vec<_> = (0..8).map(|number| number.to_string().repeat(500_000)).collect();
    let began = Instant::now();
    for (body, gateway) in all.iter().zip([&a, &b].into_iter().cycle()) {
        gateway.send(QUEUE, body).await;
    }
    eventually(async || a.visible(QUEUE).await == 8).await;
    // The last of 4 MB cannot go before 3.5 MB have been paid for.
    assert!(began.elapsed() >= Duration::from_millis(3_500));
}
