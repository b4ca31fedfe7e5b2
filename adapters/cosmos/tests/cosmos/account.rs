//! Settings, capacity, identities, the stamp and the audit.

use crate::rig::{Rig, host, placement, settings};
use azure_core::credentials::{AccessToken, TokenCredential, TokenRequestOptions};
use azure_core::time::{Duration, OffsetDateTime};
use qferry_contract::{ErrorKind, Host, Result, Settings as _};
use qferry_cosmos_emulator::{Emulator, KEY};
use serde_json::{Value, json};
use std::sync::Arc;
use uuid::Uuid;

#[derive(Debug)]
struct StaticToken;

#[async_trait::async_trait]
impl TokenCredential for StaticToken {
    async fn get_token(
        &self,
        _: &[&str],
        _: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        Ok(AccessToken::new("token", OffsetDateTime::now_utc() + Duration::hours(1)))
    }
}

/// Each capacity, and what Azure is asked for.
fn capacities() -> [(Value, Value); 3] {
    [
        (json!({ "kind": "serverless" }), json!({})),
        (json!({ "kind": "manual", "request_units": 700 }), json!({ "throughput": 700 })),
        (
            json!({ "kind": "autoscale", "max_request_units": 4000 }),
            json!({ "autoscaleSettings": { "maxThroughput": 4000 } }),
        ),
    ]
}

async fn asked_for(emulator: &Emulator) -> Vec<Value> {
    emulator.containers().await.unwrap().iter().map(|it| it["capacity"].clone()).collect()
}

/// The first call starts a creation, and the second sees its end.
async fn on_second_try<T>(at: &Emulator, call: impl AsyncFn() -> Result<T>) -> Result<T> {
    at.switch(|switches| switches.slow_creation = true);
    let not_yet = call().await.err().unwrap();
    assert!(not_yet.is_retryable(true) && not_yet.may_have_happened, "{not_yet}");
    at.switch(|switches| switches.slow_creation = false);
    call().await
}

#[test]
fn settings_that_cannot_work_are_named_without_quoting_a_secret() {
    let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.DocumentDB/databaseAccounts/a";
    let string = format!("AccountEndpoint=https://a.example:443/;AccountKey={KEY};");
    let cases = [
        (json!({}), None),
        (json!({ "key": null, "resource_id": id }), None),
        (json!({ "key": null, "account_url": null, "connection_string": string }), None),
        (json!({ "connection_string": string }), Some("connection_string")),
        (json!({ "key": "hush!" }), Some("key")),
        (json!({ "resource_id": id }), Some("key")),
        (json!({ "key": null }), Some("resource_id")),
        (json!({ "key": null, "resource_id": "/subscriptions/s" }), Some("resource_id")),
        (json!({ "account_url": "http://a.example" }), Some("account_url")),
        (json!({ "capacity": { "kind": "manual", "request_units": 450 } }), Some("capacity")),
        (json!({ "prefix": "Upper" }), Some("prefix")),
    ];
    for (changes, key) in cases {
        let objections = settings("https://a.example", changes.clone()).objections();
        assert_eq!(
            objections.iter().map(|it| it.key.as_str()).collect::<Vec<_>>(),
            key.as_slice(),
            "{changes}"
        );
        assert!(
            objections.iter().all(|it| !it.message.contains("hush") && !it.message.contains(KEY))
        );
    }
}

#[tokio::test]
async fn containers_get_the_configured_capacity_and_keep_it() {
    for (capacity, asked) in capacities() {
        let emulator = Emulator::start().unwrap();
        let backend = settings(&emulator.url, json!({ "capacity": capacity })).open(host()).await;
        let backend = backend.unwrap();
        let mut queue = placement(&*backend, None).await;
        backend.provision(&queue).await.unwrap();
        let more = json!({ "capacity": { "kind": "manual", "request_units": 9000 } });
        let backend = settings(&emulator.url, more).open(host()).await.unwrap();
        queue.revision += 1;
        backend.provision(&queue).await.unwrap();
        assert_eq!(asked_for(&emulator).await, [asked.clone(), asked]);
    }
}

#[tokio::test]
async fn an_identity_manages_containers_at_resource_manager() {
    for (capacity, asked) in capacities() {
        let emulator = Emulator::start().unwrap();
        let keys =
            json!({ "key": null, "resource_id": emulator.resource_id(), "capacity": capacity });
        let settings = settings(&emulator.url, keys);
        let backend = settings.open_as(Arc::new(StaticToken), host()).await.unwrap();
        let queue = placement(&*backend, None).await;
        on_second_try(&emulator, async || backend.provision(&queue).await).await.unwrap();
        assert_eq!(asked_for(&emulator).await, [asked.clone(), asked]);
        assert_eq!(backend.counts(&queue).await.unwrap().visible, Some(0));

        emulator.switch(|switches| switches.max_containers = Some(2));
        let another = placement(&*backend, None).await;
        let refusal =
            on_second_try(&emulator, async || backend.provision(&another).await).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Refused);
        backend.retire(&queue).await.unwrap();
        assert_eq!(emulator.containers().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_namespace_refuses_another_control_store() {
    let rig = Rig::new(None).await;
    let stranger = Host { control_id: Uuid::max(), ..host() };
    let error = settings(&rig.emulator.url, json!({})).open(stranger.clone()).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::Unusable);
    let beside = settings(&rig.emulator.url, json!({ "prefix": "other" })).open(stranger).await;
    beside.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn a_missing_database_is_named_and_not_created() {
    let emulator = Emulator::start().unwrap();
    let settings = settings(&emulator.url, json!({ "database": "typo" }));
    let error = settings.open(host()).await.err().unwrap();
    assert!(error.kind == ErrorKind::Failed && error.message.contains("typo"), "{error}");
    assert_eq!(settings.audit().await.unwrap_err().message, "the database typo does not exist");
}

#[tokio::test]
async fn an_audit_changes_nothing_and_names_what_is_amiss() {
    let emulator = Emulator::start().unwrap();
    let at = |rate| {
        settings(&emulator.url, json!({ "capacity": { "kind": "manual", "request_units": rate } }))
    };
    assert_eq!(at(400).audit().await.unwrap(), [""; 0]);
    assert_eq!(emulator.containers().await.unwrap().len(), 0);
    let backend = at(400).open(host()).await.unwrap();
    let queue = placement(&*backend, None).await;
    backend.provision(&queue).await.unwrap();
    emulator.take_counters();
    assert_eq!(at(400).audit().await.unwrap(), [""; 0]);
    assert_eq!(emulator.take_counters().writes, 0);

    let all = emulator.containers().await.unwrap();
    let mut container = all.into_iter().find(|it| it["id"] == queue.resource).unwrap();
    container["defaultTtl"] = json!(60);
    container["indexingPolicy"]["compositeIndexes"] = json!([]);
    emulator.redefine(&container).await.unwrap();
    emulator.switch(|switches| switches.read_only = true);
    let findings = at(500).audit().await.unwrap();
    let expected = ["cannot be written", "time to live", "lacks indexes", "has 400 request units"];
    assert_eq!(findings.len(), expected.len(), "{findings:?}");
    assert!(findings.iter().zip(expected).all(|(found, it)| found.contains(it)), "{findings:?}");
}
