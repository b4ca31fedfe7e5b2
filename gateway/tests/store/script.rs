//! Seeded random scripts, played on a store and on the model.

use crate::model::{Model, Ticket};
use crate::rig::{Rig, fifo_of};
use crate::subject::Subject;
use crate::trial::trial;
use libtest_mimic::Trial;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use qferry_contract::{
    Change, Claim, DedupScope, Disposal, Fifo, Outgoing, Queue, Receipt, Receive, Settlement,
    VisibilityChange, seconds,
};
use qferry_profiles::Card;
use std::time::Duration;
use uuid::Uuid;

const STEPS: usize = 120;

#[derive(Clone, Debug)]
enum Step {
    /// Group, dedup id and delay of each message.
    Send(Vec<(u8, u8, u32)>),
    /// Size and visibility of each receive.
    Claim(Vec<(usize, u32)>),
    /// Receipts are counted back from the newest.
    Delete(Vec<usize>),
    Hide(Vec<(usize, u32)>),
    Wait(u32),
    Sweep,
    Purge,
}

fn step() -> impl Strategy<Value = Step> {
    let timeouts = || select(&[0_u32, 5, 30, 30, 700][..]);
    prop_oneof![
        20 => vec((0..4_u8, 0..60_u8, select(&[0, 0, 0, 20][..])), 1..6).prop_map(Step::Send),
        20 => vec((1..=10_usize, timeouts()), 1..4).prop_map(Step::Claim),
        16 => vec(0..12_usize, 1..8).prop_map(Step::Delete),
        10 => vec((0..12_usize, timeouts()), 1..4).prop_map(Step::Hide),
        10 => select(&[1, 5, 20, 30, 150, 290][..]).prop_map(Step::Wait),
        3 => Just(Step::Sweep),
        1 => Just(Step::Purge),
    ]
}

struct Player<'a> {
    rig: &'a mut Rig,
    card: &'a Card,
    /// The steps so far, which are printed if the test fails.
    played: Vec<Step>,
    queue: Queue,
    model: Model,
    with_groups: bool,
    receipts: Vec<(Receipt, Ticket)>,
    claims: u64,
}

impl Drop for Player<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{} ({:?}) failed at the last of these steps:",
                self.card.name, self.model.fifo
            );
            self.played.iter().for_each(|step| eprintln!("  {step:?}"));
        }
    }
}

