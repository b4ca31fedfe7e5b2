//! Erasing a trial, on each kind of backend.

use crate::launchers::Launcher;
use crate::rig::{claim_of, fifo_of, outgoing, placement, settings_of};
use crate::trial::trial;
use libtest_mimic::Trial;
use qferry_contract::clock::SystemClock;
use qferry_contract::envelope::{Content, seal};
use qferry_contract::{Backend, Claim, Host, Queue, Result, Settings, TrialName};
use qferry_profiles::Card;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

async fn open(settings: &dyn Settings, control_id: u128) -> Box<dyn Backend> {
    settings.open(Host::detached(Uuid::from_u128(control_id), Arc::new(SystemClock))).await.unwrap()
}

async fn queue_with_a_message(backend: &dyn Backend, card: &Card, name: &str) -> Queue {
    let (fifo, mapping) = (fifo_of(card), card.name.clone());
    let name = format!("{name}{}", if fifo.is_some() { ".fifo" } else { "" });
    let resource = backend.allot(&name, Uuid::new_v4()).await.unwrap();
    let queue = Queue { mapping, ..placement(resource, fifo) };
    backend.provision(&queue).await.unwrap();
    send(backend, &queue).await.unwrap();
    queue
}

async fn send(backend: &dyn Backend, queue: &Queue) -> Result<()> {
    let mut message = outgoing(queue, if queue.fifo.is_some() { "g:1" } else { "1" });
    message.envelope = seal(&Content { body: "1".into(), ..Content::default() });
    backend.send(queue, &[message]).await?.remove(0).map(drop)
}

async fn takes_all_of_a_trial_and_nothing_else(launcher: Launcher) {
    let card = launcher.cards().remove(0);
    let running = (launcher.start)(&card).await;
    let (usual, name) = (settings_of(&running.settings), TrialName::random());
    let in_use = open(usual.settings(), 1).await;
    let kept = queue_with_a_message(&*in_use, &card, "orders").await;

    let mut isolated = usual.clone();
    isolated.settings_mut().isolate(&name).unwrap();
    let tried = open(isolated.settings(), 2).await;
    let erased = queue_with_a_message(&*tried, &card, &format!("{name}-0-a")).await;
    drop(tried);
    // Whichever of the two settings it is asked of, and however often.
    for settings in [&usual, &isolated] {
        settings.settings().erase(&name).await.unwrap();
    }

    // With its stamp gone, another control store can take the namespace, and finds no queue there.
    assert!(send(&*open(isolated.settings(), 3).await, &erased).await.is_err());
    in_use.ping().await.unwrap();
    for _ in 0..50 {
        let claim = Claim { max_wait: Duration::from_secs(1), ..claim_of(1) };
        if !in_use.claim(&kept, &claim).await.unwrap().deliveries[0].is_empty() {
            return;
        }
    }
    panic!("the message of the queue in use is gone");
}

pub fn trials() -> Vec<Trial> {
    let trial_of = |launcher: &'static Launcher| {
        let name = format!("{}::erasing_takes_all_of_a_trial_and_nothing_else", launcher.kind);
        let is_skipped = launcher.skips(&name);
        trial(name, || takes_all_of_a_trial_and_nothing_else(*launcher))
            .with_ignored_flag(is_skipped)
    };
    crate::launchers::ALL.iter().map(trial_of).collect()
}
