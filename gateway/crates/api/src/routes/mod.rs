//! What each listener serves.

mod readiness;

use crate::admin;
use crate::admin::{AdminSettings, console};
use crate::metrics::Metrics;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use qferry_replica::Replica;
use qferry_sqs::peers;
use readiness::Readiness;
use std::sync::Arc;

/// On the public listener, every other request is for one of AWS's services.
pub fn is_health_check<B>(request: &Request<B>) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && matches!(request.uri().path(), "/healthz" | "/readyz")
}

pub fn admin(
    replica: &Arc<Replica>,
    metrics: &Arc<Metrics>,
    settings: &Arc<AdminSettings>,
) -> Router {
    let state = Arc::clone(metrics);
    let scraping = Router::new().route("/metrics", get(scrape)).with_state(state);
    let private = admin::guarded(replica, settings, scraping.merge(console::api(replica, metrics)));
    let all = health(replica).merge(console::page()).merge(private);
    admin::audited(replica, settings, admin::for_this_site_only(settings, all))
}

/// What other replicas call.
pub fn peers(replica: &Arc<Replica>) -> Router {
    let answer = async |State(replica): State<Arc<Replica>>, body: Bytes| {
        replica.sqs.peers.answer(&replica.catalog, &body).await
    };
    let routes = Router::new().route(peers::PATH, post(answer));
    routes.layer(DefaultBodyLimit::max(64 << 10)).with_state(Arc::clone(replica))
}

pub fn health<S: Clone + Send + Sync + 'static>(replica: &Arc<Replica>) -> Router<S> {
    let ready = async |State(readiness): State<Arc<Readiness>>| readiness.answer().await;
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    routes.with_state(Readiness::of(&replica.catalog, &replica.stopping))
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    let format = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    metrics.depths.refresh().await;
    match metrics.render() {
        Ok(text) => (format, text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
