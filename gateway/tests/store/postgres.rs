//! What is particular to the PostgreSQL store.

use crate::rig::{Rig, bodies};
use crate::trial::trials_of_functions;
use libtest_mimic::Trial;
use qferry_contract::{Ingested, Message, Queue, seconds};
use sqlx::{Connection, Executor, PgConnection};
use std::time::Duration;
use uuid::Uuid;

/// Adds a message that was due before all the others.
async fn add_overdue(rig: &Rig, queue: &Queue, body: &'static str) {
    let due = rig.now - seconds(100);
    let message = Message::new(Uuid::new_v4(), body.into(), None, due);
    rig.store.ingest(queue, &[Ingested { message, not_before: Some(due) }]).await.unwrap();
}

async fn one_by_one(rig: &mut Rig, queue: &Queue, count: usize) -> String {
    let mut all = Vec::new();
    for _ in 0..count {
        all.extend(rig.receive(queue, 1).await);
    }
    bodies(&all)
}

async fn a_message_behind_the_claim_cursor_waits_a_second_at_most_and_never_for_nothing() {
    let mut rig = Rig::postgres().await;
    let queue = rig.queue(None).await;
    rig.send(&queue, "1 2 3 4 5 6 7").await;
    assert_eq!(one_by_one(&mut rig, &queue, 2).await, "1 2");
    add_overdue(&rig, &queue, "a").await;
    assert_eq!(one_by_one(&mut rig, &queue, 1).await, "a", "no backlog, no cursor");

    rig.advance(seconds(2)).await;
    assert_eq!(one_by_one(&mut rig, &queue, 2).await, "3 4");
    add_overdue(&rig, &queue, "b").await;
    assert_eq!(one_by_one(&mut rig, &queue, 1).await, "5");
    rig.advance(seconds(1)).await;
    assert_eq!(one_by_one(&mut rig, &queue, 3).await, "6 b 7");

    add_overdue(&rig, &queue, "c").await;
    assert_eq!(one_by_one(&mut rig, &queue, 2).await, "c");
}

async fn a_repeated_ingest_waits_for_the_synchronous_standby_too() {
    let server = qferry_servers::Postgres::start().unwrap();
    let mut admin = PgConnection::connect(&server.superuser_url().unwrap()).await.unwrap();
    let rig = Rig::on_postgres(server).await;
    let queue = rig.queue(None).await;
    let message = Message::new(Uuid::new_v4(), "1".into(), None, rig.now);
    let copies = [Ingested { message, not_before: None }];
    rig.store.ingest(&queue, &copies).await.unwrap();
    admin.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await.unwrap();
    admin.execute("SELECT pg_reload_conf()").await.unwrap();
    // The setting takes a moment to arrive. From then on, a repeat gets no answer.
    let repeats = async {
        for _ in 0..2000 {
            rig.store.ingest(&queue, &copies).await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ 'ingest'";
    tokio::select! {
        () = repeats => panic!("every repeat was answered without the standby"),
        () = async { while admin.execute(waiting).await.unwrap().rows_affected() == 0 {} } => {}
    }
}

async fn a_schema_of_version_3_opens_with_its_messages() {
    let server = qferry_servers::Postgres::start().unwrap();
    let mut old = PgConnection::connect(&server.url).await.unwrap();
    let released = concat!(
        "CREATE SCHEMA q; SET search_path = q;",
        include_str!("../../../adapters/postgres/migrations/1.sql"),
        include_str!("../../../adapters/postgres/migrations/2.sql"),
        include_str!("../../../adapters/postgres/migrations/3.sql"),
        "CREATE TABLE migrations AS SELECT generate_series(1, 3) AS version;
         INSERT INTO owner VALUES ('00000000-0000-0000-0000-000000000000');
         INSERT INTO queues VALUES ('kept', 1, 1, DEFAULT, 2000000000, 0);
         SELECT send_all('{kept}', '{1}', '{2}', '{1,1}', ARRAY[gen_random_uuid(), gen_random_uuid()],
                         '{0,1}', '{0,1}', '{one,two}');
         UPDATE messages SET visible_at = visible_at - (SELECT min(visible_at) FROM messages)"
    );
    old.execute(released).await.unwrap();

    let mut rig = Rig::on_postgres(server).await;
    let queue = Queue { resource: "kept".into(), epoch: 1, ..Queue::default() };
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "one two");
}

pub fn trials() -> Vec<Trial> {
    trials_of_functions!("postgres":
        a_message_behind_the_claim_cursor_waits_a_second_at_most_and_never_for_nothing,
        a_repeated_ingest_waits_for_the_synchronous_standby_too,
        a_schema_of_version_3_opens_with_its_messages,
    )
}
