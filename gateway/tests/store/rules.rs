//! What the model leaves out: turns, attempts, dead letters and fencing.

use crate::inspecting::{
    a_group_is_blocked_once_its_head_has_come_back, a_search_examines_each_message_once,
    seizing_a_message_changes_no_other,
};
use crate::rig::{AS_AWS, Rig, bodies, claim_of, fifo_of, redriving};
use crate::subject::Subject;
use crate::trial::trial;
use libtest_mimic::Trial;
use qferry_contract::{
    Change, Claim, Delivery, Disposal, ErrorKind, Ingested, Message, Outgoing, Published, Queue,
    Settlement, Verdict, VisibilityChange, seconds,
};
use qferry_profiles::Card;
use qferry_profiles::card::DeadLetterMode::{Atomic, Forwarded};
use std::sync::Arc;
use uuid::Uuid;

async fn change(rig: &Rig, queue: &Queue, delivery: &Delivery, change: Change) -> Verdict {
    let changes = [VisibilityChange { receipt: delivery.receipt.clone(), change }];
    rig.store.change_visibility(queue, &changes).await.unwrap()[0]
}

/// Sends so that the groups become ready in the order of their first messages. The SQL engine keeps
/// that order within one call, and other backends need not.
async fn send_in_order(rig: &mut Rig, queue: &Queue, words: &str) {
    let calls = if rig.has_tables() { vec![words] } else { words.split(' ').collect() };
    for words in calls {
        rig.send(queue, words).await;
    }
}

async fn groups_take_turns(mut rig: Rig, _: &Card) {
    let queue = rig.queue(Some(AS_AWS)).await;
    send_in_order(&mut rig, &queue, "z:z1 a:a1 z:z2 z:z3 m:m1").await;
    let first = rig.receive(&queue, 2).await;
    assert_eq!(bodies(&first), "z1 z2");
    rig.delete(&queue, &first).await;
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "a1 m1 z3", "a freed group waits its turn");
}

async fn tenants_take_turns(mut rig: Rig, _: &Card) {
    let fair = rig.queue(None).await;
    rig.send(&fair, "n:n1 n:n2 n:n3 n:n4").await;
    rig.send(&fair, "q:q1").await;
    assert_eq!(bodies(&rig.receive(&fair, 1).await), "n1");
    assert_eq!(bodies(&rig.receive(&fair, 1).await), "q1");
}

async fn an_attempt_is_replayed_until_a_message_changes_or_five_minutes_pass(
    mut rig: Rig,
    _: &Card,
) {
    let queue = rig.queue(Some(AS_AWS)).await;
    let attempt = |id: &str| {
        let mut claim = claim_of(2);
        claim.receives[0].attempt_id = Some(id.into());
        claim
    };
    send_in_order(&mut rig, &queue, "a:1 a:2 b:3 b:4").await;
    let first = rig.claim(&queue, attempt("x")).await;
    rig.advance(seconds(20)).await;
    assert_eq!(rig.claim(&queue, attempt("x")).await, first);
    rig.advance(seconds(20)).await;
    assert_eq!(change(&rig, &queue, &first[1], Change::HideFor(500)).await, Verdict::Done);
    let second = rig.claim(&queue, attempt("x")).await;
    assert_eq!(bodies(&second), "3 4");
    rig.advance(seconds(301)).await;
    assert_eq!(bodies(&rig.claim(&queue, attempt("x")).await), "1 3");
}

async fn a_receive_hides_a_message_for_twelve_hours_in_all(mut rig: Rig, _: &Card) {
    let queue = Queue { retention_seconds: 100_000, revision: 2, ..rig.queue(None).await };
    rig.store.provision(&queue).await.unwrap();
    rig.store
        .provision(&Queue { retention_seconds: 60, revision: 1, ..queue.clone() })
        .await
        .unwrap();
    rig.send(&queue, "1").await;
    let held = rig.receive(&queue, 1).await;
    rig.advance(seconds(100)).await;
    let refused = Verdict::TooLong { seconds_left: 43_100 };
    assert_eq!(change(&rig, &queue, &held[0], Change::HideFor(43_101)).await, refused);
    assert_eq!(change(&rig, &queue, &held[0], Change::HideFor(43_100)).await, Verdict::Done);
}

