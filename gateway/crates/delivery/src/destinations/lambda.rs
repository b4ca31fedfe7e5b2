//! Delivery to a function, through Lambda's API.

use crate::aws_api::{AwsApi, is_arn};
use crate::destination::{
    Delivered, Destination, configured, each_at_once, require_form, require_table,
};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient};
use crate::web_client::{WebClient, url_objection};
use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use qferry_contract::Objection;
use qferry_rules::sns::delivery_policy::Retries;
use serde_json::{Value, json};
use std::sync::Arc;

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

const KIND: Kind = Kind {
    permission: Some("lambda:InvokeFunction"),
    is_signed: true,
    takes_large_messages: true,
    retries: Some(Retries::TO_SERVICES),
    sample_rate_attribute: "LambdaSuccessFeedbackSampleRate",
    ..Kind::named("lambda")
};

pub struct Lambda {
    pub api: Option<AwsApi>,
    pub web: Arc<WebClient>,
}

#[async_trait]
impl Destination for Lambda {
    fn kind(&self) -> &Kind {
        &KIND
    }

    fn objections(&self) -> Vec<Objection> {
        self.api.iter().filter_map(|api| url_objection("lambda.endpoint", &api.endpoint)).collect()
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        require_table(&self.api, &KIND, "lambda")?;
        require_form(is_arn(endpoint, "lambda", "function:", "-_.:$"), "a function's ARN")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| self.send(notification)).await
    }
}

impl Lambda {
    async fn send(&self, notification: Notification<'_>) -> Delivered {
        let (api, to) = (configured(&self.api)?, notification.to);
        let mut message = notification.signed_envelope(None).await?;
        // Lambda's event spells these two fields differently, and has every field even if it is empty.
        for name in ["SigningCert", "Unsubscribe"] {
            let url = message.remove(&format!("{name}URL")).unwrap_or_default();
            message.insert(format!("{name}Url"), url);
        }
        message.entry("Subject").or_insert(Value::Null);
        message.entry("MessageAttributes").or_insert(json!({}));
        let event = json!({ "Records": [{
            "EventSource": "aws:sns", "EventVersion": "1.0",
            "EventSubscriptionArn": to.subscription.arn, "Sns": message,
        }] });
        let function = utf8_percent_encode(to.endpoint(), IN_A_PATH);
        let path = format!("/2015-03-31/functions/{function}/invocations");
        let headers = vec![("x-amz-invocation-type", "Event".into())];
        api.call(&self.web, to, &path, headers, event.to_string()).await
    }
}
