//! A backend is checked against its cards when it opens.

use qferry_contract::clock::SystemClock;
use qferry_contract::{ErrorKind, Host, Result};
use qferry_engine::backends::Backends;
use qferry_engine::routes::{BackendSettings, Router};
use qferry_profiles::{BackendKind, Capabilities, Card, Library};
use std::sync::Arc;

async fn open_sqlite_under(change: fn(&mut Capabilities)) -> Result<()> {
    let (folder, mut library) = (tempfile::tempdir().unwrap(), Library::built_in());
    let mut card = Card::clone(library.get("sqlite-fifo").unwrap());
    let kind = BackendKind::named("mine");
    (card.name, card.backend) = ("mine-fifo".into(), kind);
    change(&mut card.capabilities);
    library.add(card).unwrap();
    let settings = Arc::new(qferry_sqlite::Settings { data_dir: folder.path().into() });
    let backends = [("main".into(), BackendSettings { kind, settings })].into();
    let router = Router {
        accounts: qferry::config::Config::default().accounts(),
        routes: Vec::new(),
        backends,
        library,
        missing_adapter: |_| None,
    };
    let host = Host::detached(uuid::Uuid::nil(), Arc::new(SystemClock));
    let backends = Backends::new(host, 1 << 20, Arc::default());
    backends.add(&backends.new_clients(&router));
    backends.get("main")?.call(true, |to| to.ping()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adapter_that_does_not_match_its_cards_is_refused() {
    open_sqlite_under(|_| ()).await.unwrap();
    let lacking = open_sqlite_under(|can| can.inventory = true).await.unwrap_err();
    assert_eq!(lacking.kind, ErrorKind::Unusable);
    assert!(lacking.message.contains("mine-fifo need the Inventory trait"), "{lacking}");
    let unclaimed = open_sqlite_under(|can| can.topics = false).await.unwrap_err();
    assert!(unclaimed.message.contains("has the Topics trait"), "{unclaimed}");
}
