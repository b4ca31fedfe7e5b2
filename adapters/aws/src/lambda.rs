//! Listing Lambda's event source mappings, and signing calls of its functions.
//!
//! Both are signed here, since Lambda's SDK would add minutes to a build.

use crate::error::{classify, lacks, unanswered};
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use qferry_contract::{Page, QueueFunction, Result, SignedCall};
use reqwest::{Client, Response, Url, redirect};
use serde::Deserialize;
use std::time::{Duration, SystemTime};
use tokio::sync::Mutex;

pub const ACTION: &str = "ListEventSourceMappings";

/// How long before they expire temporary credentials are replaced.
const RENEW_BEFORE: Duration = Duration::from_secs(60);

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    event_source_mappings: Vec<Mapping>,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Mapping {
    event_source_arn: Option<String>,
    function_arn: Option<String>,
    state: Option<String>,
    batch_size: Option<u32>,
    maximum_batching_window_in_seconds: Option<u32>,
    scaling_config: Option<Scaling>,
    function_response_types: Option<Vec<String>>,
    filter_criteria: Option<Criteria>,
    /// Lambda lists no filters that are encrypted with the owner's key.
    #[serde(rename = "KMSKeyArn")]
    filter_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Scaling {
    maximum_concurrency: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Criteria {
    #[serde(default)]
    filters: Vec<Filter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Filter {
    pattern: String,
}

impl Mapping {
    fn into_queue_function(self) -> Option<QueueFunction> {
        let patterns =
            |criteria: Criteria| criteria.filters.into_iter().map(|it| it.pattern).collect();
        let is_plain = self.filter_key.is_none_or(|key| key.is_empty());
        Some(QueueFunction {
            queue_arn: self.event_source_arn?,
            function_arn: self.function_arn?,
            batch_size: self.batch_size,
            batch_window_seconds: self.maximum_batching_window_in_seconds,
            max_concurrency: self.scaling_config.and_then(|it| it.maximum_concurrency),
            reports_item_failures: self
                .function_response_types
                .iter()
                .flatten()
                .any(|it| it == "ReportBatchItemFailures"),
            filters: self.filter_criteria.map(patterns).or(is_plain.then(Vec::new)),
        })
    }
}

pub struct Lambda {
    config: SdkConfig,
    /// The provider may call STS each time that it is asked, and only SDK clients cache its answer.
    credentials: Mutex<Option<Credentials>>,
}

impl Lambda {
    pub fn new(config: &SdkConfig) -> Self {
        Self { config: config.clone(), credentials: Mutex::default() }
    }

    pub async fn mappings(&self, marker: Option<&str>) -> Result<Page<QueueFunction>> {
        let response = self.get(marker).await.map_err(|cause| unanswered(ACTION, &*cause))?;
        let status = response.status().as_u16();
        if status != 200 {
            let code = response.headers().get("x-amzn-errortype").and_then(|it| it.to_str().ok());
            let code = code.and_then(|code| code.split(':').next()).unwrap_or_default();
            return Err(classify(status, code, format!("{ACTION}: {status} {code}").trim_end()));
        }
        let body = response.bytes().await.map_err(|cause| unanswered(ACTION, &cause))?;
        let listing: Listing =
            serde_json::from_slice(&body).map_err(|_| lacks(ACTION, "EventSourceMappings"))?;
        let items = (listing.event_source_mappings.into_iter())
            .filter(|it| {
                !matches!(it.state.as_deref(), Some("Disabled" | "Disabling" | "Deleting"))
            })
            .filter_map(Mapping::into_queue_function);
        Ok(Page { items: items.collect(), next: listing.next_marker })
    }

    async fn get(&self, marker: Option<&str>) -> std::result::Result<Response, Cause> {
        let region = self.config.region().ok_or("there is no region")?.as_ref();
        let mut url = self.url_of(region, &["event-source-mappings", ""])?;
        url.query_pairs_mut()
            .append_pair("MaxItems", "100")
            .extend_pairs(marker.map(|it| ("Marker", it)));
        let request = SignableRequest::new(
            "GET",
            url.as_str(),
            std::iter::empty(),
            SignableBody::Bytes(&[]),
        )?;
        let headers = self.signature(region, request).await?;
        let request = Client::builder().redirect(redirect::Policy::none()).build()?.get(url);
        Ok(headers
            .into_iter()
            .fold(request, |it, (name, value)| it.header(name, value))
            .send()
            .await?)
    }

    pub async fn sign_invocation(
        &self,
        arn: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<SignedCall> {
        let signed = async {
            let region = arn.split(':').nth(3).ok_or("the ARN has no region")?;
            let url = self.url_of(region, &["functions", arn, "invocations"])?;
            let request = SignableRequest::new(
                "POST",
                url.as_str(),
                headers.iter().copied(),
                SignableBody::Bytes(body),
            )?;
            let headers = self.signature(region, request).await?;
            Ok::<_, Cause>(SignedCall { url: url.into(), headers })
        };
        signed.await.map_err(|cause| unanswered("Invoke", &*cause))
    }

    fn url_of(&self, region: &str, path: &[&str]) -> std::result::Result<Url, Cause> {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let mut url = Url::parse(
            self.config.endpoint_url().unwrap_or(&format!("https://lambda.{region}.{domain}")),
        )?;
        url.path_segments_mut()
            .map_err(|()| "the endpoint is no HTTP URL")?
            .pop_if_empty()
            .push("2015-03-31")
            .extend(path);
        Ok(url)
    }

    async fn signature(
        &self,
        region: &str,
        request: SignableRequest<'_>,
    ) -> std::result::Result<Vec<(&'static str, String)>, Cause> {
        let identity = self.credentials().await?.into();
        let params = SigningParams::builder().identity(&identity).region(region).name("lambda");
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let (headers, _) = sign(request, &params.into())?.into_parts().0.into_parts();
        Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }

    async fn credentials(&self) -> std::result::Result<Credentials, Cause> {
        let mut known = self.credentials.lock().await;
        let lasts = |it: &&Credentials| {
            it.expiry().is_none_or(|end| SystemTime::now() + RENEW_BEFORE < end)
        };
        if let Some(credentials) = known.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let provider = self.config.credentials_provider().ok_or("there are no credentials")?;
        Ok(known.insert(provider.provide_credentials().await?).clone())
    }
}
