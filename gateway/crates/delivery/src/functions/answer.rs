//! What a function's answer means.

use super::settings::{Format, FunctionSettings};
use reqwest::header::HeaderMap;
use serde::Deserialize;

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// `None` if it is larger than Lambda allows.
    pub body: Option<Vec<u8>>,
}

/// Why a call did not succeed. The text is logged and shown, so it never quotes a message or a URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The function was too busy to begin.
    #[error("{0}")]
    Throttled(String),
    /// The call did not get to the function.
    #[error("{0}")]
    Unreachable(String),
    /// The function ran, or may have.
    #[error("{0}")]
    Failed(String),
}

/// What a Lambda runtime answers when its handler has failed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thrown {
    error_type: Option<String>,
    error_message: Option<String>,
}

impl Answer {
    /// The body of a successful call.
    pub(super) fn judge(self, function: &FunctionSettings) -> Result<Vec<u8>, Failure> {
        let (status, is_at_aws) = (self.status, function.arn.is_some());
        let is_lambda = function.format == Format::Lambda;
        if let Some(why) = is_lambda.then(|| self.function_error(is_at_aws)).flatten() {
            return Err(Failure::Failed(why));
        }
        let code = self.header("x-amzn-errortype").and_then(|it| plain_name(it.split(':').next()?));
        let why =
            || code.map_or(format!("status {status}"), |code| format!("status {status}, {code}"));
        Err(match status {
            200 => return Ok(self.body.unwrap_or_default()),
            201..300 if function.format != Format::Sqsd => {
                return Ok(self.body.unwrap_or_default());
            }
            429 => Failure::Throttled(why()),
            // Lambda refuses this call for what it holds, and would refuse it again.
            400 | 413
                if code.is_some_and(|it| it.contains("Request") || it.contains("Recursive")) =>
            {
                Failure::Failed(why())
            }
            _ if is_at_aws => Failure::Unreachable(why()),
            // AWS's runtime interface emulator says this while it is busy with another call.
            400 if is_lambda && self.body.as_ref().is_some_and(Vec::is_empty) => {
                Failure::Throttled(why())
            }
            404 if is_lambda => Failure::Unreachable(why()),
            // These come from what stands in front of a function: a wrong token, or nothing behind it.
            401 | 403 | 502 | 503 => Failure::Unreachable(why()),
            _ => Failure::Failed(why()),
        })
    }

    /// Lambda marks a function's error with a header. The runtime interface emulator does not: it
    /// answers 200 with the runtime's report, or with a sentence if the time ran out.
    fn function_error(&self, is_at_aws: bool) -> Option<String> {
        let Some(body) = &self.body else { return Some("its answer is larger than 6 MB".into()) };
        let object = Some(body).filter(|it| it.trim_ascii_start().starts_with(b"{"));
        let thrown: Thrown =
            object.and_then(|it| serde_json::from_slice(it).ok()).unwrap_or_default();
        let is_reported = [&thrown.error_type, &thrown.error_message]
            .into_iter()
            .flatten()
            .any(|it| !it.is_empty());
        // Other statuses with such a body come from a proxy, but the emulator gives 502 for a crash.
        let is_from_a_runtime = !is_at_aws && matches!(self.status, 200..300 | 502);
        if self.header("x-amz-function-error").is_some() || (is_from_a_runtime && is_reported) {
            // The error's message may quote the event, so only its type is kept.
            let kind = thrown.error_type.as_deref().and_then(plain_name);
            return Some(kind.map_or("the function failed".into(), |it| {
                format!("the function failed with {it}")
            }));
        }
        (is_from_a_runtime && body.starts_with(b"Task timed out after"))
            .then(|| "the function timed out".into())
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

fn plain_name(text: &str) -> Option<&str> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"._:$".contains(&it));
    (is_plain && (1..=100).contains(&text.len())).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn judged(format: &str, status: u16, headers: &[(&'static str, &str)], body: &str) -> String {
        let settings = match format {
            "aws" => json!({ "name": "f", "arn": "arn:aws:lambda:r:1:function:f" }),
            format => json!({ "name": "f", "format": format }),
        };
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let answer = Answer { status, headers: headers.collect(), body: Some(body.into()) };
        match answer.judge(&serde_json::from_value(settings).unwrap()) {
            Ok(_) => "ok".into(),
            Err(Failure::Failed(why)) => why,
            Err(Failure::Throttled(_)) => "throttled".into(),
            Err(Failure::Unreachable(_)) => "unreachable".into(),
        }
    }

    #[test]
    fn a_function_error_is_a_failure_under_any_status_and_its_message_is_not_kept() {
        let thrown = r#"{"errorMessage": "card 4111", "errorType": "ValueError"}"#;
        let marked = [("x-amz-function-error", "Unhandled")];
        assert_eq!(judged("lambda", 200, &[], thrown), "the function failed with ValueError");
        assert_eq!(judged("lambda", 502, &[], thrown), "the function failed with ValueError");
        assert_eq!(
            judged("lambda", 200, &[], r#"{"errorType": "card 4111"}"#),
            "the function failed"
        );
        assert_eq!(
            judged("lambda", 200, &[], "Task timed out after 3.00 seconds"),
            "the function timed out"
        );
        assert_eq!(judged("aws", 200, &marked, "{}"), "the function failed");
        // At AWS the header decides, and the other formats have no such convention.
        assert_eq!(
            judged("aws", 200, &[], thrown) + &judged("cloudevents", 200, &[], thrown),
            "okok"
        );
        assert_eq!(judged("lambda", 200, &[], r#"["a", "b"]"#), "ok");
    }

    #[test]
    fn only_a_call_that_may_have_run_has_failed() {
        let code = |name| [("x-amzn-errortype", name)];
        for (format, status, headers, meaning) in [
            ("cloudevents", 204, &[][..], "ok"),
            ("sqsd", 204, &[], "status 204"),
            ("sqsd", 404, &[], "status 404"),
            ("sqsd", 500, &[], "status 500"),
            ("sqsd", 503, &[], "unreachable"),
            ("cloudevents", 429, &[], "throttled"),
            ("lambda", 400, &[], "throttled"),
            ("lambda", 403, &[], "unreachable"),
            ("aws", 500, &code("ServiceException"), "unreachable"),
            (
                "aws",
                413,
                &code("RequestTooLargeException:http://x"),
                "status 413, RequestTooLargeException",
            ),
        ] {
            assert_eq!(judged(format, status, headers, ""), meaning, "{format} {status}");
        }
    }
}
