//! SMS and mobile push, which are handed to a webhook that the operator runs.

use crate::destination::{
    Delivered, Destination, configured, each_at_once, require_form, require_table,
};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient, text_at};
use crate::web_client::{WebClient, url_objection};
use async_trait::async_trait;
use qferry_contract::{Objection, Secret};
use qferry_rules::names::split_arn_of;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Gets a POST of JSON for each message.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<Secret>,
}

const SMS: Kind = Kind::named("sms");
const PUSH: Kind = Kind::named("application");

pub struct Sms {
    pub hook: Option<Webhook>,
    pub web: Arc<WebClient>,
}

#[async_trait]
impl Destination for Sms {
    fn kind(&self) -> &Kind {
        &SMS
    }

    fn objections(&self) -> Vec<Objection> {
        self.hook.iter().filter_map(|hook| url_objection("sms.url", &hook.url)).collect()
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        require_table(&self.hook, &SMS, "sms")?;
        let digits = endpoint.trim_start_matches('+');
        let is_number =
            (2..=15).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_digit());
        require_form(is_number, "a phone number in E.164 form")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| post(&self.hook, &self.web, notification, "sms"))
            .await
    }
}

pub struct Push {
    pub hook: Option<Webhook>,
    pub web: Arc<WebClient>,
}

#[async_trait]
impl Destination for Push {
    fn kind(&self) -> &Kind {
        &PUSH
    }

    fn objections(&self) -> Vec<Objection> {
        self.hook.iter().filter_map(|hook| url_objection("push.url", &hook.url)).collect()
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        require_table(&self.hook, &PUSH, "push")?;
        let is_endpoint =
            split_arn_of("sns", endpoint).is_some_and(|(_, it)| it.starts_with("endpoint/"));
        require_form(is_endpoint, "a platform endpoint's ARN")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        // The ARN ends in endpoint/<platform>/<application>/<id>.
        let platform = to.endpoint().split('/').nth(1).unwrap_or_default();
        each_at_once(to, batch, |notification| post(&self.hook, &self.web, notification, platform))
            .await
    }
}

/// `key` chooses the text of a message that has one for each protocol.
async fn post(
    hook: &Option<Webhook>,
    web: &WebClient,
    notification: Notification<'_>,
    key: &str,
) -> Delivered {
    let (hook, Notification { to, content, notice }) = (configured(hook)?, notification);
    let body = json!({
        "Protocol": to.kind.protocol, "Endpoint": to.endpoint(),
        "MessageId": notice.message_id, "TopicArn": to.topic.arn, "Subject": notice.subject,
        "Message": text_at(content, notice, key), "MessageAttributes": notification.attributes(),
    });
    let mut headers = vec![("content-type", "application/json".to_owned())];
    headers
        .extend(hook.token.as_ref().map(|it| ("authorization", format!("Bearer {}", it.expose()))));
    web.post(&hook.url, headers, body.to_string()).await
}
