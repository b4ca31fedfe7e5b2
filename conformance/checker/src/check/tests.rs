use super::Outcome::{Confirmed, Rejected, Uncertain};
use super::*;
use crate::Affected;
use crate::history::Delete;

const FIFO: bool = true;
const STANDARD: bool = false;
const TIMEOUT: Time = 100;

/// Acknowledged messages 0, 1 and so on, in one group.
fn sent(count: Id) -> Vec<Sent> {
    let follows = |id: Id| id.checked_sub(1);
    let one =
        |id| Sent { id, group: 0, follows: follows(id), acknowledged: true, uncertain_tries: 0 };
    (0..count).map(one).collect()
}

/// A receive that is asked at a time, and answered one tick later. So is its delete.
fn receive(asked: Time, ids: &[Id], delete: Option<(Time, Outcome)>) -> Receive {
    let delete = delete.map(|(asked, outcome)| Delete { asked, answered: asked + 1, outcome });
    let hidden_until = asked + TIMEOUT;
    let delivery = |&id: &Id| Delivery {
        id: Some(id),
        copy: id.into(),
        hidden_until,
        late_change: None,
        delete,
    };
    Receive { asked, answered: asked + 1, deliveries: ids.iter().map(delivery).collect() }
}

fn done(asked: Time, ids: &[Id]) -> Receive {
    receive(asked, ids, Some((asked + 5, Confirmed)))
}

fn found(sent: Vec<Sent>, receives: &[Receive], fifo: bool) -> Violations {
    check(&History { sent, receives: receives.to_vec() }, fifo).1
}

fn ids(ids: &[Id]) -> Affected {
    ids.iter().copied().collect()
}

fn none() -> Violations {
    Violations::default()
}

#[test]
fn a_sound_history_is_counted_and_not_blamed() {
    let receives = vec![
        receive(0, &[0, 1], None),
        receive(100, &[0, 1], Some((250, Rejected))),
        done(300, &[0, 1]),
        receive(310, &[2], Some((315, Uncertain))),
    ];
    let (counts, violations) = check(&History { sent: sent(3), receives }, FIFO);
    assert_eq!(violations, none());
    let expected = Counts {
        messages: 3,
        sends_acknowledged: 3,
        sends_uncertain: 0,
        deliveries: 7,
        deletes_confirmed: 2,
        deletes_uncertain: 1,
        deletes_rejected: 2,
        jobs_completed: 3,
        jobs_repeated: 2,
        ..Counts::default()
    };
    assert_eq!(counts, expected);
}

#[test]
fn a_message_is_lost_unless_a_consumer_deleted_it_or_its_send_was_never_acknowledged() {
    let mut sent = sent(5);
    sent[4].acknowledged = false;
    let receives = [done(0, &[0]), receive(0, &[1], None), receive(0, &[2], Some((200, Rejected)))];
    assert_eq!(found(sent, &receives, STANDARD), Violations { lost: ids(&[1, 2, 3]), ..none() });
}

#[test]
fn an_unknown_id_and_an_unreadable_body_are_unexpected() {
    let mut receives = [done(0, &[0, 7, 8])];
    receives[0].deliveries[2].id = None;
    let unexpected = Affected { count: 2, examples: vec![7] };
    assert_eq!(found(sent(1), &receives, STANDARD), Violations { unexpected, ..none() });
}

#[test]
fn a_second_copy_needs_an_uncertain_send_and_a_standard_queue() {
    let mut receives = [done(0, &[0]), done(10, &[0])];
    receives[1].deliveries[0].copy = 99;
    let resent = vec![Sent { uncertain_tries: 1, ..sent(1)[0] }];
    let duplicated = Violations { duplicated: ids(&[0]), ..none() };
    assert_eq!(found(sent(1), &receives, STANDARD), duplicated);
    assert_eq!(found(resent.clone(), &receives, FIFO), duplicated);
    assert_eq!(found(resent, &receives, STANDARD), none());
}

#[test]
fn a_return_after_a_delete_is_a_duplicate_unless_a_standard_delete_came_late() {
    let duplicated = Violations { duplicated: ids(&[0]), ..none() };
    assert_eq!(found(sent(1), &[done(0, &[0]), done(200, &[0])], STANDARD), duplicated);
    let late = [receive(0, &[0], Some((150, Confirmed))), done(200, &[0])];
    assert_eq!(found(sent(1), &late, STANDARD), none());
    assert_eq!(found(sent(1), &late, FIFO), duplicated);
}

#[test]
fn an_answer_that_arrives_after_another_consumers_delete_is_no_duplicate() {
    let slow = Receive { answered: 500, ..receive(0, &[0], None) };
    assert_eq!(found(sent(1), &[slow, done(200, &[0])], FIFO), none());
}

#[test]
fn a_delivery_within_a_timeout_is_held_twice() {
    let mut receives = [receive(0, &[0], None), done(50, &[0])];
    assert_eq!(found(sent(1), &receives, STANDARD), Violations { held_twice: ids(&[0]), ..none() });
    // A release ends the hold.
    receives[0].deliveries[0].hidden_until = 40;
    assert_eq!(found(sent(1), &receives, STANDARD), none());
}

#[test]
fn a_late_change_with_an_older_handle_ends_a_hold_on_a_standard_queue_only() {
    let mut receives = [receive(0, &[0], None), receive(110, &[0], None), done(150, &[0])];
    let held_twice = Violations { held_twice: ids(&[0]), ..none() };
    receives[0].deliveries[0].late_change = Some(140);
    assert_eq!(found(sent(1), &receives, STANDARD), none());
    assert_eq!(found(sent(1), &receives, FIFO), held_twice);
    receives[0].deliveries[0].late_change = Some(160);
    assert_eq!(found(sent(1), &receives, STANDARD), held_twice);
}

#[test]
fn a_group_is_held_until_its_delete_is_asked_for() {
    let unordered: Vec<_> = sent(2).into_iter().map(|it| Sent { follows: None, ..it }).collect();
    let receives = [receive(0, &[0], Some((50, Confirmed))), done(20, &[1])];
    let held_twice = Violations { held_twice: ids(&[1]), ..none() };
    assert_eq!(found(unordered.clone(), &receives, FIFO), held_twice);
    assert_eq!(found(unordered, &receives, STANDARD), none());
    assert_eq!(found(sent(2), &[done(0, &[0]), done(5, &[1])], FIFO), none());
}

#[test]
fn a_message_may_not_overtake_within_a_receive_or_across_receives() {
    let overtaken = Violations { out_of_order: ids(&[1]), ..none() };
    let undone_delete = receive(0, &[0], Some((5, Uncertain)));
    for receives in [
        vec![done(0, &[1, 0])],
        vec![done(0, &[1]), done(10, &[0])],
        vec![receive(0, &[0], None), done(200, &[1]), done(300, &[0])],
        vec![undone_delete, done(200, &[1]), done(300, &[0])],
    ] {
        assert_eq!(found(sent(2), &receives, FIFO), overtaken, "{receives:?}");
        assert_eq!(found(sent(2), &receives, STANDARD), none());
    }
}

#[test]
fn a_delete_in_time_may_not_be_rejected() {
    let receives = [receive(0, &[0], Some((5, Rejected))), done(200, &[0])];
    let rejected = Violations { receipts_rejected: ids(&[0]), ..none() };
    assert_eq!(found(sent(1), &receives, FIFO), rejected);
}
