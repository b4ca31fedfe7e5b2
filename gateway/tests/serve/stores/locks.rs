//! Locks that somebody else holds: another session, or a replica that is frozen.

use super::support::{Admin, MOST_CONNECTIONS, send_to_group};
use crate::harness::{Gateway, bodies, eventually, start};
use futures::future::join_all;
use qferry_servers::Postgres;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::time::Duration;

const WAITING: &str = "wait_event_type = 'Lock'";

fn freeze(replica: &Gateway) {
    let pid = Pid::from_raw(replica.process.id().unwrap() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
}

#[tokio::test]
async fn a_locked_group_holds_up_no_other() {
    let database = Postgres::start().unwrap();
    let (gateway, mut admin) = (start(&database.config(None)).await, Admin::of(&database).await);
    gateway.create("q.fifo", json!({})).await;
    send_to_group(&gateway, "locked", "1").await.unwrap();
    admin.run("BEGIN; SELECT FROM qferry.groups FOR UPDATE").await;
    let (blocked, ()) = tokio::join!(send_to_group(&gateway, "locked", "2"), async {
        eventually(async || admin.sessions(WAITING).await > 0).await;
        send_to_group(&gateway, "free", "3").await.unwrap();
        admin.run("COMMIT").await;
    });
    blocked.expect("the other group's send came only after this one had failed");
}

#[tokio::test]
async fn a_replica_that_freezes_in_a_send_loses_its_lock_before_others_give_up() {
    let database = Postgres::start().unwrap();
    let (frozen, other) =
        (start(&database.config(None)).await, start(&database.config(None)).await);
    let mut admin = Admin::of(&database).await;
    frozen.create("q.fifo", json!({})).await;
    admin.run("BEGIN; LOCK qferry.markers").await;
    let in_send = format!("{WAITING} AND backend_xid IS NOT NULL AND query LIKE '%m.key = k.key%'");
    // A batch with a duplicate in it takes several statements, where other sends take one.
    let entry = |id| json!({ "Id": id, "MessageBody": "lost", "MessageGroupId": "g" });
    let batch = json!({ "QueueUrl": "q.fifo", "Entries": [entry("a"), entry("b")] });
    tokio::select! {
        _ = frozen.try_call("SendMessageBatch", batch) => panic!("the send did not wait"),
        () = eventually(async || admin.sessions(&in_send).await > 0) => freeze(&frozen),
    }
    let (sent, ()) = tokio::join!(other.try_send("q.fifo", "1"), async {
        eventually(async || admin.sessions("wait_event = 'transactionid'").await > 0).await;
        admin.run("COMMIT").await;
    });
    sent.unwrap();
    assert_eq!(bodies(&other.receive("q.fifo", 0).await), ["1"]);
}

async fn freeze_in_a_large_receive(queue: &str, url_of: fn(&Postgres) -> String) {
    let database = Postgres::start().unwrap();
    let config = qferry_servers::config_at(&url_of(&database), None);
    let (frozen, other, mut admin) =
        (start(&config).await, start(&config).await, Admin::of(&database).await);
    other.create(queue, json!({ "VisibilityTimeout": "600" })).await;
    for number in 0..10 {
        other.send(queue, &number.to_string().repeat(1_000_000)).await;
    }
    // A lock on the index of the bodies stops the receive just before they are sent.
    let index =
        "SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON indrelid = reltoastrelid
                 WHERE pg_class.oid = 'qferry.messages'::regclass";
    admin.run(&format!("BEGIN; REINDEX INDEX {}", database.sql(index).unwrap())).await;
    let in_receive = format!("{WAITING} AND query ~ 'envelope|claim_from|claim_grouped'");
    tokio::select! {
        _ = frozen.receive(queue, 0) => panic!("the receive did not wait"),
        () = eventually(async || admin.sessions(&in_receive).await > 0) => freeze(&frozen),
    }
    admin.run("COMMIT").await;
    eventually(async || admin.sessions("wait_event = 'ClientWrite'").await > 0).await;
    let receive = json!({ "QueueUrl": queue, "WaitTimeSeconds": 1 });
    eventually(async || {
        let answer = other.try_call("ReceiveMessage", receive.clone()).await;
        answer.is_ok_and(|answer| answer["Messages"][0].is_object())
    })
    .await;
}

#[tokio::test]
async fn a_replica_that_freezes_in_a_large_receive_loses_its_locks() {
    tokio::join!(
        freeze_in_a_large_receive("q.fifo", |database| database.url.clone()),
        freeze_in_a_large_receive("q", |database| database.superuser_url().unwrap().replacen(
            "//postgres",
            "//qferry",
            1
        )),
    );
}

#[tokio::test]
async fn calls_that_wait_for_a_lock_leave_no_connection_behind_and_the_replica_ready() {
    let database = Postgres::start().unwrap();
    let (gateway, mut admin) = (start(&database.config(None)).await, Admin::of(&database).await);
    let queues: Vec<String> = (0..12).map(|number| format!("q{number}")).collect();
    for queue in &queues {
        gateway.create(queue, json!({})).await;
    }
    admin.run("BEGIN; LOCK qferry.messages").await;
    let body = "x".repeat(260_000);
    let round = || join_all(queues.iter().map(|queue| gateway.try_send(queue, &body)));
    assert!(round().await.iter().all(|sent| matches!(sent, Err((503, _)))));
    let (sent, ()) = tokio::join!(round(), async {
        for _ in 0..20 {
            assert!(admin.sessions("true").await <= MOST_CONNECTIONS);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert_eq!(gateway.get("/readyz").await.0, 200);
        admin.run("COMMIT").await;
    });
    assert!(sent.iter().all(Result::is_ok), "{sent:?}");
}
