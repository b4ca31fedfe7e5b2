//! Checking AWS Signature Version 4, in a header or in a presigned URL.

use super::api::Api;
use super::form;
use super::request::{Protocol, header};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use http::request::Parts;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use qferry_access::{Access, Sessions};
use qferry_contract::{Micros, seconds};
use qferry_rules::caller::{Caller, Origin};
use qferry_rules::error::{ApiError, Code, Result};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const MAX_SKEW: Micros = seconds(15 * 60);
const MAX_PRESIGNED_SECONDS: u32 = 7 * 24 * 3600;
const MAX_CACHED_KEYS: usize = 1024;
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Verifier {
    pub sessions: Sessions,
    /// Signing keys that have verified a request, by `Credential`. Deriving one takes four HMACs.
    keys: RwLock<HashMap<String, Arc<SigningKey>>>,
}

struct SigningKey {
    /// What it was derived from, unless that is a session's. A reload may give a key another secret.
    secret: Option<String>,
    key: hmac::Key,
}

/// What a request says about its own signature.
struct Claimed<'a> {
    credential: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
    date: Cow<'a, str>,
    valid_for: Micros,
    session_token: Option<&'a str>,
}

impl Verifier {
    pub fn new(sessions: Sessions) -> Self {
        Self { sessions, keys: RwLock::default() }
    }

    /// The caller, and the service that the signature is scoped to.
    pub fn verify(
        &self,
        access: &Access,
        origin: Origin,
        head: &Parts,
        body: &[u8],
        now: Micros,
    ) -> Result<(Caller, Api)> {
        let query = form::parse(head.uri.query().unwrap_or_default().as_bytes())?;
        let claimed = match header(&head.headers, "authorization") {
            Some(authorization) => Claimed::in_header(authorization, head)?,
            None => Claimed::in_query(&query)?,
        };
        let (key_id, scope, api) = claimed.key_and_scope()?;
        let credential = access.credential(key_id);
        let caller = match (credential, claimed.session_token) {
            (Some(_), _) => access.caller(credential, origin),
            (None, Some(token)) => {
                access.caller_in(self.sessions.open(key_id, token, now)?, origin)?
            }
            (None, None) => {
                return Err(Code::UnknownKey.because(format!("There is no access key {key_id:?}.")));
            }
        };
        claimed.check_time(now)?;

        let request = canonical_request(head, &query, claimed.signed_headers, body)?;
        let request_hash = hex::encode(digest(&SHA256, &request));
        let signed = format!("{ALGORITHM}\n{}\n{scope}\n{request_hash}", claimed.date);
        let secret = credential.map(|credential| credential.secret_access_key.expose());
        let cached = self.keys.read().get(claimed.credential).cloned();
        let cached = cached.filter(|cached| cached.secret.as_deref() == secret);
        let key = cached.clone().unwrap_or_else(|| {
            let key = match secret {
                Some(secret) => signing_key(secret, scope),
                None => signing_key(&self.sessions.secret_of(key_id), scope),
            };
            Arc::new(SigningKey { secret: secret.map(str::to_owned), key })
        });
        let signature = hex::decode(claimed.signature).unwrap_or_default();
        hmac::verify(&key.key, signed.as_bytes(), &signature).map_err(|_| {
            Code::WrongSignature.because(
                "The signature does not match. Check the secret key, \
                 and that no proxy changes the Host header or the path.",
            )
        })?;
        if cached.is_none() {
            let mut keys = self.keys.write();
            if keys.len() >= MAX_CACHED_KEYS {
                keys.clear();
            }
            keys.insert(claimed.credential.into(), key);
        }
        let region = scope.split('/').nth(1).filter(|_| access.accounts.are_declared());
        Ok((Caller { region: region.map(str::to_owned), ..caller }, api))
    }
}

fn incomplete(what: &str) -> ApiError {
    Code::IncompleteSignature.because(format!("The signature needs {what}."))
}

