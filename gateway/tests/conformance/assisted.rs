//! What is particular to the profiles that have a broker beside PostgreSQL.

use crate::support::{Install, short_drill};
use qferry_conformance::drill::{Options, drill};
use qferry_servers::{Postgres, PubSub};

#[tokio::test(flavor = "multi_thread")]
async fn a_drill_waits_for_a_publication_that_is_repeated() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let profile = "pubsub-fifo-full-body";
    // The receipt probe's two publications pass, and the first of the load fails.
    broker.command("next Publish pass pass 14").unwrap();
    let (backend, route) =
        (database.assisted_by(&broker.settings()), format!("profile = '{profile}'"));
    let install = Install::new(&database.control_config("control", &backend, &route));
    let options = short_drill(install.gateway(), profile);
    let report = drill(&Options { messages: 100, faults: 0, ..options }, &|_| ()).await;
    assert!(report.passed, "{report}\n{}", install.log());
}
