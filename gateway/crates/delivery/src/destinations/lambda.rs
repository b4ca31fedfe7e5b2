//! Delivery to a function: one that is declared, or any other through Lambda's API.

use crate::aws_api::AwsApi;
use crate::destination::{
    ATTEMPT_TIMEOUT, Delivered, DeliveryError, Destination, configured, each_at_once, require_form,
    require_table,
};
use crate::functions::{Format, Functions, Invocation, Mode, is_function_arn};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient};
use crate::web_client::{WebClient, url_objection};
use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use qferry_contract::Objection;
use qferry_rules::sns::delivery_policy::Retries;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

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
    pub functions: Arc<Functions>,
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
        match self.functions.with_arn(endpoint) {
            Some(declared) => {
                require_form(declared.format == Format::Lambda, "a function whose format is lambda")
            }
            None => {
                require_table(&self.api, &KIND, "lambda")
                    .map_err(|why| format!("{why}, and no such function in [[functions]]"))?;
                require_form(is_function_arn(endpoint), "a function's ARN")
            }
        }
    }

    fn time_limit(&self, endpoint: &str) -> Duration {
        self.functions
            .with_arn(endpoint)
            .map_or(ATTEMPT_TIMEOUT, |it| it.timeout().max(ATTEMPT_TIMEOUT))
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| self.send(notification)).await
    }
}

impl Lambda {
    async fn send(&self, notification: Notification<'_>) -> Delivered {
        let to = notification.to;
        let mut envelope = notification.signed_envelope(None).await?;
        // Lambda's event spells these two fields differently, and has every field even if it is empty.
        let urls = (envelope.signing_cert_url.take(), envelope.unsubscribe_url.take());
        envelope.message_attributes.get_or_insert_with(|| json!({}));
        let mut message = json!(envelope);
        (message["SigningCertUrl"], message["UnsubscribeUrl"]) = (json!(urls.0), json!(urls.1));
        message["Subject"] = json!(envelope.subject);
        let event = json!({ "Records": [{
            "EventSource": "aws:sns", "EventVersion": "1.0",
            "EventSubscriptionArn": to.subscription.arn, "Sns": message,
        }] });
        if let Some(declared) = self.functions.with_arn(to.endpoint()) {
            let call = Invocation::of_json(event.to_string().into());
            let called = self
                .functions
                .invoke(&to.context.catalog.backends, &declared, call, Mode::HandOver)
                .await;
            return called.map(drop).map_err(|why| DeliveryError::Temporary(why.to_string()));
        }
        let function = utf8_percent_encode(to.endpoint(), IN_A_PATH);
        let path = format!("/2015-03-31/functions/{function}/invocations");
        let headers = vec![("x-amz-invocation-type", "Event".into())];
        configured(&self.api)?.call(&self.web, to, &path, headers, event.to_string()).await
    }
}