/// `Date` stands in for `X-Amz-Date`, in that header's form or in HTTP's own.
fn date_in(head: &Parts) -> Option<Cow<'_, str>> {
    if let Some(date) = header(&head.headers, "x-amz-date") {
        return Some(date.into());
    }
    let date = header(&head.headers, "date")?;
    let in_http_form = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date);
    Some(in_http_form.map_or(date.into(), |time| time.strftime(DATE_FORMAT).to_string().into()))
}

/// The access key id and the region that a request's signature names, if it has one.
pub fn unchecked_scope(head: &Parts) -> Option<(String, String)> {
    let query = form::parse(head.uri.query().unwrap_or_default().as_bytes()).ok()?;
    let credential = match header(&head.headers, "authorization") {
        Some(authorization) => authorization.split_once("Credential=")?.1,
        None => &query.iter().find(|(name, _)| name == "X-Amz-Credential")?.1,
    };
    let mut parts = credential.split('/');
    Some((parts.next()?.into(), parts.nth(1)?.into()))
}

impl<'a> Claimed<'a> {
    fn in_header(authorization: &'a str, head: &'a Parts) -> Result<Self> {
        let fields = authorization.strip_prefix(ALGORITHM).ok_or_else(|| incomplete(ALGORITHM))?;
        let field = |name| {
            let mut all = fields.split(',').filter_map(|field| field.trim().split_once('='));
            all.find(|(key, _)| *key == name)
                .map(|(_, value)| value)
                .ok_or_else(|| incomplete(name))
        };
        Ok(Self {
            credential: field("Credential")?,
            signed_headers: field("SignedHeaders")?,
            signature: field("Signature")?,
            date: date_in(head).ok_or_else(|| incomplete("an X-Amz-Date or a Date"))?,
            valid_for: MAX_SKEW,
            session_token: header(&head.headers, "x-amz-security-token"),
        })
    }

    fn in_query(query: &'a [(String, String)]) -> Result<Self> {
        let find = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, v)| v.as_str());
        let field = |name| find(name).ok_or_else(|| incomplete(name));
        let signature = find("X-Amz-Signature").ok_or_else(|| {
            Code::MissingSignature.because("The request must be signed with Signature Version 4.")
        })?;
        if field("X-Amz-Algorithm")? != ALGORITHM {
            return Err(incomplete(ALGORITHM));
        }
        let expires = field("X-Amz-Expires")?.parse().ok().filter(|s| *s <= MAX_PRESIGNED_SECONDS);
        Ok(Self {
            credential: field("X-Amz-Credential")?,
            signed_headers: field("X-Amz-SignedHeaders")?,
            signature,
            date: field("X-Amz-Date")?.into(),
            session_token: find("X-Amz-Security-Token"),
            valid_for: seconds(
                expires.ok_or_else(|| incomplete("an X-Amz-Expires within a week"))?,
            ),
        })
    }

    /// Any region passes here. Whether it is served is decided with the account that the call names.
    fn key_and_scope(&self) -> Result<(&'a str, &'a str, Api)> {
        let (key_id, scope) = self.credential.split_once('/').unwrap_or_default();
        match scope.split('/').collect::<Vec<_>>()[..] {
            [day, _, service, "aws4_request"] if self.date.get(..8) == Some(day) => {
                let api = Api::named(service).ok_or_else(|| {
                    Code::WrongSignature.because(format!(
                        "The signature must be scoped to sqs, sns, sts, lambda or monitoring; got {service:?}."
                    ))
                })?;
                Ok((key_id, scope, api))
            }
            _ => Err(incomplete("a Credential of KEY/DAY/REGION/sqs/aws4_request, on its own day")),
        }
    }

    fn check_time(&self, now: Micros) -> Result<()> {
        let signed_at = jiff::civil::DateTime::strptime(DATE_FORMAT, &*self.date)
            .and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time))
            .map_err(|_| incomplete("an X-Amz-Date such as 20260131T235959Z"))?
            .as_microsecond();
        if (signed_at - MAX_SKEW..=signed_at + self.valid_for).contains(&now) {
            return Ok(());
        }
        let now = jiff::Timestamp::from_microsecond(now).unwrap_or_default();
        Err(Code::RequestExpired.because(format!(
            "The signature of {} has expired or is not valid yet: it is {now:.0} here.",
            self.date
        )))
    }
}

