//! The `[[functions]]` tables.

use crate::aws_api::is_arn;
use crate::web_client::url_objection;
use qferry_contract::{Objection, Secret};
use reqwest::header::HeaderValue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FunctionSettings {
    /// Triggers know it by this name, and clients as `arn:aws:lambda:<region>:<account>:function:<name>`.
    pub name: String,
    /// Where calls are posted.
    pub url: Option<String>,
    /// What a call holds.
    #[serde(default)]
    pub format: Format,
    /// How long a call may take. After that it has failed.
    #[serde(default = "usual_timeout")]
    #[schemars(range(min = 1, max = 36_000))]
    pub timeout_seconds: u32,
    /// Sent with each call, as a bearer token.
    pub token: Option<Secret>,
    /// The `Content-Type` of `sqsd` and `cloudevents` calls. Default: `application/json`, or for a
    /// CloudEvent whose body is not JSON, `text/plain`.
    pub content_type: Option<String>,
    /// In place of `url`, a function that stays at AWS.
    pub arn: Option<String>,
    /// The `aws` backend whose credentials call `arn`.
    pub backend: Option<String>,
    /// The only account whose clients may use it. Default: every account that is served.
    pub account: Option<String>,
}

fn usual_timeout() -> u32 {
    30
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Lambda's SQS event, with a batch of messages.
    #[default]
    Lambda,
    /// One message's body, with the headers of Elastic Beanstalk's worker daemon.
    Sqsd,
    /// One message, as a CloudEvent in binary mode.
    Cloudevents,
}

/// Lambda's rule for a function's name.
pub fn is_function_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}

pub fn is_function_arn(arn: &str) -> bool {
    is_arn(arn, "lambda", "function:", "-_.:$")
}

impl FunctionSettings {
    pub fn objections(&self) -> Vec<Objection> {
        let (has_url, has_arn) = (self.url.is_some(), self.arn.is_some());
        let is_header = |text: &str| HeaderValue::try_from(text).is_ok();
        let token = self.token.as_ref().map(Secret::expose).filter(|it| *it != Secret::UNREAD);
        let rules = [
            (
                !is_function_name(&self.name),
                "name",
                "must be 1 to 64 letters, digits, hyphens or underscores",
            ),
            (!has_url && !has_arn, "name", "needs a url, or an arn and a backend"),
            (has_url && has_arn, "arn", "cannot be set together with `url`"),
            (
                !self.arn.as_deref().is_none_or(is_function_arn),
                "arn",
                "must be the ARN of a Lambda function",
            ),
            (
                has_arn && self.backend.is_none(),
                "arn",
                "needs a backend, whose credentials call it",
            ),
            (!has_arn && self.backend.is_some(), "backend", "is for a function with an arn"),
            (
                has_arn && self.format != Format::Lambda,
                "format",
                "must be lambda for a function at AWS",
            ),
            (has_arn && self.token.is_some(), "token", "is for a function with a url"),
            (!token.is_none_or(is_header), "token", "must be one line"),
            (
                token.is_some_and(|it| it.starts_with("Bearer ")),
                "token",
                "must be the token alone, without `Bearer`",
            ),
            (
                self.content_type.is_some() && self.format == Format::Lambda,
                "content_type",
                "is for the formats sqsd and cloudevents",
            ),
            (
                !self.content_type.as_deref().is_none_or(is_header),
                "content_type",
                "must be one line",
            ),
        ];
        let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
        let url = self.url.iter().filter_map(|url| url_objection("url", url));
        broken.map(|(_, key, rule)| Objection::to(key, rule)).chain(url).collect()
    }
}
