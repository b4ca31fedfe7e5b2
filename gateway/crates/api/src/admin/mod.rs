//! The admin listener's API, which the command line and the console use.

mod activation;
mod auditing;
pub mod console;
mod guard;
mod import;
pub mod messages;
mod moves;
pub mod plans;
mod policies;
mod selection;
pub mod streaming;
mod topic_moves;

pub use activation::Activation;
pub use guard::{AdminSettings, Tokens};

use axum::Router;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use qferry_engine::audit;
use qferry_engine::queue::LiveQueue;
use qferry_replica::Replica;
use qferry_rules::accounts::FullName;
use qferry_rules::error::ApiError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Puts `routes`, and the API, behind the admin token.
pub fn guarded(replica: &Arc<Replica>, settings: &Arc<AdminSettings>, routes: Router) -> Router {
    let api = moves::routes()
        .merge(messages::routes())
        .merge(plans::routes())
        .merge(topic_moves::routes())
        .merge(policies::routes())
        .route("/api/import", axum::routing::post(import::step));
    let check = axum::middleware::from_fn_with_state(Arc::clone(settings), guard::token);
    api.with_state(Arc::clone(replica)).merge(routes).route_layer(check)
}

/// Keeps other sites' pages from every route.
pub fn for_this_site_only(settings: &Arc<AdminSettings>, routes: Router) -> Router {
    routes.layer(axum::middleware::from_fn_with_state(Arc::clone(settings), guard::site))
}

/// Records what operators do on every route, and whoever is turned away.
pub fn audited(replica: &Replica, settings: &Arc<AdminSettings>, routes: Router) -> Router {
    let state = (Arc::clone(&replica.catalog), Arc::clone(settings));
    routes.layer(axum::middleware::from_fn_with_state(state, auditing::record))
}

/// An answer of the API: JSON, or a line of text that says what went wrong.
pub type Answer<T> = Result<Json<T>, Failure>;

pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        match serde_json::to_vec(&self.0) {
            Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

pub struct Failure(pub StatusCode, pub String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl<E: Into<ApiError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self(error.code.status(), error.to_string())
    }
}

pub fn read<T: DeserializeOwned>(body: &Bytes) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| bad_request(error.to_string()))
}

/// The request of an SQS action, from its parameters in the JSON protocol.
fn sqs_request<T: DeserializeOwned>(parameters: serde_json::Value) -> Result<T, Failure> {
    serde_json::from_value(parameters).map_err(|error| bad_request(error.to_string()))
}

fn bad_request(message: impl Into<String>) -> Failure {
    Failure(StatusCode::BAD_REQUEST, message.into())
}

/// Each value that the query has for `name`. An empty one counts as none.
fn parameters(uri: &Uri, name: &str) -> impl Iterator<Item = String> {
    let all = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    all.filter(move |(key, value)| key == name && !value.is_empty())
        .map(|(_, value)| value.into_owned())
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    parameters(uri, name).next()
}

fn number(uri: &Uri, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Failure> {
    let refusal = || {
        bad_request(format!(
            "{name} must be a whole number from {} to {}.",
            range.start(),
            range.end()
        ))
    };
    let read = |text: String| text.parse().ok().filter(|it| range.contains(it)).ok_or_else(refusal);
    parameter(uri, name).map(read).transpose()
}

async fn queue_named(replica: &Replica, given: &str) -> Result<Arc<LiveQueue>, Failure> {
    replica.catalog.cached(&queue_name(replica, given)?).await?.ok_or_else(|| no_queue(given))
}

/// The queue that a route's path gives by its name or its ARN.
fn queue_name(replica: &Replica, given: &str) -> Result<FullName, Failure> {
    let found = replica.catalog.accounts.queue(given).inspect(audit::note_queue);
    found.map_err(|why| {
        if given.contains(':') {
            Failure(StatusCode::NOT_FOUND, why.message)
        } else {
            no_queue(given)
        }
    })
}

fn no_queue(given: &str) -> Failure {
    Failure(StatusCode::NOT_FOUND, format!("There is no queue {given:?}."))
}
