//! What is particular to the PostgreSQL store.

use crate::launchers;
use crate::rig::{AS_AWS, Rig, bodies, new_clock, outgoing, redriving, settings_of};
use crate::trial::trials_of_functions;
use bytes::Bytes;
use libtest_mimic::Trial;
use qferry_contract::{
    Delivery, Disposal, Host, Ingested, Message, Outgoing, Queue, Settlement, seconds,
};
use sqlx::{Connection, Executor, PgConnection};
use std::time::Duration;
use uuid::Uuid;

async fn with_session() -> (Rig, PgConnection) {
    let server = qferry_servers::Postgres::start().unwrap();
    let mut session = PgConnection::connect(&server.url).await.unwrap();
    session.execute("SET search_path = q").await.unwrap();
    (Rig::on_postgres(server).await, session)
}

async fn until_found(session: &mut PgConnection, query: &'static str) {
    while session.execute(query).await.unwrap().rows_affected() == 0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn cursors(session: &mut PgConnection, queue: &Queue) -> (i64, i64) {
    let advance =
        "SELECT to_ungrouped, to_grouped FROM advance_cursors(ARRAY[$1], '{0}', '{0}', 0)";
    sqlx::query_as(advance).bind(&queue.resource).fetch_one(session).await.unwrap()
}

async fn a_cursor_passes_no_message_that_is_yet_to_be_committed() {
    let server = qferry_servers::Postgres::start().unwrap();
    let mut slow = PgConnection::connect(&server.url).await.unwrap();
    let mut session = PgConnection::connect(&server.url).await.unwrap();
    session.execute("SET search_path = q").await.unwrap();
    let mut rig = Rig::on_postgres(server).await;
    let (queue, sent) = (rig.queue(None).await, rig.now);
    slow.execute("BEGIN").await.unwrap();
    let send = "SELECT q.send_all(ARRAY[$1], ARRAY[$2], '{1}', '{1}', ARRAY[gen_random_uuid()],
                                  '{0}', '{0}', '{late}')";
    let send = sqlx::query(send).bind(&queue.resource).bind(i64::from(queue.epoch));
    send.execute(&mut slow).await.unwrap();
    rig.advance(seconds(5)).await;
    let (ungrouped, grouped) = cursors(&mut session, &queue).await;
    assert!((sent - 1024..=sent).contains(&ungrouped) && grouped == ungrouped, "{ungrouped}");

    slow.execute("COMMIT").await.unwrap();
    assert_eq!(cursors(&mut session, &queue).await, (sent, rig.now));
    assert_eq!(bodies(&rig.receive(&queue, 1).await), "late");

    // A transaction that only reads, as a count does, holds nothing back.
    slow.execute("BEGIN READ ONLY; SET LOCAL search_path = q; SELECT enter('any', 1)")
        .await
        .unwrap();
    rig.advance(seconds(1)).await;
    assert_eq!(cursors(&mut session, &queue).await, (rig.now, rig.now));
}

/// Passes messages through the queue until a claim misses one that is planted in its past.
async fn a_message_behind_a_cursor_is_found_all_the_same() {
    let (mut rig, mut session) = with_session().await;
    let queue = rig.queue(None).await;
    let plant = "INSERT INTO messages (generation, sent_at, id, visible_at, envelope)
                 SELECT generation, $1, gen_random_uuid(), $1, 'behind' FROM queues";
    let missed_and_found = async {
        loop {
            rig.advance(seconds(1) / 100).await;
            sqlx::query(plant).bind(rig.now - seconds(10)).execute(&mut session).await.unwrap();
            let received = rig.receive(&queue, 10).await;
            let Some(delivery) = received.first() else { break };
            let delete =
                [Settlement { receipt: delivery.receipt.clone(), disposal: Disposal::Delete }];
            rig.store.settle(&queue, &delete).await.unwrap();
        }
        while bodies(&rig.receive(&queue, 10).await) != "behind" {}
    };
    tokio::time::timeout(Duration::from_secs(120), missed_and_found).await.unwrap();
}

