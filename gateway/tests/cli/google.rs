//! What `validate` says of Firestore and Spanner, on Google's emulators.

use crate::sandbox::{Sandbox, assert_mentions};
use qferry_contract::clock::SystemClock;
use qferry_contract::{ErrorKind, Host, Result};
use qferry_google_emulators::{Code, Database};
use qferry_servers::Gcloud;
use std::sync::Arc;

fn validate(settings: &str, code: i32) -> String {
    let config = format!("data_dir = 'data'\nbackends.main = {settings}");
    let arguments = ["validate", "--online", "--config", "q.toml"];
    Sandbox::new().file("q.toml", config).qferry(&arguments).exits(code).stdout
}

#[track_caller]
fn assert_one_error(settings: &str, parts: &[&str]) {
    assert_mentions(validate(settings, 1), &[parts, &["1 error,"]].concat());
}

async fn open(database: &Database) -> Result<()> {
    let config = format!("backends.main = {}", database.settings());
    let config: qferry::config::Config = toml::from_str(&config).unwrap();
    let host = Host::detached(uuid::Uuid::nil(), Arc::new(SystemClock));
    config.backends["main"].settings().open(host).await.map(drop)
}

/// From a database that a gateway has used.
async fn assert_finds_what_is_missing(database: &Database, role: &str, index: &str) {
    let (settings, before) = (database.settings(), database.contents().await.unwrap());
    validate(&settings, 0);
    assert_eq!(database.contents().await.unwrap(), before, "it changes nothing");
    let elsewhere = settings.replace("database = 'queues", "database = 'absent");
    assert_one_error(&elsewhere, &["/databases/absent", "does not exist"]);

    database.switch(|switches| switches.refused = vec![("Commit", Code::PermissionDenied)]);
    assert_one_error(&settings, &["a permission for Commit", role]);
    database.switch(|switches| switches.refused.clear());

    database.drop_an_index("qferry").await.unwrap();
    assert_one_error(&settings, &["lacks", index]);
}

#[tokio::test(flavor = "multi_thread")]
async fn firestore_names_a_missing_index_permission_or_database() {
    if Gcloud::Firestore.skips("cli::google::firestore") {
        return;
    }
    let database = Database::create(Gcloud::Firestore).await.unwrap();
    assert_one_error(&database.settings(), &["(list, due, sent, claimed)", "indexAdmin"]);

    database.switch(|switches| switches.refused = vec![("CreateIndex", Code::PermissionDenied)]);
    assert_mentions(open(&database).await.unwrap_err(), &["(lane, sequence)", "This one cannot"]);
    database
        .switch(|switches| (switches.refused, switches.holds_index_builds) = (Vec::new(), true));
    for _asked_and_then_only_waited_for in 0..2 {
        assert_eq!(open(&database).await.unwrap_err().kind, ErrorKind::Unavailable);
        database
            .switch(|switches| switches.refused = vec![("CreateIndex", Code::PermissionDenied)]);
    }
    database
        .switch(|switches| (switches.refused, switches.holds_index_builds) = (Vec::new(), false));
    open(&database).await.unwrap();
    assert_finds_what_is_missing(&database, "roles/datastore.user", "built: (list, sent).").await;

    open(&database).await.unwrap();
    database.restore_automatic_indexes();
    assert_one_error(&database.settings(), &["automatic indexes", "500 writes"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn spanner_names_a_missing_index_permission_or_database() {
    if Gcloud::Spanner.skips("cli::google::spanner") {
        return;
    }
    let database = Database::create(Gcloud::Spanner).await.unwrap();
    validate(&database.settings(), 0);
    database.switch(|switches| switches.lacking_permissions = vec!["spanner.databases.updateDdl"]);
    assert_one_error(&database.settings(), &["needs spanner.databases.updateDdl"]);

    // Of two replicas that start together, one may have to try again.
    let both = tokio::join!(open(&database), open(&database));
    assert!(
        [both.0, both.1].iter().flat_map(|it| it.as_ref().err()).all(|it| it.is_retryable(false))
    );
    open(&database).await.unwrap();
    let role = "roles/spanner.databaseUser";
    assert_finds_what_is_missing(&database, role, "the index qferry_by_sent").await;
    open(&database).await.unwrap();
    validate(&database.settings(), 0);
}

#[test]
fn an_id_must_not_be_a_path() {
    let config = "data_dir = 'data'
        backends.a = { kind = 'firestore', project = 'acme', database = '(default)' }
        backends.b = { kind = 'spanner', project = 'acme', instance = 'x/y', database = '(default)' }";
    let printed = Sandbox::new().file("q.toml", config).qferry(&["validate", "--config", "q.toml"]);
    assert_mentions(printed.exits(1).stdout, &["b.instance", "b.database", "2 errors"]);
}
