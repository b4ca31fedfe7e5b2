//! Accepting connections, within limits on their number and on slow clients.

use crate::config::Limits;
use anyhow::Context;
use arc_swap::ArcSwap;
use axum::Router;
use axum::body::Body;
use futures::FutureExt;
use futures::future::Either;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::gauge::Gauge;
use qferry_api::routes::is_health_check;
use qferry_api::wire::{Peer, RequestHandler};
use qferry_rules::caller::Origin;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Connections beyond the limit that are kept long enough to be told to retry.
const MAX_SURPLUS: i64 = 256;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);

/// Bounds a request's head, and each connection's read buffer.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    /// Each connection takes the certificate that is there when it is accepted.
    pub tls: Option<Arc<ArcSwap<ServerConfig>>>,
    /// Handles everything but the health checks. It bypasses axum's router, which would add time to
    /// each call.
    pub handler: Option<Arc<RequestHandler>>,
    pub open: Gauge,
    pub max_connections: u32,
    client_timeout: Duration,
    idle_timeout: Duration,
}

impl Listener {
    pub fn bind(address: SocketAddr, limits: &Limits) -> anyhow::Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let socket = listen().with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            tls: None,
            handler: None,
            open: Gauge::default(),
            max_connections: 64,
            client_timeout: Duration::from_secs(limits.client_timeout_seconds.into()),
            idle_timeout: Duration::from_secs(limits.idle_timeout_seconds.into()),
        })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub async fn serve(self, router: Router, tasks: TaskTracker, stopping: CancellationToken) {
        while let Some(accepted) = stopping.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, from)) => self.admit(stream, from, &router, &tasks, &stopping),
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn admit(
        &self,
        stream: TcpStream,
        from: SocketAddr,
        router: &Router,
        tasks: &TaskTracker,
        stopping: &CancellationToken,
    ) {
        let beyond_limit = self.open.get() - i64::from(self.max_connections);
        if beyond_limit >= MAX_SURPLUS {
            return;
        }
        let _ = stream.set_nodelay(true);
        let surplus = beyond_limit >= 0;
        let origin = Origin { address: from.ip().to_canonical(), secure: self.tls.is_some() };
        let connection = Connection {
            peer: Peer { origin, local: stream.local_addr().unwrap_or(self.address), surplus },
            router: router.clone(),
            handler: self.handler.clone(),
            head_timeout: if surplus { SURPLUS_TIMEOUT } else { self.idle_timeout },
            stopping: stopping.clone(),
            _counted: Counted::new(&self.open),
        };
        // A client that stops reading is cut off, so that its answer can be freed.
        let (mut stream, time_limit) = (TimeoutWriter::new(stream), self.client_timeout);
        stream.set_timeout(Some(time_limit));
        let stream = Box::pin(stream);
        match self.tls.as_ref().map(|tls| TlsAcceptor::from(tls.load_full())) {
            None => tasks.spawn(connection.serve(stream)),
            Some(tls) => tasks.spawn(async move {
                if let Ok(Ok(stream)) = tokio::time::timeout(time_limit, tls.accept(stream)).await {
                    connection.serve(stream).await;
                }
            }),
        };
    }
}

struct Connection {
    peer: Peer,
    router: Router,
    handler: Option<Arc<RequestHandler>>,
    head_timeout: Duration,
    stopping: CancellationToken,
    _counted: Counted,
}

impl Connection {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (peer, router) = (self.peer, TowerToHyperService::new(self.router));
        let handler = self.handler;
        let service = service_fn(move |mut request: http::Request<_>| match handler.clone() {
            Some(handler) if !is_health_check(&request) => {
                Either::Left(handler.answer(peer, request.map(Body::new)).map(Ok).boxed())
            }
            _ => {
                request.extensions_mut().insert(peer.origin);
                Either::Right(Box::pin(router.call(request)))
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.head_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            .keep_alive(!peer.surplus)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        // A token of its own, so that connections do not contend on one lock.
        let stopping = self.stopping.child_token();
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = stopping.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}

struct Counted(Gauge);

impl Counted {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