async fn senders_that_create_a_group_at_once_leave_one_row_for_it() {
    let (mut rig, _) = with_session().await;
    let queue = rig.queue(Some(AS_AWS)).await;
    for group in 0..50 {
        let message = |number: u32| Outgoing {
            id: Uuid::new_v4(),
            envelope: "body".into(),
            group: Some(format!("g{group}")),
            dedup_id: Some(format!("{group}-{number}")),
            delay_seconds: 0,
        };
        let send = async |number| rig.store.send(&queue, &[message(number)]).await.unwrap();
        futures::future::join_all((0..6).map(send)).await;
    }
    assert_eq!((rig.rows_in("groups").await, rig.rows_in("messages").await), (50, 300));
}

async fn a_group_delivers_a_message_that_is_numbered_before_its_head() {
    let mut rig = Rig::postgres().await;
    let queue = rig.queue(Some(AS_AWS)).await;
    rig.send(&queue, "g:later").await;
    let message = Message::new(Uuid::new_v4(), "earlier".into(), Some("g".into()), rig.now);
    let message = Message { sequence: Some(1), ..message };
    rig.store.ingest(&queue, &[Ingested { message, not_before: None }]).await.unwrap();
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "earlier later");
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
        () = until_found(&mut admin, waiting) => {}
    }
}

/// On both sides of the size from which an envelope stays in its message's row.
const SIZES: [usize; 4] = [1, 2047, 2048, 100_000];

async fn envelopes_of_each_size_come_back_whole_and_leave_with_their_messages() {
    let mut rig = Rig::postgres().await;
    let envelopes = SIZES.map(|size| Bytes::from_iter((0..size).map(|at| (at % 251) as u8)));
    for (fifo, group) in [(None, None), (Some(AS_AWS), Some("g".to_owned()))] {
        let (queue, dead_letters) = (rig.queue(fifo).await, rig.queue(fifo).await);
        for envelope in envelopes.clone() {
            let named = outgoing(&queue, &envelope.len().to_string());
            let sent = Outgoing { envelope: envelope.clone(), group: group.clone(), ..named };
            rig.store.send(&queue, &[sent]).await.unwrap();
            let message = Message::new(Uuid::new_v4(), envelope, group.clone(), rig.now);
            let copy = Ingested { message, not_before: None };
            for copies in [vec![copy.clone(), copy.clone()], vec![copy]] {
                rig.store.ingest(&queue, &copies).await.unwrap();
            }
            rig.advance(1000).await;
        }
        let twice: Vec<_> = envelopes.iter().flat_map(|one| [one, one]).collect();
        let is_whole =
            |all: &[Delivery]| all.iter().map(|it| &it.message.envelope).eq(twice.iter().copied());
        assert!(is_whole(&rig.receive(&queue, 10).await));
        assert_eq!(rig.rows_in("small_envelopes").await, 4);

        rig.advance(seconds(31)).await;
        assert!(rig.claim(&queue, redriving(1, Some(&dead_letters))).await.is_empty());
        let mut moved = rig.receive(&dead_letters, 10).await;
        moved.sort_by_key(|it| it.message.envelope.len());
        assert!(is_whole(&moved));
        rig.delete(&dead_letters, &moved).await;
        assert_eq!((rig.rows_in("messages").await, rig.rows_in("small_envelopes").await), (0, 0));
    }
}

async fn a_claim_writes_no_envelope_again() {
    let (mut rig, mut session) = with_session().await;
    let queue = rig.queue(None).await;
    let snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";
    session.execute(snapshot).await.unwrap();
    rig.send(&queue, &vec!["x".repeat(1500); 100].join(" ")).await;
    let size = "SELECT sum(pg_relation_size(oid))::bigint FROM pg_class
                WHERE relnamespace = 'q'::regnamespace AND relkind = 'r'";
    let before: i64 = sqlx::query_scalar(size).fetch_one(&mut session).await.unwrap();
    for _ in 0..10 {
        assert_eq!(rig.receive(&queue, 10).await.len(), 10);
    }
    let after: i64 = sqlx::query_scalar(size).fetch_one(&mut session).await.unwrap();
    assert!(after - before < 50_000, "from {before} to {after} bytes");
}