async fn an_older_receipt_acts_only_for_a_client_of_a_standard_queue(mut rig: Rig, card: &Card) {
    let fifo = fifo_of(card);
    let with_groups = fifo.is_some() || card.ordering.fair;
    for words in fifo.is_none().then_some("1").into_iter().chain(with_groups.then_some("g:1")) {
        let queue = rig.queue(fifo).await;
        rig.send(&queue, words).await;
        let old = rig.receive(&queue, 1).await;
        rig.advance(seconds(31)).await;
        rig.receive(&queue, 1).await;
        assert_eq!(rig.delete(&queue, &old).await, [Verdict::Superseded]);
        for ours in [Change::HideFor(0), Change::Undeliver] {
            assert_eq!(change(&rig, &queue, &old[0], ours).await, Verdict::Superseded);
        }
        let expected = if fifo.is_some() { Verdict::Superseded } else { Verdict::Done };
        assert_eq!(change(&rig, &queue, &old[0], Change::HideEvenIfSuperseded(0)).await, expected);
        let disposal = Disposal::DeleteEvenIfSuperseded;
        let delete = [Settlement { receipt: old[0].receipt.clone(), disposal }];
        assert_eq!(rig.store.settle(&queue, &delete).await.unwrap(), [expected]);
    }
}

async fn messages_behind_an_expired_backlog_are_delivered(mut rig: Rig, card: &Card) {
    let cases = [(None, "", false), (None, "", true), (Some(AS_AWS), "g:", false)];
    for (fifo, group, touched) in cases.into_iter().filter(|case| case.0 == fifo_of(card)) {
        let queue = rig.queue(fifo).await;
        let backlog: Vec<String> = (0..1200).map(|number| format!("{group}{number}")).collect();
        rig.send(&queue, &backlog.join(" ")).await;
        rig.advance(seconds(300)).await;
        if touched {
            assert_eq!(rig.receive(&queue, 1200).await.len(), 1200);
        }
        rig.advance(seconds(301)).await;
        rig.send(&queue, &format!("{group}live")).await;
        let claimed = rig.store.claim(&queue, &claim_of(1)).await.unwrap();
        let mut found = claimed.deliveries.concat();
        // A store may leave it until after the sweep, but only with a time to look again.
        if found.is_empty() && (touched || fifo.is_some()) {
            assert!(claimed.next_due.is_some_and(|due| due.as_secs() == 0));
            rig.sweep().await;
            found = rig.receive(&queue, 10).await;
        }
        assert_eq!(bodies(&found), "live");
    }
}

async fn an_ingest_is_remembered_until_it_is_confirmed(mut rig: Rig, _: &Card) {
    let queue = rig.queue(Some(AS_AWS)).await;
    let copy = |body: &'static str| Ingested {
        message: Message::new(Uuid::new_v4(), body.into(), Some("g".into()), rig.now),
        not_before: None,
    };
    let both = [copy("confirmed"), copy("unconfirmed")];
    rig.store.ingest(&queue, &both).await.unwrap();
    let keys = [qferry_contract::dedup::ingest_key(&both[0].message)];
    rig.store.confirm_ingest(&queue, &keys).await.unwrap();
    let held = rig.receive(&queue, 10).await;
    rig.delete(&queue, &held).await;
    rig.store.ingest(&queue, &both).await.unwrap();
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "");
    rig.advance(seconds(300)).await;
    rig.sweep().await;
    if rig.has_tables() {
        assert_eq!(rig.rows_in("markers").await, 1);
    }
    rig.store.ingest(&queue, &both[1..]).await.unwrap();
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "");
}

async fn an_undelivered_message_was_never_received(mut rig: Rig, _: &Card) {
    let queue = rig.queue(None).await;
    rig.send(&queue, "1").await;
    let lost = rig.receive(&queue, 1).await;
    change(&rig, &queue, &lost[0], Change::Undeliver).await;
    let (then, again) = (rig.now, rig.receive(&queue, 1).await);
    assert_eq!((again[0].message.receives, again[0].message.first_received_at), (1, Some(then)));
}

