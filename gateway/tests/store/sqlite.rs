//! What is particular to the SQLite store.

use crate::rig::{Rig, bodies, claim_of};
use crate::trial::trials_of_functions;
use libtest_mimic::Trial;
use qferry_contract::clock::ManualClock;
use qferry_contract::{Backend, Queue, seconds};
use qferry_sqlite::Sqlite;
use sqlx::{Connection, Executor, SqliteConnection};
use std::sync::Arc;
use uuid::Uuid;

async fn rows_of_deleted_messages_are_reused_within_bounds_and_then_swept() {
    let mut rig = Rig::sqlite().await;
    let (ours, theirs) = (rig.queue(None).await, rig.queue(None).await);
    rig.send(&ours, &format!("a b {} kept", "large".repeat(1000))).await;
    let first = rig.receive(&ours, 3).await;
    rig.delete(&ours, &first).await;
    rig.delete(&ours, &first).await;
    assert_eq!((rig.rows_in("envelopes").await, rig.rows_in("spare_envelopes").await), (3, 2));

    rig.send(&theirs, "longer c d").await;
    assert_eq!((rig.rows_in("envelopes").await, rig.rows_in("spare_envelopes").await), (4, 0));
    assert_eq!(bodies(&rig.receive(&theirs, 10).await), "longer c d");

    rig.send(&theirs, &["m"; 1100].join(" ")).await;
    let many = rig.receive(&theirs, 1100).await;
    rig.delete(&theirs, &many).await;
    assert_eq!(rig.rows_in("spare_envelopes").await, 1024);
    rig.sweep().await;
    assert_eq!((rig.rows_in("envelopes").await, rig.rows_in("spare_envelopes").await), (4, 0));
    assert_eq!(bodies(&rig.receive(&ours, 10).await), "kept");
    assert_eq!(rig.rows_in("tallies").await, 2);
    rig.store.purge(&theirs).await.unwrap();
    rig.sweep().await;
    assert_eq!(rig.rows_in("tallies").await, 1);
}

async fn a_queue_that_the_writer_remembers_follows_a_purge_and_a_new_retention() {
    let mut rig = Rig::sqlite().await;
    let queue = rig.queue(None).await;
    rig.send(&queue, "purged").await;
    rig.store.purge(&queue).await.unwrap();
    rig.send(&queue, "old").await;
    assert_eq!(rig.store.counts(&queue).await.unwrap().visible, Some(1));

    rig.advance(seconds(100)).await;
    rig.send(&queue, "new").await;
    let queue = Queue { revision: queue.revision + 1, retention_seconds: 60, ..queue };
    rig.store.provision(&queue).await.unwrap();
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "new");
}

async fn a_store_of_schema_1_opens_with_its_messages_and_counts() {
    let folder = tempfile::TempDir::new().unwrap();
    let url = format!("sqlite:{}?mode=rwc", folder.path().join("messages.db").display());
    let mut old = SqliteConnection::connect(&url).await.unwrap();
    old.execute(include_str!("../../../adapters/sqlite/migrations/1.sql")).await.unwrap();
    let content = "
        PRAGMA user_version = 1;
        INSERT INTO store VALUES ('s', '00000000-0000-0000-0000-000000000000', 2, 0);
        INSERT INTO queues VALUES ('s-full', 1, 1, 1, 600, 0, 2), ('s-empty', 1, 1, 2, 600, 0, 0);
        INSERT INTO envelopes VALUES (1, CAST('one' AS BLOB)), (2, CAST('two' AS BLOB));
        INSERT INTO messages
        SELECT 1, id, randomblob(16), NULL, x'', id, 0, 0, NULL, NULL, 3, id FROM envelopes";
    old.execute(content).await.unwrap();
    old.close().await.unwrap();

    let clock = Arc::new(ManualClock::starting_at(1000));
    let store = Sqlite::open(folder.path(), Uuid::nil(), clock).unwrap();
    let queue = |resource: &str| Queue { resource: resource.into(), epoch: 1, ..Queue::default() };
    assert_eq!(store.counts(&queue("s-full")).await.unwrap().visible, Some(2));
    assert_eq!(store.counts(&queue("s-empty")).await.unwrap().visible, Some(0));
    let claimed = store.claim(&queue("s-full"), &claim_of(10)).await.unwrap();
    assert_eq!(bodies(&claimed.deliveries.concat()), "one two");
}

pub fn trials() -> Vec<Trial> {
    trials_of_functions!("sqlite":
        rows_of_deleted_messages_are_reused_within_bounds_and_then_swept,
        a_queue_that_the_writer_remembers_follows_a_purge_and_a_new_retention,
        a_store_of_schema_1_opens_with_its_messages_and_counts,
    )
}