fn canonical_request(
    head: &Parts,
    query: &[(String, String)],
    signed_headers: &str,
    body: &[u8],
) -> Result<Vec<u8>> {
    let is_signed = |name| signed_headers.split(';').any(|signed| signed == name);
    // The header that selects the action must be signed. Otherwise someone who saw a request could
    // turn it into another action, by changing its target or by relabelling its JSON as a form.
    let (needed, chooses_action) = match Protocol::of(head.uri.path(), &head.headers) {
        Protocol::Json => ("x-amz-target", head.headers.contains_key("x-amz-target")),
        _ => ("content-type", is_signed("x-amz-target")),
    };
    for name in std::iter::once("host").chain(chooses_action.then_some(needed)) {
        if !is_signed(name) {
            return Err(incomplete(&format!("{name} among its SignedHeaders")));
        }
    }
    let unsigned = query.iter().filter(|(name, _)| name != "X-Amz-Signature");
    let mut pairs: Vec<_> = unsigned.map(|(name, value)| [encode(name), encode(value)]).collect();
    pairs.sort();
    let pairs: Vec<String> = pairs.iter().map(|pair| pair.join("=")).collect();

    let start =
        format!("{}\n{}\n{}\n", head.method, canonical_path(head.uri.path()), pairs.join("&"));
    let mut request = start.into_bytes();
    // The names go through a set, so that a request cannot multiply the work by naming one large
    // header many times.
    for name in signed_headers.split(';').collect::<BTreeSet<_>>() {
        request.extend(name.as_bytes());
        for (position, value) in head.headers.get_all(name).iter().enumerate() {
            request.push(if position == 0 { b':' } else { b',' });
            let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|w| !w.is_empty());
            request.extend(words.collect::<Vec<_>>().join(&b' '));
        }
        request.push(b'\n');
    }
    request.extend(format!("\n{signed_headers}\n{}", hex::encode(digest(&SHA256, body))).bytes());
    Ok(request)
}

/// With `.` and `..` resolved, as in RFC 3986, and no empty segment.
fn canonical_path(path: &str) -> String {
    let (mut segments, mut end) = (Vec::new(), "");
    for segment in path.split('/') {
        end = if matches!(segment, "" | "." | "..") { "/" } else { "" };
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(encode(segment)),
        }
    }
    if segments.is_empty() { "/".into() } else { format!("/{}{end}", segments.join("/")) }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

fn signing_key(secret: &str, scope: &str) -> hmac::Key {
    let key = |bytes: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, bytes);
    let secret = key(format!("AWS4{secret}").as_bytes());
    scope.split('/').fold(secret, |so_far, part| key(hmac::sign(&so_far, part.as_bytes()).as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_access::Session;
    use qferry_rules::accounts::Accounts;

    #[test]
    fn a_session_is_refused_from_the_instant_that_it_expires() {
        let role = toml::from_str("name = 'r'\nissuer = 'i'\nsubjects = ['s']").unwrap();
        let account = Accounts::new("000000000000", &[], "us-east-1", &[]);
        let access = Access::new(account, &[], &[role]);
        let verifier = Verifier::new(Sessions::new(b"store"));
        let [key_id, role, name, issuer, subject] = ["K", "r", "n", "i", "s"].map(String::from);
        let session = Session { key_id, role, name, issuer, subject, expires_at: seconds(60) };
        let signature =
            "Credential=K/19700101/r/sqs/aws4_request, SignedHeaders=host, Signature=00";
        let request = http::Request::post("/")
            .header("authorization", format!("{ALGORITHM} {signature}"))
            .header("host", "gateway")
            .header("x-amz-date", "19700101T000000Z")
            .header("x-amz-security-token", verifier.sessions.token_of(&session));
        let (head, ()) = request.body(()).unwrap().into_parts();
        let origin = Origin { address: std::net::Ipv4Addr::LOCALHOST.into(), secure: false };
        let code_at = |now| verifier.verify(&access, origin, &head, b"", now).unwrap_err().code;
        assert_eq!(code_at(seconds(60) - 1), Code::WrongSignature);
        assert_eq!(code_at(seconds(60)), Code::ExpiredSession);
    }
}
