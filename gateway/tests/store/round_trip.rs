//! What every backend must do, even one whose time the tests cannot set.

use crate::rig::{Rig, claim_of, fifo_of};
use crate::subject::Subject;
use crate::trial::trial;
use libtest_mimic::Trial;
use qferry_contract::envelope::{self, Content};
use qferry_contract::{Claim, Outgoing, Queue, Verdict};
use qferry_profiles::Card;
use std::time::Duration;
use uuid::Uuid;

pub fn trial_of(subject: Subject, card: Card) -> Trial {
    trial(format!("{}::a_message_makes_a_round_trip", card.name), async move || {
        a_message_makes_a_round_trip(subject.open(&card).await, &card).await;
    })
}

async fn a_message_makes_a_round_trip(mut rig: Rig, card: &Card) {
    let fifo = fifo_of(card);
    let queue = Queue { mapping: card.name.clone(), ..rig.queue(fifo).await };
    rig.store.provision(&queue).await.unwrap();
    let content = Content { body: "hello".into(), ..Content::default() };
    let message = Outgoing {
        id: Uuid::new_v4(),
        envelope: envelope::seal(&content),
        group: fifo.map(|_| "group".into()),
        dedup_id: fifo.map(|_| "once".into()),
        delay_seconds: 0,
    };
    let accepted = rig.store.send(&queue, &[message]).await.unwrap().remove(0).unwrap();

    let arrival = async {
        loop {
            let claim = Claim { max_wait: Duration::from_secs(1), ..claim_of(1) };
            match rig.claim(&queue, claim).await.pop() {
                Some(delivery) => return delivery,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    let delivery = tokio::time::timeout(Duration::from_secs(60), arrival).await.unwrap();
    assert_eq!(delivery.message.id, accepted.id);
    assert_eq!(envelope::open(&delivery.message.envelope).unwrap().body, content.body);
    assert_eq!(rig.delete(&queue, &[delivery]).await, [Verdict::Done]);
    for _safe_to_repeat in 0..2 {
        rig.store.retire(&queue).await.unwrap();
    }
}
