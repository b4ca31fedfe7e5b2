//! Who may use the admin listener: whoever has the token, and never another site's page.

use arc_swap::ArcSwapOption;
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

pub struct AdminSettings {
    token: ArcSwapOption<Secret>,
    /// Host names that lead to the admin listener, beside `localhost`.
    hosts: Vec<String>,
}

impl AdminSettings {
    pub fn new(token: Option<Secret>, hosts: Vec<String>) -> Self {
        Self { token: ArcSwapOption::from_pointee(token), hosts }
    }

    pub fn replace_token(&self, token: Option<Secret>) {
        self.token.store(token.map(Arc::new));
    }

    /// Whether the request has the token, or needs none.
    pub(super) fn admits(&self, headers: &HeaderMap) -> bool {
        self.token.load().as_ref().is_none_or(|token| {
            let given = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
            let wanted = format!("Bearer {}", token.expose());
            verify_slices_are_equal(given.unwrap_or_default(), wanted.as_bytes()).is_ok()
        })
    }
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
    request: Request,
    next: Next,
) -> Response {
    if !settings.admits(request.headers()) {
        let challenge = [(WWW_AUTHENTICATE, "Bearer")];
        return (
            StatusCode::UNAUTHORIZED,
            challenge,
            "admin_token is needed, and none or a wrong one was given\n",
        )
            .into_response();
    }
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
    if settings.token.load().is_none() && host.is_some_and(|host| !is_ours(settings, host)) {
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