async fn dead_letters_move_in_one_step_and_in_order(mut rig: Rig, card: &Card) {
    let fifo = fifo_of(card);
    let words = if fifo.is_some() { "g:1 g:2" } else { "1 2" };
    let (queue, dead) = (rig.queue(fifo).await, rig.queue(fifo).await);
    rig.send(&queue, words).await;
    let first = rig.claim(&queue, redriving(1, Some(&dead))).await;
    rig.advance(seconds(31)).await;
    rig.send(&queue, &words[..words.len() / 2].replace('1', "3")).await;
    assert_eq!(bodies(&rig.claim(&queue, redriving(1, Some(&dead))).await), "3");
    let letters = rig.receive(&dead, 10).await;
    assert!(bodies(&letters) == "1 2" || (fifo.is_none() && bodies(&letters) == "2 1"));
    let letter = &letters.iter().find(|one| one.message.id == first[0].message.id).unwrap().message;
    assert_eq!((letter.receives, letter.dead_letter_source.as_deref()), (2, Some("arn")));
    assert_eq!(letter.sent_at == first[0].message.sent_at, fifo.is_none());
}

async fn a_forwarded_dead_letter_blocks_its_group_and_arrives_once(mut rig: Rig, _: &Card) {
    let (queue, dead) = (rig.queue(Some(AS_AWS)).await, rig.queue(Some(AS_AWS)).await);
    rig.send(&queue, "g:1 g:2").await;
    rig.receive(&queue, 1).await;
    for _crash_before_the_delete in 0..2 {
        rig.advance(seconds(31)).await;
        let claimed = rig.store.claim(&queue, &redriving(1, None)).await.unwrap();
        assert_eq!([bodies(&claimed.overdue), bodies(&claimed.deliveries[0])], ["1", ""]);
        let message = claimed.overdue[0].message.clone().into_dead_letter("arn", true, rig.now);
        rig.store.ingest(&dead, &[Ingested { message, not_before: None }]).await.unwrap();
    }
    assert_eq!(bodies(&rig.receive(&dead, 10).await), "1");
}

async fn a_copy_keeps_its_past_and_arrives_once(mut rig: Rig, _: &Card) {
    let queue = rig.queue(None).await;
    let message = Message {
        receives: 2,
        first_received_at: Some(rig.now - seconds(5)),
        dead_letter_source: Some("arn".into()),
        ..Message::new(Uuid::new_v4(), "1".into(), None, rig.now - seconds(9))
    };
    let copy = [Ingested { message: message.clone(), not_before: Some(rig.now + seconds(10)) }];
    for _crash_before_the_delete in 0..2 {
        rig.store.ingest(&queue, &copy).await.unwrap();
    }
    assert_eq!(bodies(&rig.receive(&queue, 10).await), "");
    rig.advance(seconds(10)).await;
    let arrived: Vec<_> = rig.receive(&queue, 10).await.into_iter().map(|it| it.message).collect();
    assert_eq!(arrived, [Message { receives: 3, ..message }]);
    if rig.has_tables() {
        assert_eq!(rig.rows_in("messages").await, 1);
    }
}

async fn a_publish_passes_over_a_gone_outbox_and_stops_at_a_gone_topic(mut rig: Rig, _: &Card) {
    let (topic, gone, kept) = (rig.queue(None).await, rig.queue(None).await, rig.queue(None).await);
    let published = |body: &'static str| Published {
        message: Outgoing {
            id: Uuid::new_v4(),
            envelope: body.into(),
            group: None,
            dedup_id: None,
            delay_seconds: 0,
        },
        archived: false,
        outboxes: vec![Arc::new(gone.clone()), Arc::new(kept.clone())],
    };
    rig.store.retire(&gone).await.unwrap();
    rig.store.publish(&topic, &[published("1")]).await.unwrap();
    rig.store.retire(&topic).await.unwrap();
    let refused = rig.store.publish(&topic, &[published("2")]).await.unwrap_err();
    assert_eq!(refused.kind, ErrorKind::Fenced);
    rig.advance(1000).await;
    assert_eq!(bodies(&rig.receive(&kept, 10).await), "1");
}

async fn a_new_fifo_delay_reaches_stored_messages(mut rig: Rig, _: &Card) {
    let queue = Queue { delay_seconds: 300, revision: 2, ..rig.queue(Some(AS_AWS)).await };
    rig.store.provision(&queue).await.unwrap();
    rig.send(&queue, "g:1").await;
    rig.store.provision(&Queue { delay_seconds: 10, revision: 3, ..queue.clone() }).await.unwrap();
    assert_eq!(bodies(&rig.receive(&queue, 1).await), "");
    rig.advance(seconds(10)).await;
    assert_eq!(bodies(&rig.receive(&queue, 1).await), "1");
}

