//! A restored copy beside its original, and a control store that would be left behind.

use super::in_front_of;
use crate::backup::run;
use crate::harness::{Install, config_for, eventually, start};
use crate::relocation::{postgres, qferry, succeed};
use crate::sns_client::Endpoint;
use qferry_servers::Postgres;
use serde_json::json;

#[tokio::test]
async fn a_restored_copy_takes_and_delivers_nothing_until_it_is_activated() {
    let (origin, mut subscriber) = (start("").await, Endpoint::start().await);
    let mut live = in_front_of(&origin.url, "topics = [{ name = 't' }]").await;
    subscriber.join(&live, &[]).await;
    live.create("q", json!({})).await;
    let plan = succeed(&live, &["migrate", "q", "--to", "local", "--dry-run"]).await;
    assert!(plan.contains("a direct sender") && plan.contains("and local does not"), "{plan}");
    succeed(&live, &["migrate", "q", "--to", "local"]).await;
    let backup = live.install.path("backup");
    assert_eq!(run(&live.install, "backup", &backup).await.0, 0);

    let elsewhere =
        Install::new(&std::fs::read_to_string(live.install.path("qferry.toml")).unwrap());
    let (code, said) = run(&elsewhere, "restore", &backup).await;
    assert!(code == 0 && said.contains("qferry activate"), "{said}");
    let mut copy = elsewhere.start().await;
    copy.publish("owed").await;
    copy.restart().await;
    // One at a time, for longer than a move's lease, so that the copy has its chances.
    for number in 1..=10 {
        origin.send("q", "direct").await;
        eventually(async || origin.events("q", "deleted").await == number).await;
    }
    assert_eq!(live.visible("q").await, 10);
    assert!(subscriber.is_quiet() && copy.log().contains("passive"));
    assert_eq!(
        (copy.metric("qferry_passive ").await, live.metric("qferry_passive ").await),
        (1, 0)
    );

    let (code, _, why) = qferry(&copy, &["migrate", "q", "--finish"]).await;
    assert!(code == 1 && why.contains("passive"), "{why}");
    assert!(succeed(&copy, &["migrate"]).await.contains("passive"));

    live.process.terminate().await.unwrap();
    succeed(&copy, &["activate"]).await;
    assert_eq!(subscriber.next_json().await["Message"], "owed");
    origin.send("q", "for the copy").await;
    eventually(async || origin.events("q", "deleted").await == 11).await;
    copy.restart().await;
    copy.take("q", "for the copy").await;
    assert_eq!(copy.metric("qferry_passive ").await, 0);
}

#[tokio::test]
async fn an_embedded_control_store_with_queues_is_not_passed_over() {
    let (database, mut gateway) = (Postgres::start().unwrap(), start("cooldowns = false").await);
    gateway.create("q", json!({})).await;
    gateway.process.terminate().await.unwrap();
    gateway.install.configure(&database.config(None));
    let (code, said) = gateway.install.validate_online();
    assert!(code == 1 && said.contains("1 queues and 0 topics"), "{said}");
    assert!(gateway.install.refusal_to_start().await.contains("would be left behind"));

    gateway.install.configure("");
    gateway.restart().await;
    gateway.call("DeleteQueue", json!({ "QueueUrl": "q" })).await;
    gateway.install.configure(&database.config(None));
    gateway.restart().await;
    gateway.create("new", json!({})).await;
}

#[tokio::test]
async fn a_queue_that_is_deleted_on_a_passive_copy_stays_in_its_remote_backend() {
    let database = Postgres::start().unwrap();
    let config = config_for(&postgres(&database), "");
    let (mut live, elsewhere) = (start(&config).await, Install::new(&config));
    live.create("q", json!({})).await;
    live.send("q", "live").await;
    let backup = live.install.path("backup");
    assert_eq!(run(&live.install, "backup", &backup).await.0, 0);
    assert_eq!(run(&elsewhere, "restore", &backup).await.0, 0);
    let copy = elsewhere.start().await;
    copy.call("DeleteQueue", json!({ "QueueUrl": "q" })).await;
    live.take("q", "live").await;

    live.process.terminate().await.unwrap();
    succeed(&copy, &["activate"]).await;
    eventually(async || database.sql("SELECT count(*) FROM far.queues").unwrap() == "0").await;
}
