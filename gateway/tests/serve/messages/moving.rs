//! Single messages of a queue that is moving.

use super::{by_group, consume, fill, printed};
use crate::console::column;
use crate::harness::{eventually, start};
use crate::relocation::{begin, postgres, receive_one, succeed, until, with_far};
use qferry_servers::Postgres;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

#[tokio::test]
async fn both_placements_are_listed_and_a_head_at_the_source_is_deleted() {
    let database = Postgres::start().unwrap();
    let gateway = start(&with_far(&postgres(&database))).await;
    gateway.create("q.fifo", json!({})).await;
    let ids = fill(&gateway, "q.fifo", 9).await;
    assert_eq!(receive_one(&gateway, "q.fifo", 600).await["Body"], "0");
    begin(&gateway, "q.fifo", "far").await;
    until(&gateway, "q.fifo", "copied", 6).await;
    assert_eq!(gateway.shown("queues/q.fifo").await["move"]["phase"], "copying");
    assert_eq!(column(&printed(&gateway, &["list", "q.fifo"]).await["messages"], "id"), ids);

    succeed(&gateway, &["messages", "delete", "q.fifo", &ids[0], &ids[4], &ids[6]]).await;
    until(&gateway, "q.fifo", "phase", "done").await;
    assert_eq!(by_group(consume(&gateway, "q.fifo", 6).await), by_group([1, 2, 3, 5, 7, 8]));
}

/// The target's table is locked, so the copier has claimed the messages and cannot store them yet.
#[tokio::test]
async fn a_message_that_is_being_copied_is_removed_from_both_sides_and_no_other_is() {
    let database = Postgres::start().unwrap();
    let routes =
        "routes = [{ match = 'first', backend = 'far' }, { match = '*', backend = 'local' }]";
    let gateway = start(&(with_far(&postgres(&database)) + routes)).await;
    for queue in ["first", "q.fifo", "to.fifo"] {
        gateway.create(queue, json!({})).await;
    }
    let ids = fill(&gateway, "q.fifo", 30).await;
    let listed = gateway.shown("queues/q.fifo/messages").await["messages"].take();
    assert_eq!(listed[4]["id"], ids[4]);
    let mut blocker = PgConnection::connect(&database.url).await.unwrap();
    blocker.execute("BEGIN; LOCK TABLE far.messages IN SHARE MODE").await.unwrap();
    begin(&gateway, "q.fifo", "far").await;
    let state =
        async || gateway.shown("queues/q.fifo/messages").await["messages"][4]["state"].take();
    eventually(async || state().await == "in-flight").await;

    let request = json!({ "messages": [listed[4]], "to": "to.fifo" });
    let redriving = gateway.admin("queues/q.fifo/messages/redrive", Some(request));
    let unblocking = async {
        gateway.take("to.fifo", "4").await;
        blocker.execute("ROLLBACK").await.unwrap();
    };
    let ((_, report), ()) = tokio::join!(redriving, unblocking);
    assert_eq!(
        (&report["messages"][0]["outcome"], &report["notes"]),
        (&json!("redriven"), &json!([])),
        "{report}"
    );
    until(&gateway, "q.fifo", "phase", "done").await;
    assert_eq!(
        by_group(consume(&gateway, "q.fifo", 29).await),
        by_group((0..30).filter(|it| *it != 4))
    );
}
