//! A conformance run and a drill for each card of each kind that has a launcher.
//!
//! A kind's cards share one test and run side by side, since each mostly waits for timeouts.

use crate::launchers::{self, Launcher, with_each_launcher};
use crate::stack::Stack;
use crate::support::{assert_conforms, assert_drill_passes};
use futures::future::join_all;
use qferry::config::Backend;
use qferry_profiles::Card;
use std::slice::from_ref;

#[test]
fn each_registered_kind_has_a_launcher_and_a_card() {
    for kind in Backend::BUILT {
        launchers::of_kind(*kind).cards();
    }
}

async fn start_realistic(launcher: Launcher, card: &Card) -> Stack {
    let mut stack = Stack::start(from_ref(card), launcher.replicas).await;
    let (_, running) = &mut stack.backends[0];
    running.make_realistic.take().into_iter().for_each(|make_realistic| make_realistic());
    stack
}

async fn assert_card_conforms(launcher: Launcher, card: Card) {
    let stack = start_realistic(launcher, &card).await;
    let report = assert_conforms(&stack.config, &card.name).await;
    if let Some(expected) = (launcher.refusals)(&card) {
        assert_eq!(report.totals().refused, expected, "{report}");
    }
}

async fn assert_card_passes_a_drill(launcher: Launcher, card: Card) {
    let mut stack = start_realistic(launcher, &card).await;
    let (_, running) = &mut stack.backends[0];
    assert_drill_passes(&stack.config, &card.name, |drill| {
        (drill.replicas, drill.messages) = (launcher.replicas, launcher.drill_messages);
        (drill.faults, drill.backend_fault) = (launcher.drill_faults, running.crash_command.take());
    })
    .await;
    if let Some(assertions) = running.after_drill.take() {
        assertions.await;
    }
}

macro_rules! tests_of {
    ($($kind:ident),*) => {$(
        mod $kind {
            use super::*;
            use crate::launchers::$kind::LAUNCHER;

            #[tokio::test(flavor = "multi_thread")]
            async fn each_card_conforms() {
                if LAUNCHER.skips(concat!(module_path!(), "::each_card_conforms")) {
                    return;
                }
                let cards = LAUNCHER.cards().into_iter();
                join_all(cards.map(|card| assert_card_conforms(LAUNCHER, card))).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn each_card_passes_a_drill() {
                if LAUNCHER.skips(concat!(module_path!(), "::each_card_passes_a_drill")) {
                    return;
                }
                let cards = LAUNCHER.cards().into_iter();
                join_all(cards.map(|card| assert_card_passes_a_drill(LAUNCHER, card))).await;
            }
        }
    )*};
}

with_each_launcher!(tests_of);
