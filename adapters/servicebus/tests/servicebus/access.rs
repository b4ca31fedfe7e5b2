//! Settings, tokens, rights, the stamp and the audit.

use crate::rig::{Rig, eventually, fake, host, outgoing};
use azure_core::credentials::{AccessToken, TokenCredential, TokenRequestOptions};
use azure_core::time::OffsetDateTime;
use qferry_contract::{ErrorKind, Queue, Settings};
use qferry_servicebus::client::{
    BrokerMessage, Credential, Description, Endpoint, Namespace, Span,
};
use qferry_servicebus::{Settings as BusSettings, Tier};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

#[test]
fn unsound_settings_are_named_without_their_secret() {
    let key = "SharedAccessKeyName=n;SharedAccessKey=hush";
    for (settings, objection) in [
        (json!({ "connection_string": format!("Endpoint=sb://x.example/;{key}") }), None),
        (json!({ "namespace": "x.example", "identity": { "kind": "managed" } }), None),
        (json!({}), Some("namespace")),
        (json!({ "namespace": "https://x.example/q" }), Some("namespace")),
        (json!({ "connection_string": key }), Some("connection_string")),
        (json!({ "connection_string": key, "namespace": "x.example" }), Some("namespace")),
        (json!({ "namespace": "x.example", "prefix": "a-b" }), Some("prefix")),
        (
            json!({ "namespace": "x", "inventory": { "classic": ["a"], "fifo": ["A"] } }),
            Some("inventory"),
        ),
        (json!({ "namespace": "x", "inventory": { "classic": ["a/../b"] } }), Some("inventory")),
    ] {
        let found = serde_json::from_value::<BusSettings>(settings).unwrap().objections();
        assert_eq!(found.first().map(|it| it.key.as_str()), objection);
        assert!(!format!("{found:?}").contains("hush"));
    }
}

#[tokio::test]
async fn a_wrong_key_and_an_unknown_certificate_are_refused() {
    let (fake, _) = fake();
    let wrong_key = fake.connection_string().replace("SharedAccessKey=", "SharedAccessKey=hush");
    for (text, reason) in [(wrong_key, "401"), (fake.tls_connection_string(), "certificate")] {
        let settings = BusSettings::with_connection_string(&text);
        let error = settings.open(host()).await.err().unwrap();
        assert!(error.message.contains(reason) && !error.message.contains("hush"), "{error}");
        assert!(settings.client(Arc::default()).unwrap().node("any").await.is_err());
    }
}

#[tokio::test]
async fn another_control_store_cannot_use_the_prefix() {
    let rig = Rig::classic().await;
    let error = rig.settings.open(host()).await.err().unwrap();
    let names_owner = error.message.contains(&rig.host.control_id.to_string());
    assert!(error.kind == ErrorKind::Unusable && names_owner, "{error}");
    BusSettings { prefix: "other".into(), ..rig.settings.clone() }.open(host()).await.unwrap();
}

#[tokio::test]
async fn the_audit_names_missing_rights_drift_and_a_wrong_tier() {
    let rig = Rig::fifo().await;
    assert_eq!(rig.settings.audit().await.unwrap(), [""; 0]);
    let (client, name) = (rig.client(), &rig.queue.resource);
    let found = client.describe(name).await.unwrap().unwrap();
    let drifted = Description {
        duplicate_detection_history_time_window: Some(Span(20)),
        default_message_time_to_live: None,
        auto_delete_on_idle: None,
        ..found
    };
    client.update(name, &drifted).await.unwrap();
    let drift = format!("queue {name}: DuplicateDetectionHistoryTimeWindow must be 5 minutes");
    assert_eq!(rig.settings.audit().await.unwrap(), [drift]);
    let premium =
        BusSettings { tier: Tier::Premium, ..rig.settings.clone() }.audit().await.unwrap();
    assert!(premium.contains(&"tier is Premium, and the namespace is Standard".into()));

    rig.fake.set_rights(&[]);
    let findings = rig.settings.audit().await.unwrap().join("\n");
    assert!(
        ["Manage", "Send,", "Listen"].iter().all(|right| findings.contains(right)),
        "{findings}"
    );
    let denied = rig.backend.send(&rig.queue, &[outgoing("a1")]).await.unwrap_err();
    assert!(denied.kind == ErrorKind::Failed && !denied.is_retryable(true), "{denied}");
}