/// Autovacuum leaves that table alone.
async fn the_store_vacuums_its_deleted_envelopes() {
    let (mut rig, mut session) = with_session().await;
    let queue = rig.queue(None).await;
    for _ in 0..6 {
        rig.send(&queue, &["x"; 1000].join(" ")).await;
    }
    rig.store.purge(&queue).await.unwrap();
    rig.sweep().await;
    let vacuumed = "SELECT WHERE pg_stat_get_vacuum_count('small_envelopes'::regclass) > 0";
    let vacuumed = until_found(&mut session, vacuumed);
    tokio::time::timeout(Duration::from_secs(120), vacuumed).await.unwrap();
}

async fn a_message_that_is_set_aside_keeps_its_envelope() {
    let (mut rig, mut session) = with_session().await;
    let queue = rig.queue(None).await;
    rig.send(&queue, &SIZES.map(|size| "x".repeat(size)).join(" ")).await;
    let aside = |it: Delivery| Settlement { receipt: it.receipt, disposal: Disposal::SetAside };
    let settlements: Vec<_> = rig.receive(&queue, 10).await.into_iter().map(aside).collect();
    rig.store.settle(&queue, &settlements).await.unwrap();
    let sizes = "SELECT array_agg(length(envelope) ORDER BY length(envelope)) FROM set_aside";
    let kept: Vec<i32> = sqlx::query_scalar(sizes).fetch_one(&mut session).await.unwrap();
    assert_eq!(kept, SIZES.map(|size| size as i32));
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
         UPDATE messages SET visible_at = visible_at - (SELECT min(visible_at) FROM messages);
         INSERT INTO queues VALUES ('fifo', 1, 1, 7, 2000000000, 0);
         INSERT INTO groups VALUES (7, 0, 1, 'g');
         INSERT INTO messages (generation, sent_at, id, visible_at, grp, sequence, envelope)
         SELECT 7, n, gen_random_uuid(), n, 'g', int8send(1) || int8send(n), n::text::bytea
         FROM generate_series(1, 3) n"
    );
    old.execute(released).await.unwrap();

    let mut rig = Rig::on_postgres(server).await;
    let queue = Queue { resource: "kept".into(), epoch: 1, ..Queue::default() };
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "one two");
    let fifo = Queue { resource: "fifo".into(), fifo: Some(AS_AWS), ..queue };
    rig.send(&fifo, "g:new").await;
    assert_eq!(bodies(&rig.receive(&fifo, 10).await), "1 2 3 new");
}

async fn a_migration_outlasts_the_call_that_began_it() {
    let server = qferry_servers::Postgres::start().unwrap();
    let mut admin = PgConnection::connect(&server.superuser_url().unwrap()).await.unwrap();
    let hold_up = "
        CREATE TABLE held AS SELECT;
        CREATE FUNCTION wait() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
        BEGIN WHILE EXISTS (SELECT FROM public.held) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;
        CREATE EVENT TRIGGER slow ON ddl_command_start WHEN TAG IN ('CREATE TRIGGER')
        EXECUTE FUNCTION wait()";
    admin.execute(hold_up).await.unwrap();
    let running = launchers::postgres::on(server);
    let settings = settings_of(&running.settings);
    let host = Host::detached(Uuid::nil(), new_clock());
    let sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    tokio::select! {
        _ = settings.settings().open(host) => panic!("the migration was not held up"),
        () = until_found(&mut admin, sleeping) => {}
    }
    admin.execute("DELETE FROM held").await.unwrap();
    let migrated = until_found(&mut admin, "SELECT FROM pg_tables WHERE schemaname = 'q'");
    tokio::time::timeout(Duration::from_secs(60), migrated).await.unwrap();
}

pub fn trials() -> Vec<Trial> {
    trials_of_functions!("postgres":
        a_cursor_passes_no_message_that_is_yet_to_be_committed,
        a_message_behind_a_cursor_is_found_all_the_same,
        senders_that_create_a_group_at_once_leave_one_row_for_it,
        a_group_delivers_a_message_that_is_numbered_before_its_head,
        a_repeated_ingest_waits_for_the_synchronous_standby_too,
        envelopes_of_each_size_come_back_whole_and_leave_with_their_messages,
        a_claim_writes_no_envelope_again,
        the_store_vacuums_its_deleted_envelopes,
        a_message_that_is_set_aside_keeps_its_envelope,
        a_schema_of_version_3_opens_with_its_messages,
        a_migration_outlasts_the_call_that_began_it,
    )
}
