//! Who may use the admin listener: whoever has a token, and never another site's page.

use arc_swap::ArcSwap;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use qferry_access::origin::check_not_a_delivery;
use qferry_contract::Secret;
use std::net::IpAddr;
use std::sync::Arc;

pub struct Tokens {
    pub full: Option<Secret>,
    pub read_only: Option<Secret>,
}

/// What a request may do. Each route finds it among the request's extensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Full,
    /// It sees counts and settings, and no message.
    ReadOnly,
}

pub struct AdminSettings {
    tokens: ArcSwap<Tokens>,
    /// Host names that lead to the admin listener, beside `localhost`.
    hosts: Vec<String>,
}

impl AdminSettings {
    pub fn new(tokens: Tokens, hosts: Vec<String>) -> Self {
        Self { tokens: ArcSwap::from_pointee(tokens), hosts }
    }

    pub fn replace_tokens(&self, tokens: Tokens) {
        self.tokens.store(tokens.into());
    }

    /// `None` if the request needs a token, and has no valid one.
    pub(super) fn permission_of(&self, headers: &HeaderMap) -> Option<Permission> {
        let given = headers.get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
        let is_given = |token: &Secret| {
            verify_slices_are_equal(given, format!("Bearer {}", token.expose()).as_bytes()).is_ok()
        };
        let Tokens { full, read_only } = &**self.tokens.load();
        match read_only.as_ref().is_some_and(is_given) {
            true => Some(Permission::ReadOnly),
            false => full.as_ref().is_none_or(is_given).then_some(Permission::Full),
        }
    }
}

/// Whether a request only reads the pages that the console and the commands poll. Any other route
/// of the API may show a body, so a new one is recorded, and closed to the read-only token.
pub(super) fn only_reads_counts(request: &Request) -> bool {
    let route = request.uri().path().strip_prefix("/api/");
    let steps: Option<Vec<_>> = route.map(|route| route.splitn(3, '/').collect());
    matches!(*request.method(), Method::GET | Method::HEAD)
        && matches!(
            steps.as_deref(),
            None | Some(
                ["access"
                    | "accounts"
                    | "overview"
                    | "queues"
                    | "topics"
                    | "triggers"
                    | "moves"
                    | "plan"]
                    | ["queues" | "topics" | "moves" | "topic-moves" | "usage", _]
                    | ["queues" | "topics", _, "history"]
            )
        )
}

const ON_EVERY_ANSWER: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub async fn token(
    State(settings): State<Arc<AdminSettings>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(permission) = settings.permission_of(request.headers()) else {
        let why = "admin_token is needed, and none or a wrong one was given\n";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], why).into_response();
    };
    if permission == Permission::ReadOnly && !only_reads_counts(&request) {
        let why = "admin_read_token can neither see a message nor change anything\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    request.extensions_mut().insert(permission);
    next.run(request).await
}

pub async fn site(
    State(settings): State<Arc<AdminSettings>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match objection(&settings, &request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in ON_EVERY_ANSWER {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(settings: &AdminSettings, request: &Request) -> Option<&'static str> {
    let header = |name: &str| Some(request.headers().get(name)?.to_str().unwrap_or("?"));
    if let Err(why) = check_not_a_delivery(request.headers()) {
        return Some(why);
    }
    let host = header(HOST.as_str());
    // With DNS rebinding, another site can point its own name at this address and so pass as the
    // same origin. It cannot know the token, so the name is checked only where there is no token.
    if settings.tokens.load().full.is_none() && host.is_some_and(|host| !is_ours(settings, host)) {
        return Some("this Host is not known: use an address, or set admin_hosts or admin_token\n");
    }
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_foreign = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, rest)| rest) != host,
        (None, None) => false,
    };
    // An alert may link to the console, whose page holds no data.
    let is_link =
        is_reading && request.uri().path() == "/" && header("sec-fetch-dest") == Some("document");
    if is_foreign && !is_link {
        return Some("another site's page may not use the admin listener\n");
    }
    // An old browser does not say where a request comes from. Requiring JSON stops another site's
    // form there, since a form cannot send this content type.
    let is_json =
        header(CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with("application/json"));
    (!is_reading && !is_json).then_some("Content-Type must be application/json\n")
}

fn is_ours(settings: &AdminSettings, host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    let mut known = settings.hosts.iter().map(String::as_str).chain(["localhost"]);
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known.any(|known| known.eq_ignore_ascii_case(name))
}
