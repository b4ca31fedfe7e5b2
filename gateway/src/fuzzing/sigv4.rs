//! The input is a request: its target, its headers, an empty line and its body.
//!
//! As it stands it must be refused. Once AWS's own library has signed it, it must be accepted.

use crate::config::Config;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::Request;
use qferry_access::{Access, Sessions};
use qferry_api::wire::sigv4::Verifier;
use qferry_rules::caller::Origin;
use qferry_rules::error::{Code, Result};
use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

/// 2026-01-01T00:00:00Z.
const NOW_SECONDS: u32 = 1_767_225_600;

static GATEWAY: LazyLock<(Access, Verifier)> = LazyLock::new(|| {
    let keys = "credentials = [{ access_key_id = 'key', secret_access_key = 'secret' }]";
    let config: Config = toml::from_str(keys).unwrap_or_default();
    (config.access(), Verifier::new(Sessions::new(b"store")))
});

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (head, body) = text.split_once("\n\n").unwrap_or((&text, ""));
    let (target, headers) = head.split_once('\n').unwrap_or((head, ""));
    let url = format!("http://gateway/{target}");
    let mut headers: Vec<_> = headers.lines().filter_map(|line| line.split_once(':')).collect();
    let Some(unsigned) = verify(&url, &headers, body) else { return };
    assert!(unsigned.is_err_and(|error| error.code.is_senders_fault()));

    let is_the_signers = |name: &str| {
        ["authorization", "x-amz-date"].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    headers.retain(|(name, value)| !is_the_signers(name) && is_plain(value));
    headers.push(("host", "gateway"));
    let Some(added) = signature(&url, &headers, body) else { return };
    headers.extend(added.iter().map(|(name, value)| (*name, value.as_str())));
    let refusal = |body| verify(&url, &headers, body)?.err().map(|error| error.code);
    // A query that is not UTF-8 is refused whatever its signature, and a presigned URL is another case.
    if refusal(body) != Some(Code::MalformedQuery) && !target.contains("X-Amz-Signature") {
        assert_eq!(refusal(body), None);
        assert_eq!(refusal(&format!("{body}.")), Some(Code::WrongSignature));
    }
}

/// The SDKs do not agree on a tab, or on white space beyond ASCII.
fn is_plain(value: &str) -> bool {
    value.chars().all(|it| it == ' ' || !it.is_whitespace())
}

/// `None` if HTTP could not carry the request.
fn verify(url: &str, headers: &[(&str, &str)], body: &str) -> Option<Result<()>> {
    let request =
        headers.iter().fold(Request::post(url), |it, (name, text)| it.header(*name, *text));
    let (head, ()) = request.body(()).ok()?.into_parts();
    let origin = Origin { address: Ipv4Addr::LOCALHOST.into(), secure: false };
    let ((access, verifier), now) = (&*GATEWAY, qferry_contract::seconds(NOW_SECONDS));
    Some(verifier.verify(access, origin, &head, body.as_bytes(), now).map(drop))
}

fn signature(
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Option<Vec<(&'static str, String)>> {
    let identity = aws_credential_types::Credentials::new("key", "secret", None, None, "").into();
    let params = SigningParams::builder().identity(&identity).region("eu-west-1").name("sqs");
    let params = params.time(UNIX_EPOCH + Duration::from_secs(NOW_SECONDS.into()));
    let params = params.settings(SigningSettings::default()).build().ok()?.into();
    let body = SignableBody::Bytes(body.as_bytes());
    let request = SignableRequest::new("POST", url, headers.iter().copied(), body).ok()?;
    let (added, _) = sign(request, &params).ok()?.into_parts().0.into_parts();
    Some(added.iter().map(|header| (header.name(), header.value().to_owned())).collect())
}
