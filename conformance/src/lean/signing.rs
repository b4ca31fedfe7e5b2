//! The headers that say who is calling.

use super::Target;
use super::protocol::{Protocol, append};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use std::io::{self, Write};
use std::time::SystemTime;

/// The two halves of a placeholder signature.
const BEFORE_SERVICE: &str = "x-amz-date: 20260101T000000Z\r\n\
    authorization: AWS4-HMAC-SHA256 Credential=conformance/20260101/us-east-1/";
const AFTER_SERVICE: &str = "/aws4_request, SignedHeaders=host;x-amz-date, \
    Signature=0000000000000000000000000000000000000000000000000000000000000000\r\n";

pub fn write_headers(
    request: &mut Vec<u8>,
    target: &Target,
    protocol: Protocol,
    action: &str,
    body: &[u8],
) -> io::Result<()> {
    let service = protocol.service();
    let Some(credentials) = &target.credentials else {
        // Servers that check no signature may still read the service and the region from it.
        append(request, &[BEFORE_SERVICE, service, AFTER_SERVICE]);
        return Ok(());
    };
    let identity = credentials.for_sdk().into();
    let params = SigningParams::builder().identity(&identity).region(&credentials.region);
    let params = params.name(service).time(SystemTime::now()).settings(SigningSettings::default());
    let params = params.build().map_err(io::Error::other)?.into();
    let headers = [("host", &*target.host), ("content-type", protocol.content_type())];
    let action = protocol.target_prefix().map(|prefix| [prefix, action].concat());
    let headers =
        headers.into_iter().chain(action.as_deref().map(|action| ("x-amz-target", action)));
    let body = SignableBody::Bytes(body);
    let signed = SignableRequest::new("POST", &target.url, headers, body)
        .and_then(|signable| sign(signable, &params))
        .map_err(io::Error::other)?;
    signed.output().headers().try_for_each(|(name, value)| write!(request, "{name}: {value}\r\n"))
}
