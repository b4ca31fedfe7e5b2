//! Accounts with more than one region.

use crate::rig::{Rig, host, settings};
use qferry_contract::{ErrorKind, Settings as _, seconds};
use qferry_cosmos_emulator::{Emulator, Regions};
use serde_json::json;

async fn assert_refused(emulator: &Emulator, reason: &str) {
    let settings = settings(&emulator.url, json!({}));
    let errors = [settings.open(host()).await.err().unwrap(), settings.audit().await.unwrap_err()];
    for error in errors {
        assert!(error.kind == ErrorKind::Unusable && error.message.contains(reason), "{error}");
    }
    assert_eq!(emulator.containers().await.unwrap().len(), 0);
}

#[tokio::test]
async fn several_write_regions_are_refused() {
    let emulator = Emulator::start_with(Regions::TwoWithSessionConsistency).unwrap();
    emulator.write_in_every_region();
    assert_refused(&emulator, "multi-region writes").await;
}

#[tokio::test]
async fn a_read_region_is_refused_unless_it_cannot_lag() {
    let lagging = Emulator::start_with(Regions::TwoWithSessionConsistency).unwrap();
    assert_refused(&lagging, "strong").await;
    let strong = Emulator::start_with(Regions::TwoWithStrongConsistency).unwrap();
    settings(&strong.url, json!({})).open(host()).await.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn calls_fail_soon_after_an_account_is_changed() {
    let rig = Rig::new(None).await;
    rig.send("g:before").await;
    rig.emulator.write_in_every_region();
    rig.clock.advance(seconds(30));
    for _ in 0..2 {
        assert_eq!(rig.try_send("g:after").await.unwrap_err().kind, ErrorKind::Unusable);
    }
}
