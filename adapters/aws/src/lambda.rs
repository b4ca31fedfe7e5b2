//! Listing Lambda's event source mappings.
//!
//! This is the only call on Lambda, so it is signed here. Lambda's SDK would add minutes to a build.

use crate::error::{classify, lacks, unanswered};
use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use qferry_contract::{Connection, Page, Result};
use reqwest::{Client, Response, Url, redirect};
use serde::Deserialize;
use std::time::SystemTime;

pub const ACTION: &str = "ListEventSourceMappings";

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
}

pub async fn mappings(config: &SdkConfig, marker: Option<&str>) -> Result<Page<Connection>> {
    let response = get(config, marker).await.map_err(|cause| unanswered(ACTION, &*cause))?;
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
        .filter(|it| !matches!(it.state.as_deref(), Some("Disabled" | "Disabling" | "Deleting")))
        .filter_map(|it| {
            Some(Connection { queue_arn: it.event_source_arn?, arn: it.function_arn? })
        });
    Ok(Page { items: items.collect(), next: listing.next_marker })
}

async fn get(config: &SdkConfig, marker: Option<&str>) -> std::result::Result<Response, Cause> {
    let region = config.region().ok_or("there is no region")?.as_ref();
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let at_aws = format!("https://lambda.{region}.{domain}");
    let endpoint = config.endpoint_url().unwrap_or(&at_aws).trim_end_matches('/');
    let query = [("MaxItems", "100")].into_iter().chain(marker.map(|marker| ("Marker", marker)));
    let url =
        Url::parse_with_params(&format!("{endpoint}/2015-03-31/event-source-mappings/"), query)?;

    let provider = config.credentials_provider().ok_or("there are no credentials")?;
    let identity = provider.provide_credentials().await?.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("lambda");
    let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
    let signable =
        SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::Bytes(&[]))?;
    let signed = sign(signable, &params.into())?;
    let request = Client::builder().redirect(redirect::Policy::none()).build()?.get(url);
    let request =
        signed.output().headers().fold(request, |it, (name, value)| it.header(name, value));
    Ok(request.send().await?)
}