async fn a_stale_placement_is_fenced(mut rig: Rig, _: &Card) {
    let queue = rig.queue(None).await;
    rig.send(&queue, "1").await;
    let held = rig.receive(&queue, 1).await;
    let settlement = [Settlement { receipt: held[0].receipt.clone(), disposal: Disposal::Delete }];
    let other_epoch = Queue { epoch: 2, ..queue.clone() };
    for stale in [&other_epoch, &queue] {
        let kinds = [
            rig.store.send(stale, &[]).await.unwrap_err().kind,
            rig.store.claim(stale, &claim_of(1)).await.unwrap_err().kind,
            rig.store.settle(stale, &settlement).await.unwrap_err().kind,
            rig.store.counts(stale).await.unwrap_err().kind,
            rig.store.purge(stale).await.unwrap_err().kind,
        ];
        assert_eq!(kinds, [ErrorKind::Fenced; 5]);
        rig.store.retire(&queue).await.unwrap();
    }
}

async fn a_claim_keeps_to_its_byte_budget(mut rig: Rig, _: &Card) {
    let queue = rig.queue(None).await;
    rig.send(&queue, &vec!["x".repeat(1 << 20); 30].join(" ")).await;
    let claim = Claim { receives: vec![claim_of(10).receives[0].clone(); 3], ..claim_of(1) };
    let claimed = rig.store.claim(&queue, &claim).await.unwrap();
    assert_eq!(claimed.deliveries.iter().map(Vec::len).collect::<Vec<_>>(), [10, 10, 0]);
}

/// Each rule runs on the first classic card, and on the first FIFO card that does all that AWS does,
/// if that card has what the rule needs.
pub fn trials(subject: Subject, cards: &[Card]) -> Vec<Trial> {
    let mut trials = Vec::new();
    for settings in [None, Some(AS_AWS)] {
        let Some(card) = cards.iter().find(|card| fifo_of(card) == settings) else { continue };
        macro_rules! rules {
            ($($rule:ident if $needs:expr,)*) => {$(
                if $needs {
                    let (name, card) = (format!("{}::{}", card.name, stringify!($rule)), card.clone());
                    let test = async move || $rule(subject.open(&card).await, &card).await;
                    let is_broken = subject.breaks(stringify!($rule));
                    trials.push(trial(name, test).with_ignored_flag(is_broken));
                }
            )*};
        }
        let (can, fifo, classic) = (card.capabilities, settings.is_some(), settings.is_none());
        let hides_for_twelve_hours =
            card.visibility.changes && card.visibility.max_seconds == 43_200;
        let (mode, delays) = (card.dead_letters.mode, card.delay.max_seconds >= 300);
        rules! {
            groups_take_turns if fifo,
            tenants_take_turns if card.ordering.fair,
            an_attempt_is_replayed_until_a_message_changes_or_five_minutes_pass
                if card.replay.receive_attempts,
            a_receive_hides_a_message_for_twelve_hours_in_all if classic && hides_for_twelve_hours,
            an_older_receipt_acts_only_for_a_client_of_a_standard_queue
                if card.receipts.stale_detected,
            an_undelivered_message_was_never_received if classic && can.undoes_receives,
            messages_behind_an_expired_backlog_are_delivered if can.bulk_calls,
            an_ingest_is_remembered_until_it_is_confirmed if fifo,
            dead_letters_move_in_one_step_and_in_order if mode == Atomic,
            a_forwarded_dead_letter_blocks_its_group_and_arrives_once
                if fifo && matches!(mode, Atomic | Forwarded),
            a_copy_keeps_its_past_and_arrives_once if classic && delays && can.keys_by_message_id,
            a_publish_passes_over_a_gone_outbox_and_stops_at_a_gone_topic if classic && can.topics,
            a_new_fifo_delay_reaches_stored_messages if fifo && delays,
            seizing_a_message_changes_no_other if can.inspect,
            a_search_examines_each_message_once if can.inspect,
            a_group_is_blocked_once_its_head_has_come_back if fifo && can.inspect,
            a_stale_placement_is_fenced if classic && can.rejects_stale_writes,
            a_claim_keeps_to_its_byte_budget if classic && card.size.max_message_bytes >= 1 << 20,
        }
    }
    trials
}