#[tokio::test]
async fn the_lock_follows_the_newest_timeout() {
    let rig = Rig::classic().await;
    for (revision, visibility_seconds, lock) in [(2, 300, 300), (1, 10, 300), (3, 10, 12)] {
        let changed = Queue { revision, visibility_seconds, ..rig.queue.clone() };
        rig.backend.provision(&changed).await.unwrap();
        let found = rig.client().describe(&rig.queue.resource).await.unwrap().unwrap();
        assert_eq!(found.lock_duration, Some(Span(lock)));
    }
    assert_eq!(rig.settings.audit().await.unwrap(), [""; 0]);
}

/// Its token is its number.
#[derive(Debug, Default)]
struct BriefTokens(AtomicU64);

const LIFE: Duration = Duration::from_secs(5);

#[async_trait::async_trait]
impl TokenCredential for BriefTokens {
    async fn get_token(
        &self,
        scopes: &[&str],
        _: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        assert_eq!(scopes, ["https://servicebus.azure.net/.default"]);
        Ok(AccessToken::new(self.0.load(SeqCst).to_string(), OffsetDateTime::now_utc() + LIFE))
    }
}

#[tokio::test]
async fn a_link_outlives_its_first_entra_token_only_if_the_next_is_good() {
    let outlives = async |next_is_good: bool| {
        let ((fake, _), tokens) = (fake(), Arc::<BriefTokens>::default());
        let endpoint = Endpoint::parse(&format!("127.0.0.1:{}", fake.port)).unwrap();
        let (endpoint, credential) =
            (Endpoint { tls: false, ..endpoint }, Credential::Entra(tokens.clone()));
        let client = Namespace::new(endpoint, credential, Arc::default()).unwrap();
        fake.admit_bearer("0", 100 * LIFE);
        client.create("q", &Description::default()).await.unwrap();
        fake.admit_bearer("0", LIFE);
        let (sender, began) = (client.sender("q").await.unwrap(), Instant::now());
        tokens.0.store(1, SeqCst);
        fake.admit_bearer(if next_is_good { "1" } else { "another" }, 100 * LIFE);
        eventually(async || match sender.send(&[BrokerMessage::default()]).await {
            Ok(()) => (next_is_good && began.elapsed() > 2 * LIFE).then_some(true),
            Err(_) => Some(false),
        })
        .await
    };
    assert_eq!(tokio::join!(outlives(true), outlives(false)), (true, false));
}

#[tokio::test]
async fn a_partitioned_namespace_is_refused_with_the_reason() {
    let (fake, settings) = fake();
    fake.switch(|switches| switches.partitioned = true);
    let refusal = async || {
        let error = settings.open(host()).await.err().unwrap();
        assert!(
            error.kind == ErrorKind::Unusable && error.message.contains("partition"),
            "{error}"
        );
    };
    refusal().await;
    let by_hand = Description { enable_partitioning: true, ..Description::default() };
    settings.client(Arc::default()).unwrap().create("qferry-owner", &by_hand).await.unwrap();
    refusal().await;
    assert!(settings.audit().await.unwrap().concat().contains("partition"));
}

#[tokio::test]
async fn a_negative_count_is_unknown_and_spoils_nothing_else() {
    let rig = Rig::classic().await;
    rig.fake.switch(|switches| switches.scheduled_count_error = -1);
    let counts = rig.backend.counts(&rig.queue).await.unwrap();
    assert_eq!((counts.visible, counts.delayed), (Some(0), None));
    rig.backend.provision(&rig.queue).await.unwrap();
    assert_eq!(rig.settings.audit().await.unwrap(), [""; 0]);
}
