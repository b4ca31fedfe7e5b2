//! The HTTP server, which routes each request by its path.

use crate::exchange::{Call, Reply};
use crate::resource_manager;
use crate::service::Service;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use std::sync::Arc;
use tokio::net::TcpListener;

pub async fn serve(listener: TcpListener, service: Arc<Service>) -> std::io::Result<()> {
    let routes = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::max(8 << 20));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, routes.with_state(service)).await
}

async fn answer(
    State(service): State<Arc<Service>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let latency = service.switches.lock().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let call = Call { method, path: uri.path().into(), headers, body };
    let answer = match call.path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["subscriptions", ..] => resource_manager::answer(&service, &call).await.map(Some),
        ["dbs", _, "colls", _, "docs", ..] => service.for_documents(call).await,
        _ => service.for_metadata(&call).await.map(Some),
    };
    match answer {
        Ok(Some(reply)) => reply.into_response(),
        // A body that fails makes the server close the connection.
        Ok(None) => {
            let cut = std::future::ready(Err::<Bytes, _>(std::io::Error::other("cut")));
            Body::from_stream(futures::stream::once(cut)).into_response()
        }
        Err(why) => Reply::error(StatusCode::BAD_REQUEST, 0, &why.to_string()).into_response(),
    }
}
