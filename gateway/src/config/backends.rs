//! The kinds of backend that this binary has an adapter for, and their settings.

use qferry_contract::Settings;
use qferry_engine::routes::BackendSettings;
use qferry_profiles::BackendKind;
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

/// Each entry has the kind's name as its cards give it, the adapter's settings, and the Cargo
/// feature that builds the adapter, unless it is always built.
macro_rules! backends {
    ($(
        $(#[doc = $doc:literal])*
        $name:literal => $variant:ident($settings:ty) $(if $feature:literal)?,
    )*) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(tag = "kind")]
        pub enum Backend {
            $(
                $(#[doc = $doc])* $(#[cfg(feature = $feature)])? #[serde(rename = $name)]
                $variant($settings),
            )*
        }

        impl Backend {
            /// The kinds that this binary has an adapter for.
            pub const BUILT: &[BackendKind] =
                &[$($(#[cfg(feature = $feature)])? BackendKind::named($name),)*];

            /// The end of every message about a kind that has cards, and no adapter in this binary.
            pub fn not_built(kind: BackendKind) -> String {
                let feature = match kind.name() {
                    $($($name => $feature,)?)*
                    _ => return "is authored but not built: it has no adapter yet".into(),
                };
                format!(
                    "is not built into this binary. Build it with `--features {feature}`, or \
                     without `--no-default-features`"
                )
            }

            pub fn kind(&self) -> BackendKind {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant(_) => BackendKind::named($name),)*
                }
            }

            pub fn into_settings(self) -> BackendSettings {
                let kind = self.kind();
                let settings: Arc<dyn Settings> = match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant(settings) => Arc::new(settings),)*
                };
                BackendSettings { kind, settings }
            }

            pub fn settings_mut(&mut self) -> &mut dyn Settings {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant(settings) => settings,)*
                }
            }

            pub fn settings(&self) -> &dyn Settings {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant(settings) => settings,)*
                }
            }
        }
    };
}

backends! {
    /// A second embedded store, for instance on another disk.
    "sqlite" => Sqlite(qferry_sqlite::Settings),
    /// A PostgreSQL database, which any number of replicas can share.
    "postgres" => Postgres(qferry_postgres::Settings),
    /// An existing SQS endpoint, passed through: where a move starts, and the way back.
    "aws" => Aws(qferry_aws::Settings) if "aws",
    /// Azure Cosmos DB for NoSQL: a container for each queue.
    "cosmos" => Cosmos(qferry_cosmos::Settings) if "cosmos",
    /// FIFO queues in PostgreSQL, with a broker beside it.
    "assisted" => Assisted(qferry_assisted::Settings) if "assisted",
    /// Google Cloud Pub/Sub: a topic and a subscription for each queue.
    "pubsub" => Pubsub(qferry_pubsub::Settings) if "pubsub",
    /// Azure Queue Storage: a native queue for each queue.
    "queue-storage" => QueueStorage(qferry_queue_storage::Settings) if "queue-storage",
    /// Azure Service Bus: a native queue for each queue, with sessions for FIFO.
    "servicebus" => Servicebus(qferry_servicebus::Settings) if "servicebus",
    /// Google Cloud Firestore: one collection for all queues.
    "firestore" => Firestore(qferry_firestore::Settings) if "firestore",
    /// Google Cloud Spanner: one table for all queues.
    "spanner" => Spanner(qferry_spanner::Settings) if "spanner",
}
