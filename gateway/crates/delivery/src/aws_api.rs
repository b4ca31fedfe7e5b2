//! Calling an AWS service for a subscriber, with the key that the configuration gives.

use crate::aws_error;
use crate::destination::{Delivered, DeliveryError};
use crate::notification::Recipient;
use crate::web_client::{Headers, WebClient};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use qferry_contract::Secret;
use qferry_rules::names::split_arn_of;
use schemars::JsonSchema;
use serde::Deserialize;
use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AwsApi {
    /// The service's URL, at AWS or anywhere else that speaks its API.
    pub endpoint: String,
    /// The key that calls are signed with, for the region in the subscriber's ARN.
    pub access_key_id: String,
    /// That key's secret.
    pub secret_access_key: Secret,
}

impl AwsApi {
    /// Posts `body`, signed for the service and the region in the subscriber's ARN.
    pub async fn call(
        &self,
        web: &WebClient,
        to: Recipient<'_>,
        path: &str,
        mut headers: Headers,
        body: String,
    ) -> Delivered {
        let url = format!("{}{path}", self.endpoint.trim_end_matches('/'));
        let signature = self.signature(to, &url, &headers, &body);
        headers.extend(
            signature.map_err(|_| DeliveryError::Permanent("the call cannot be signed".into()))?,
        );
        let answer = web.send(&url, headers, body).await?;
        if answer.status().is_success() { Ok(()) } else { Err(aws_error::of(answer).await) }
    }

    fn signature(
        &self,
        to: Recipient<'_>,
        url: &str,
        headers: &Headers,
        body: &str,
    ) -> Result<Headers, Box<dyn Error>> {
        let mut arn = to.endpoint().split(':').skip(2);
        let (service, region) = (arn.next().unwrap_or_default(), arn.next().unwrap_or_default());
        let (key_id, secret) = (&self.access_key_id, self.secret_access_key.expose());
        let identity =
            aws_credential_types::Credentials::new(key_id, secret, None, None, "qferry").into();
        let now = UNIX_EPOCH + Duration::from_micros(to.context.clock.now().try_into()?);
        let params = SigningParams::builder().identity(&identity).region(region).name(service);
        let params = params.time(now).settings(SigningSettings::default()).build()?.into();
        let signed = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let request =
            SignableRequest::new("POST", url, signed, SignableBody::Bytes(body.as_bytes()))?;
        let (added, _) = sign(request, &params)?.into_parts().0.into_parts();
        Ok(added.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }
}

/// Whether `arn` is of `service`, and ends in `prefix` and a name of letters, digits and `marks`.
///
/// Access rules are matched against the whole ARN, so nothing else may follow the name.
pub fn is_arn(arn: &str, service: &str, prefix: &str, marks: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || marks.contains(it);
    let name = split_arn_of(service, arn).and_then(|(_, resource)| resource.strip_prefix(prefix));
    name.is_some_and(|it| {
        !it.is_empty() && it.chars().all(is_plain) && it.matches(':').count() <= 1
    })
}
