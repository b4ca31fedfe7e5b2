//! The rules of a backend that can be looked at: searching, seizing one message, and blocked groups.

use crate::rig::{Rig, bodies, fifo_of};
use qferry_contract::lease::MessageState::{Delayed, InFlight, Visible};
use qferry_contract::{Change, Look, Queue, Seen, Verdict, VisibilityChange, seconds};
use qferry_profiles::Card;

/// What a whole search finds, and how many messages it examines.
async fn search(rig: &Rig, queue: &Queue, mut look: Look) -> (Vec<Seen>, usize) {
    let (mut found, mut examined) = (Vec::new(), 0);
    loop {
        let step = rig.store.look(queue, &look).await.unwrap();
        assert!(step.examined.len() <= look.most);
        examined += step.examined.len();
        found.extend(step.found);
        match step.is_last {
            true => return (found, examined),
            false => look.after = *step.examined.last().unwrap(),
        }
    }
}

async fn with_body(rig: &Rig, queue: &Queue, body: &str) -> Seen {
    let (all, _) = search(rig, queue, Look { most: 10, ..Look::default() }).await;
    all.into_iter().find(|seen| seen.message.envelope == body).unwrap()
}

pub async fn a_search_examines_each_message_once(mut rig: Rig, card: &Card) {
    let queue = rig.queue(fifo_of(card)).await;
    rig.send(&queue, "a:1 a:2 b:3 a:4 b:5").await;
    rig.send(&queue, "a:6 b:7").await;
    let of_group = Look { most: 3, group: Some("b".into()), ..Look::default() };
    let (found, examined) = search(&rig, &queue, of_group).await;
    let mut envelopes: Vec<_> = found.iter().map(|seen| &seen.message.envelope[..]).collect();
    envelopes.sort();
    assert_eq!((envelopes.concat(), examined), (b"357".to_vec(), 7));

    let by_id = Look { most: 2, ids: [found[1].message.id].into(), ..Look::default() };
    let (same, _) = search(&rig, &queue, by_id).await;
    assert_eq!(Vec::from_iter(same.iter().map(|seen| &seen.message)), [&found[1].message]);
    assert_eq!(rig.store.counts(&queue).await.unwrap().visible, Some(7));
}

pub async fn seizing_a_message_changes_no_other(mut rig: Rig, card: &Card) {
    let queue = rig.queue(fifo_of(card)).await;
    let group = if queue.fifo.is_some() { "g:" } else { "" };
    for body in ["head", "second", "middle", "kept", "last"] {
        rig.send(&queue, &format!("{group}{body}")).await;
    }
    rig.send(&Queue { delay_seconds: 300, ..queue.clone() }, &format!("{group}delayed")).await;
    let held = rig.receive(&queue, 1).await;
    for (body, state) in [("middle", Visible), ("delayed", Delayed), ("head", InFlight)] {
        let seen = with_body(&rig, &queue, body).await;
        let seized = rig.store.seize(&queue, &seen.message, 30).await.unwrap().unwrap();
        assert_eq!((seen.state, seized.was_in_flight_for.is_some()), (state, state == InFlight));
        assert_eq!(seized.delivery.message, seen.message, "it counts as no receive");
        assert_eq!(rig.delete(&queue, &[seized.delivery]).await, [Verdict::Done]);
        assert!(rig.store.seize(&queue, &seen.message, 30).await.unwrap().is_none());
    }
    assert_eq!(rig.delete(&queue, &held).await, [Verdict::Gone]);

    // One that is seized and then left comes back in its place.
    let kept = with_body(&rig, &queue, "kept").await;
    rig.store.seize(&queue, &kept.message, 10).await.unwrap().unwrap();
    let first = rig.receive(&queue, 10).await;
    assert_eq!(bodies(&first), if queue.fifo.is_some() { "second" } else { "second last" });
    rig.delete(&queue, &first).await;
    rig.advance(seconds(11)).await;
    let rest = rig.receive(&queue, 10).await;
    assert_eq!(bodies(&rest), if queue.fifo.is_some() { "kept last" } else { "kept" });
    assert!(rest.iter().all(|it| it.message.receives == 1));
    rig.delete(&queue, &rest).await;
    let counts = rig.store.counts(&queue).await.unwrap();
    assert_eq!([counts.visible, counts.in_flight, counts.delayed], [Some(0); 3]);
}

pub async fn a_group_is_blocked_once_its_head_has_come_back(mut rig: Rig, card: &Card) {
    let queue = rig.queue(fifo_of(card)).await;
    let blocked = async |rig: &Rig| {
        let groups = rig.store.blocked_groups(&queue, 10).await.unwrap().into_iter();
        groups.map(|it| (it.group, it.receives, it.waiting)).collect::<Vec<_>>()
    };
    rig.send(&queue, "healthy:1").await;
    rig.receive(&queue, 1).await;
    rig.send(&queue, "poisoned:2 poisoned:3").await;
    let receipt = rig.receive(&queue, 1).await.remove(0).receipt;
    assert_eq!(blocked(&rig).await, []);
    let release = [VisibilityChange { receipt, change: Change::HideFor(0) }];
    rig.store.change_visibility(&queue, &release).await.unwrap();
    assert_eq!(blocked(&rig).await, [("poisoned".into(), 1, 1)]);
    rig.receive(&queue, 1).await;
    assert_eq!(blocked(&rig).await, [("poisoned".into(), 2, 1)]);
}
