//! Delivery to a stream, through Firehose's API.

use crate::aws_api::{AwsApi, is_arn};
use crate::destination::{
    Delivered, Destination, configured, each_at_once, require_form, require_table,
};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient};
use crate::web_client::{WebClient, url_objection};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::Objection;
use qferry_rules::sns::delivery_policy::Retries;
use serde_json::json;
use std::sync::Arc;

const KIND: Kind = Kind {
    needs_role: true,
    permission: Some("firehose:PutRecord"),
    takes_raw: true,
    takes_large_messages: true,
    retries: Some(Retries::TO_SERVICES),
    sample_rate_attribute: "FirehoseSuccessFeedbackSampleRate",
    ..Kind::named("firehose")
};

pub struct Firehose {
    pub api: Option<AwsApi>,
    pub web: Arc<WebClient>,
}

#[async_trait]
impl Destination for Firehose {
    fn kind(&self) -> &Kind {
        &KIND
    }

    fn objections(&self) -> Vec<Objection> {
        self.api
            .iter()
            .filter_map(|api| url_objection("firehose.endpoint", &api.endpoint))
            .collect()
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        require_table(&self.api, &KIND, "firehose")?;
        require_form(is_arn(endpoint, "firehose", "deliverystream/", "-_."), "a stream's ARN")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| self.send(notification)).await
    }
}

impl Firehose {
    async fn send(&self, notification: Notification<'_>) -> Delivered {
        let (api, to) = (configured(&self.api)?, notification.to);
        let stream = to.endpoint().rsplit('/').next();
        let data = BASE64.encode(notification.body(None).await? + "\n");
        let headers = vec![
            ("content-type", "application/x-amz-json-1.1".into()),
            ("x-amz-target", "Firehose_20150804.PutRecord".into()),
        ];
        let record = json!({ "DeliveryStreamName": stream, "Record": { "Data": data } });
        api.call(&self.web, to, "/", headers, record.to_string()).await
    }
}
