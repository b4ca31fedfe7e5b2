//! The keys of an `aws` backend.

use crate::backend::{Aws, unless_missing};
use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::Credentials;
use qferry_contract::clock::SystemClock;
use qferry_contract::{Backend, Host, Objection, Result, Secret, TrialName};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;
use uuid::Uuid;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AwsBackend")]
pub struct Settings {
    /// The region of the queues, such as `us-east-1`.
    #[schemars(length(min = 1))]
    pub region: String,
    /// Where SQS, SNS and Lambda answer. Default: AWS's own endpoints for the region.
    pub endpoint: Option<String>,
    /// A static key. Default: the AWS SDK's credential chain, which finds a pod's or a machine's role.
    #[schemars(length(min = 1))]
    pub access_key_id: Option<String>,
    /// The secret of `access_key_id`.
    pub secret_access_key: Option<Secret>,
    /// Goes with a temporary `access_key_id`.
    pub session_token: Option<Secret>,
}

impl Settings {
    async fn for_sdk(&self) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .retry_config(RetryConfig::disabled());
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        if let (Some(id), Some(secret)) = (&self.access_key_id, &self.secret_access_key) {
            let token = self.session_token.as_ref().map(|token| token.expose().to_owned());
            let key = Credentials::new(id, secret.expose(), token, None, "qferry");
            loader = loader.credentials_provider(key);
        }
        loader.load().await
    }
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let is_url = |text: &str| {
            let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
            rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace))
        };
        let is_region = self.region.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        let (has_id, has_secret) = (self.access_key_id.is_some(), self.secret_access_key.is_some());
        let rules = [
            (!is_region, "region", "must be letters, digits and hyphens, such as us-east-1"),
            (
                !self.endpoint.as_deref().is_none_or(is_url),
                "endpoint",
                "must be an http:// or https:// URL",
            ),
            (has_id && !has_secret, "secret_access_key", "is needed with access_key_id"),
            (
                !has_id && (has_secret || self.session_token.is_some()),
                "access_key_id",
                "is needed with secret_access_key or session_token",
            ),
        ];
        let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
        broken.map(|(_, key, rule)| Objection::to(key, rule)).collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Aws::new(&self.for_sdk().await, host)))
    }

    /// SQS grants by queue, so a permission cannot be tried without touching that queue.
    async fn audit(&self) -> Result<Vec<String>> {
        let host = Host::detached(Uuid::nil(), Arc::new(SystemClock));
        self.open(host).await?.ping().await.map(|()| Vec::new())
    }

    /// A queue at SQS has the name that its client gave it, which starts with the trial's.
    fn isolate(&mut self, _: &TrialName) -> Result<()> {
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let host = Host::detached(Uuid::nil(), Arc::new(SystemClock));
        let aws = Aws::new(&self.for_sdk().await, host);
        // One page holds 1,000 queues, which is far more than a trial makes.
        let listing = aws.sqs.list_queues().queue_name_prefix(format!("{trial}-"));
        for url in aws.call("ListQueues", listing.send()).await?.queue_urls() {
            if url.rsplit('/').next().is_some_and(|name| trial.owns(name)) {
                let deletion = aws.sqs.delete_queue().queue_url(url);
                unless_missing(aws.call("DeleteQueue", deletion.send()).await)?;
            }
        }
        Ok(())
    }
}
