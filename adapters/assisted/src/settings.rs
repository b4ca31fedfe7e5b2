//! The keys of an `assisted` backend.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AssistedBackend")]
pub struct Settings {
    /// Holds the messages. Its keys are those of a `postgres` backend.
    pub database: qferry_postgres::Settings,
    /// Its keys are those of a backend of its kind.
    pub broker: BrokerSettings,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum BrokerSettings {
    /// Carries hints, or whole messages.
    Pubsub(qferry_pubsub::Settings),
    /// Carries hints.
    Servicebus(Box<qferry_servicebus::Settings>),
}

impl BrokerSettings {
    pub(crate) fn own(&self) -> &dyn qferry_contract::Settings {
        match self {
            Self::Pubsub(settings) => settings,
            Self::Servicebus(settings) => &**settings,
        }
    }

    pub(crate) fn prefix(&self) -> &str {
        match self {
            Self::Pubsub(settings) => &settings.prefix,
            Self::Servicebus(settings) => &settings.prefix,
        }
    }
}
