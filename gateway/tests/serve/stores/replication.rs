//! A database that is replicated, by streaming or by a publication.

use super::support::{Admin, send_to_group};
use crate::harness::{bodies, eventually, start};
use qferry_servers::Postgres;
use serde_json::json;

#[tokio::test]
async fn a_send_waits_for_the_synchronous_standby_though_the_default_is_local() {
    let folder = tempfile::tempdir().unwrap();
    let database = Postgres::start_in(folder, &["synchronous_commit=local"]).unwrap();
    let (gateway, mut admin) = (start(&database.config(None)).await, Admin::of(&database).await);
    for queue in ["q", "q.fifo"] {
        gateway.create(queue, json!({})).await;
    }
    admin.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await;
    admin.run("SELECT pg_reload_conf()").await;
    eventually(async || gateway.get("/readyz").await.0 == 503).await;
    let sent = tokio::join!(gateway.try_send("q", "1"), gateway.try_send("q.fifo", "1"));
    assert!(matches!(sent, (Err((503, _)), Err((503, _)))), "{sent:?}");
    // No timeout of the server's ends this wait, and neither does a closed socket.
    let abandoned = "wait_event = 'SyncRep' AND query LIKE '%send_all%'";
    eventually(async || admin.sessions(abandoned).await == 0).await;
}

#[tokio::test]
async fn queues_work_and_expire_in_a_database_that_is_published() {
    let database = Postgres::start().unwrap();
    let (gateway, mut admin) = (start(&database.config(None)).await, Admin::of(&database).await);
    admin.run("CREATE PUBLICATION everything FOR ALL TABLES").await;
    for queue in ["q", "gone"] {
        gateway.create(queue, json!({})).await;
        gateway.send(queue, "1").await;
    }
    gateway.call("DeleteQueue", json!({ "QueueUrl": "gone" })).await;
    let age =
        "UPDATE qferry.messages SET sent_at = 1; UPDATE qferry.small_envelopes SET sent_at = 1";
    admin.run(age).await;
    for table in ["qferry.messages", "qferry.small_envelopes", "qferry.trash"] {
        eventually(async || admin.count(table).await == 0).await;
    }
}

#[tokio::test]
async fn a_logical_copy_gives_no_number_twice() {
    let database = Postgres::start().unwrap();
    let (gateway, mut admin) = (start(&database.config(None)).await, Admin::of(&database).await);
    gateway.create("old", json!({})).await;
    gateway.send("old", "private").await;
    gateway.create("q.fifo", json!({})).await;
    for body in ["1", "2"] {
        send_to_group(&gateway, "g", body).await.unwrap();
    }
    // This is what a subscriber has: every row, and sequences that were never used.
    admin
        .run("ALTER SEQUENCE qferry.generations RESTART; ALTER SEQUENCE qferry.counters RESTART")
        .await;
    gateway.create("new", json!({})).await;
    assert!(gateway.receive("new", 0).await.is_empty());
    send_to_group(&gateway, "g", "3").await.unwrap();
    assert_eq!(bodies(&gateway.receive("q.fifo", 0).await), ["1", "2", "3"]);
}