impl Player<'_> {
    /// The nearest visibility timeout that the card allows.
    fn allowed(&self, seconds: u32) -> u32 {
        seconds.clamp(self.card.visibility.min_seconds, self.card.visibility.max_seconds)
    }

    fn receipt(&self, back: usize) -> Option<(Receipt, Ticket)> {
        self.receipts.iter().rev().nth(back).cloned()
    }

    fn message(&self, (group, dedup, delay): (u8, u8, u32)) -> Outgoing {
        let (id, fifo) = (Uuid::new_v4(), self.model.fifo.is_some());
        Outgoing {
            id,
            envelope: id.to_string().into(),
            group: (fifo || (self.with_groups && group > 0)).then(|| format!("g{group}")),
            dedup_id: fifo.then(|| dedup.to_string()),
            delay_seconds: delay.min(self.card.delay.max_seconds),
        }
    }

    async fn play(&mut self, step: Step) {
        self.played.push(step.clone());
        let (store, queue) = (&self.rig.store, &self.queue);
        match step {
            Step::Hide(_) if !self.card.visibility.changes => {}
            Step::Purge if !self.card.purge.supported => {}
            Step::Send(specs) => {
                let messages: Vec<_> = specs.into_iter().map(|spec| self.message(spec)).collect();
                let answers = store.send(queue, &messages).await.unwrap();
                let ids: Vec<Uuid> = answers.into_iter().map(|one| one.unwrap().id).collect();
                assert_eq!(
                    ids,
                    messages.iter().map(|one| self.model.send(one)).collect::<Vec<_>>()
                );
            }
            Step::Claim(specs) => self.claim(specs).await,
            Step::Delete(picks) => {
                let picked = picks.into_iter().filter_map(|back| self.receipt(back));
                let delete = |(receipt, ticket)| {
                    (Settlement { receipt, disposal: Disposal::Delete }, ticket)
                };
                let (settlements, tickets): (Vec<_>, Vec<_>) = picked.map(delete).unzip();
                let mut verdicts = store.settle(queue, &settlements).await.unwrap();
                let mut expected: Vec<_> =
                    tickets.iter().map(|one| self.model.delete(*one)).collect();
                // Of several receipts for one message, any may come first.
                for position in 0..tickets.len() {
                    if tickets.iter().filter(|other| other.0 == tickets[position].0).count() > 1 {
                        verdicts[position] = qferry_contract::Verdict::Gone;
                        expected[position] = verdicts[position];
                    }
                }
                assert_eq!(verdicts, expected);
            }
            Step::Hide(picks) => {
                let (mut changes, mut expected) = (Vec::new(), Vec::new());
                for (back, seconds) in picks {
                    let Some((receipt, ticket)) = self.receipt(back) else { continue };
                    let seconds = self.allowed(seconds);
                    changes.push(VisibilityChange { receipt, change: Change::HideFor(seconds) });
                    expected.push(self.model.hide(ticket, seconds));
                }
                assert_eq!(store.change_visibility(queue, &changes).await.unwrap(), expected);
            }
            Step::Wait(count) => self.wait(seconds(count)).await,
            Step::Sweep => self.rig.sweep().await,
            Step::Purge => {
                store.purge(queue).await.unwrap();
                self.model.purge();
            }
        }
        self.wait(1000).await;
        let counts = self.rig.store.counts(&self.queue).await.unwrap();
        let offered = &self.card.counts;
        let offered = [
            offered.visible && !offered.visible_includes_hidden,
            offered.in_flight,
            offered.delayed,
        ];
        let if_offered =
            |all: [Option<u64>; 3]| [0, 1, 2].map(|at| all[at].filter(|_| offered[at]));
        let counts = [counts.visible, counts.in_flight, counts.delayed];
        assert_eq!(if_offered(counts), if_offered(self.model.counts().map(Some)));
    }

    async fn wait(&mut self, micros: i64) {
        self.rig.advance(micros).await;
        self.model.set_time(self.rig.now);
    }

    async fn claim(&mut self, specs: Vec<(usize, u32)>) {
        // A group whose expired head was in flight is freed by the sweep.
        if self.model.fifo.is_some() {
            self.rig.sweep().await;
            self.wait(1000).await;
        }
        let receive = |(max_messages, seconds)| Receive {
            max_messages,
            visibility_seconds: if self.card.visibility.per_receive {
                self.allowed(seconds)
            } else {
                self.queue.visibility_seconds
            },
            attempt_id: None,
        };
        let receives = specs.into_iter().map(receive).collect();
        self.claims += 1;
        let claim = Claim { receives, serial: self.claims, ..Claim::default() };
        let claimed = self.rig.store.claim(&self.queue, &claim).await.unwrap();
        self.model.claim(&claim.receives, &claimed.deliveries);
        if claimed.deliveries.iter().any(Vec::is_empty) && self.model.has_deliverable() {
            assert_eq!(claimed.next_due, Some(Duration::ZERO), "a long poll would oversleep");
        }
        for one in claimed.deliveries.into_iter().flatten() {
            assert_eq!(one.message.envelope, one.message.id.to_string());
            self.receipts.push((one.receipt, (one.message.id, one.message.receives)));
        }
    }
}

/// The ways to set up a card's queues: their FIFO settings, and whether messages have groups.
fn variants(card: &Card) -> Vec<(Option<Fifo>, bool)> {
    let Some(widest) = fifo_of(card) else {
        return [(None, false)]
            .into_iter()
            .chain(card.ordering.fair.then_some((None, true)))
            .collect();
    };
    let mut all = vec![widest];
    // An operator's card can narrow one that offers everything in these ways.
    if card.dedup.queue_scope && card.dedup.group_scope && widest.group_batches {
        all.push(Fifo { dedup_scope: DedupScope::Group, group_batches: false, ..widest });
        all.push(Fifo { mixed_groups: false, ..widest });
    }
    all.into_iter().map(|fifo| (Some(fifo), true)).collect()
}

async fn behaves_as_the_model(mut rig: Rig, card: &Card, scripts: usize) {
    let mut seeded = TestRunner::deterministic();
    for (fifo, with_groups) in variants(card).repeat(scripts) {
        let queue = rig.queue(fifo).await;
        let model = Model::new(fifo, queue.retention_seconds);
        let (rig, played, receipts) = (&mut rig, Vec::new(), Vec::new());
        let mut player =
            Player { rig, card, played, queue, model, with_groups, receipts, claims: 0 };
        player.wait(0).await;
        for step in vec(step(), STEPS).new_tree(&mut seeded).unwrap().current() {
            player.play(step).await;
        }
    }
}

pub fn trial_of(subject: Subject, card: Card) -> Trial {
    trial(format!("{}::behaves_as_the_model", card.name), async move || {
        behaves_as_the_model(subject.open(&card).await, &card, subject.scripts()).await;
    })
}
