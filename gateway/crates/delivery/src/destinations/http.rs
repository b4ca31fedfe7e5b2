//! Delivery to a subscriber's own URL.

use crate::destination::{Delivered, Destination, each_at_once, require_form};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient, SUBSCRIBED};
use crate::web_client::WebClient;
use async_trait::async_trait;
use std::sync::Arc;

const HTTP: Kind = Kind {
    needs_confirmation: true,
    is_signed: true,
    takes_raw: true,
    retries: None,
    sample_rate_attribute: "HTTPSuccessFeedbackSampleRate",
    ..Kind::named("http")
};

pub struct Http {
    kind: Kind,
    web: Arc<WebClient>,
}

#[async_trait]
impl Destination for Http {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        let url = self.web.rules.check_url(endpoint)?;
        require_form(url.scheme() == self.kind.protocol, "a URL with the subscription's protocol")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| self.send(notification)).await
    }
}

impl Http {
    pub fn new(scheme: &'static str, web: &Arc<WebClient>) -> Self {
        Self { kind: Kind { protocol: scheme, ..HTTP }, web: Arc::clone(web) }
    }

    async fn send(&self, notification: Notification<'_>) -> Delivered {
        let Notification { to, notice, .. } = notification;
        let mut headers = vec![
            ("content-type", to.delivery_policy().content_type().to_owned()),
            ("x-amz-sns-message-type", notice.kind.clone()),
            ("x-amz-sns-message-id", notice.message_id.clone()),
            ("x-amz-sns-topic-arn", to.topic.arn.clone()),
        ];
        if notice.kind != SUBSCRIBED {
            headers.push(("x-amz-sns-subscription-arn", to.subscription.arn.clone()));
        }
        if notification.is_raw() {
            headers.push(("x-amz-sns-rawdelivery", "true".into()));
        }
        self.web.post(to.endpoint(), headers, notification.body(None).await?).await
    }
}
