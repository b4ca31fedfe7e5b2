//! The audit record of each request to the admin listener. A new route needs no code here.

use super::guard::{AdminSettings, Permission, only_reads_counts};
use super::streaming::Ending;
use crate::audited::{AuditedCall, Kind, Outcome};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use qferry_contract::{random, tasks};
use qferry_engine::audit::Service;
use qferry_engine::catalog::Catalog;
use qferry_rules::caller::{Caller, Origin};
use std::sync::Arc;

/// Anyone who reaches the listener chooses the method and the path.
const MAX_NAME_CHARS: usize = 256;

/// The listener puts the request's [`Origin`] among its extensions.
pub async fn record(
    State((catalog, settings)): State<(Arc<Catalog>, Arc<AdminSettings>)>,
    request: Request,
    next: Next,
) -> Response {
    let mut call = AuditedCall::begin(catalog, Service::Gateway, random::id());
    let (method, path) = (request.method(), request.uri().path());
    call.name = format!("{method} {path}").chars().take(MAX_NAME_CHARS).collect();
    call.address = request.extensions().get::<Origin>().map(|origin| origin.address);
    let permission = settings.permission_of(request.headers());
    call.caller = permission.map(|_| Caller::operator());
    call.is_read_only = permission == Some(Permission::ReadOnly);
    // A command that waits for a finish renews it every second. The request itself was recorded.
    let is_routine = only_reads_counts(&request) || path == "/api/finishes";
    if call.caller.is_some() && !is_routine {
        call.kind = Kind::Recorded;
    }

    let mut response = call.subjects.collect(next.run(request)).await;
    match response.extensions_mut().remove::<Ending>() {
        None => call.outcome = outcome_of(response.status()),
        Some(ending) => tasks::spawn(async move {
            call.outcome = ending.status().await.map_or(Outcome::Abandoned, outcome_of);
            drop(call);
        }),
    }
    response
}

fn outcome_of(status: StatusCode) -> Outcome {
    let code = || status.canonical_reason().unwrap_or("Failed").replace(' ', "").into();
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Outcome::Denied(code()),
        _ if status.is_client_error() || status.is_server_error() => Outcome::Failed(code()),
        _ => Outcome::Done,
    }
}
