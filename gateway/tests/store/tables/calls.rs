//! What the model and its rules leave out: looking, handing over, large messages and the sweep.

use super::bench::Bench;
use crate::rig::{AS_AWS, Rig, bodies, outgoing, redriving};
use qferry_contract::{
    DedupScope, Disposal, Fifo, Ingested, Message, Outgoing, Queue, Settlement, Verdict, seconds,
};
use std::collections::BTreeSet;
use uuid::Uuid;

fn numbered(count: usize, groups: usize) -> String {
    (0..count).map(|it| format!("g{}:{it}", it % groups)).collect::<Vec<_>>().join(" ")
}

async fn browse_all(rig: &Rig, queue: &Queue, page_size: usize) -> Vec<Message> {
    let mut all: Vec<Message> = Vec::new();
    loop {
        let after = all.last().map_or((0, Uuid::nil()), |last| (last.sent_at, last.id));
        let page = rig.store.browse(queue, after, page_size).await.unwrap();
        assert!(page.len() <= page_size);
        if page.is_empty() {
            return all;
        }
        all.extend(page);
    }
}

pub async fn browsing_shows_each_message_once_and_claims_none(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    for fifo in [None, Some(AS_AWS)] {
        let queue = rig.queue(fifo).await;
        assert_eq!(rig.store.oldest(&queue).await.unwrap(), None);
        let (began, large) = (rig.now, "x".repeat(5000));
        // The messages of one call share their time, and here outnumber a page.
        rig.send(&queue, &numbered(10, 1)).await;
        let message = Outgoing { envelope: large.clone().into(), ..outgoing(&queue, "h:large") };
        rig.store.send(&queue, &[message]).await.unwrap();
        rig.advance(1000).await;
        rig.send(&queue, "i:a i:b").await;
        let held = rig.receive(&queue, 1).await.remove(0).message;
        let shown = browse_all(&rig, &queue, 4).await;
        assert!(shown.is_sorted_by(|a, b| (a.sent_at, a.id) < (b.sent_at, b.id)));
        assert_eq!((shown.len(), &shown[10].envelope[..]), (13, large.as_bytes()));
        assert_eq!(Vec::from_iter(shown.iter().filter(|it| it.receives > 0)), [&held]);
        assert_eq!(rig.store.oldest(&queue).await.unwrap(), Some(began));
        assert_eq!(rig.store.counts(&queue).await.unwrap().visible, Some(12));

        rig.advance(seconds(31)).await;
        let blocked = rig.store.blocked_groups(&queue, 10).await.unwrap();
        let blocked: Vec<_> = blocked.iter().map(|it| (&*it.group, it.head, it.waiting)).collect();
        assert_eq!(blocked, Vec::from_iter(fifo.map(|_| ("g0", held.id, 9))));
        rig.advance(seconds(600)).await;
        assert_eq!(browse_all(&rig, &queue, 4).await, []);
    }
}

pub async fn a_change_of_scope_forgets_no_send_and_a_move_gets_them_all(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    let by_queue = rig.queue(Some(AS_AWS)).await;
    let fifo = Some(Fifo { dedup_scope: DedupScope::Group, ..AS_AWS });
    let by_group = Queue { fifo, revision: 2, ..by_queue.clone() };
    rig.send(&by_queue, "a:1").await;
    rig.store.provision(&by_group).await.unwrap();
    rig.send(&by_group, "a:1 b:1 a:2").await;
    rig.send(&by_queue, "c:2").await;
    assert_eq!(rig.store.counts(&by_queue).await.unwrap().visible, Some(3));

    rig.advance(seconds(300)).await;
    for call in 0..3 {
        rig.send(&by_group, &numbered(400, 4).replace(':', &format!(":{call}-"))).await;
    }
    let (mut keys, mut after, mut pages) = (BTreeSet::new(), Some(String::new()), 0);
    while let Some(key) = after {
        let export = rig.store.handover().unwrap().dedup_records(&by_group, &key);
        let (records, next) = export.await.unwrap();
        assert!(records.iter().all(|it| (seconds(299)..=seconds(300)).contains(&it.left)));
        keys.extend(records.into_iter().map(|record| record.key));
        (after, pages) = (next, pages + 1);
    }
    assert_eq!((keys.len(), pages), (2400, 2));
    assert!(keys.contains("q 2-7") && keys.contains("g g3 2-7"));
}

