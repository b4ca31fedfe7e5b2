//! What is particular to the profiles that have a broker beside PostgreSQL.

use crate::support::{Install, card, names, short_drill};
use futures::future::join_all;
use qferry_conformance::drill::{Options, drill};
use qferry_conformance::report::Outcome;
use qferry_conformance::run;
use qferry_servers::{Postgres, PubSub};
use std::time::Duration;

const FULL_BODY: &str = "pubsub-fifo-full-body";

fn full_body(database: &Postgres, broker: &PubSub) -> Install {
    let (backend, route) =
        (database.assisted_by(&broker.settings()), format!("profile = '{FULL_BODY}'"));
    Install::new(&database.control_config("control", &backend, &route))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drill_waits_for_a_publication_that_is_repeated() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    // The receipt probe's two publications pass, and the first of the load fails.
    broker.command("next Publish pass pass 14").unwrap();
    let install = full_body(&database, &broker);
    let options = short_drill(install.gateway(), FULL_BODY);
    let report = drill(&Options { messages: 100, faults: 0, ..options }, &|_| ()).await;
    assert!(report.passed, "{report}\n{}", install.log());
}

async fn assert_passes_after((case, publications): (&str, &str)) {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let install = full_body(&database, &broker);
    let gateway = install.start().await;
    broker.command(&format!("next Publish {publications}")).unwrap();
    let options = run::Options {
        filters: vec![case.into()],
        // The wait for a repeat takes half of the usual time.
        timeout: Duration::from_secs(90),
        ..run::Options::new(gateway.endpoint(), card(FULL_BODY))
    };
    let report = run::run(options, |_| ()).await.unwrap();
    assert_eq!(names(&report, Outcome::Passed), [case], "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_case_that_judges_one_receive_waits_for_publications_that_are_repeated() {
    let cases = [("ordering/mixed-groups", "pass 14 14 14 14"), ("replay/same-claims", "14")];
    join_all(cases.map(assert_passes_after)).await;
}