pub async fn the_largest_messages_are_dead_lettered_and_set_aside_whole(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    let (queue, dead) = (rig.queue(Some(AS_AWS)).await, rig.queue(Some(AS_AWS)).await);
    let mut sent = [0, 1, 2].map(|it| outgoing(&queue, &format!("g:{it}")));
    for (at, message) in sent.iter_mut().enumerate() {
        message.envelope = (0..(1 << 20) + 400).map(|it| (it % 251 + at) as u8).collect();
    }
    assert!(rig.store.send(&queue, &sent).await.unwrap().iter().all(Result::is_ok));
    assert_eq!(rig.receive(&queue, 10).await.len(), 3);
    rig.advance(seconds(31)).await;
    let claimed = rig.store.claim(&queue, &redriving(1, Some(&dead))).await.unwrap();
    assert_eq!(claimed.dead_lettered, sent.each_ref().map(|it| it.id));

    let letters = rig.receive(&dead, 10).await;
    assert!(letters.iter().map(|it| &it.message.envelope).eq(sent.iter().map(|it| &it.envelope)));
    let set_aside =
        Settlement { receipt: letters[0].receipt.clone(), disposal: Disposal::SetAside };
    assert_eq!(rig.store.settle(&dead, &[set_aside]).await.unwrap(), [Verdict::Done]);
    for queue in [queue, dead] {
        rig.store.retire(&queue).await.unwrap();
    }
    if let Some(database) = &bench.database {
        let mut left = database.contents().await.unwrap();
        left.retain(|name| name.contains("/documents/") && !name.contains(".owner.owner"));
        assert!(left.iter().all(|name| name.contains("set-aside")), "a chunk is left: {left:?}");
    }
}

pub async fn the_sweep_leaves_nothing_of_a_queue(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    let mut queues = Vec::new();
    for fifo in [Some(AS_AWS), Some(AS_AWS), Some(AS_AWS), None] {
        queues.push(rig.queue(fifo).await);
        rig.send(&queues[queues.len() - 1], &numbered(500, 30)).await;
    }
    rig.store.purge(&queues[0]).await.unwrap();
    rig.store.retire(&queues[1]).await.unwrap();
    rig.sweep().await;
    let table = bench.memory.as_ref().unwrap();
    assert_eq!(table.messages(), 1000);
    for _messages_and_then_their_groups in 0..2 {
        rig.advance(seconds(600)).await;
        rig.sweep().await;
    }
    // The stamp, and for each queue that is left, its control document and its entry in the list.
    assert_eq!(table.names().len(), 7, "{:?}", table.names());
}

pub async fn a_new_delay_reaches_more_messages_than_one_step_takes(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    let mut queue = rig.queue(Some(AS_AWS)).await;
    for call in 0..4 {
        rig.send(&queue, &numbered(300, 7).replace(':', &format!(":{call}-"))).await;
    }
    rig.receive(&queue, 1).await;
    for (delay_seconds, delayed) in [(100, 1199), (0, 0)] {
        queue = Queue { delay_seconds, revision: queue.revision + 1, ..queue };
        rig.store.provision(&queue).await.unwrap();
        rig.sweep().await;
        let counts = rig.store.counts(&queue).await.unwrap();
        assert_eq!((counts.delayed, counts.in_flight), (Some(delayed), Some(1)));
        assert_eq!(rig.receive(&queue, 1).await.is_empty(), delayed > 0);
    }
}

pub async fn a_message_that_is_stored_behind_the_search_is_still_found(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    let queue = rig.queue(None).await;
    assert_eq!(rig.receive(&queue, 1).await, []);
    // As a replica whose clock is a minute behind would store it.
    let past = rig.now - seconds(60);
    let message = Message::new(Uuid::new_v4(), "late".into(), None, past);
    rig.store.ingest(&queue, &[Ingested { message, not_before: Some(past) }]).await.unwrap();
    assert_eq!(rig.receive(&queue, 1).await, [], "the search starts behind deleted entries");
    rig.advance(seconds(10)).await;
    assert_eq!(bodies(&rig.receive(&queue, 1).await), "late");
}
