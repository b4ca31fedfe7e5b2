//! Passes each request on to the emulator, unless the real service would answer otherwise.

use crate::firestore::Indexes;
use crate::grpc::{Upstream, answer, decode};
use crate::switches::{Mishap, Switches};
use bytes::Bytes;
use googleapis_tonic_google_spanner_admin_database_v1::google::iam::v1 as iam;
use googleapis_tonic_google_spanner_v1::google::spanner::v1 as spanner;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::net::TcpListener;
use tonic::Status;
use tonic::body::Body;

/// Firestore's limit, and that of Spanner's requests other than commits.
const MOST_REQUEST_BYTES: usize = 10 << 20;

/// Each request on data starts with the name of a database, or of something in one.
#[derive(prost::Message)]
struct Addressed {
    #[prost(string, tag = "1")]
    resource: String,
}

pub struct Relay {
    pub database: String,
    pub upstream: Upstream,
    pub switches: Mutex<Switches>,
    pub indexes: Mutex<Indexes>,
    /// Spanner's sessions that have been used, and whether each has expired.
    sessions: Mutex<BTreeMap<String, bool>>,
    /// Spanner's emulator aborts a commit that overlaps any other, where Spanner would let it wait.
    commit_turn: tokio::sync::Mutex<()>,
}

impl Relay {
    pub fn new(database: String, upstream: Upstream) -> Self {
        let (switches, indexes, sessions, commit_turn) = Default::default();
        Self { database, upstream, switches, indexes, sessions, commit_turn }
    }

    /// It serves until its runtime ends.
    pub async fn listen(self: Arc<Self>) -> std::io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (relay, _) = (Arc::clone(&self), socket.set_nodelay(true));
                let service = hyper::service::service_fn(move |request| {
                    // A task of its own, since a request has its effect even if its client has gone.
                    let serving = tokio::spawn(Arc::clone(&relay).serve(request));
                    async {
                        let answer = serving.await.unwrap_or(Err(Status::internal("a panic")));
                        Ok::<_, Infallible>(answer.unwrap_or_else(Status::into_http))
                    }
                });
                let server = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
            }
        });
        Ok(address)
    }

    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let path = request.uri().path().to_owned();
        let body = request.into_body().collect().await;
        let body = body.map_err(|why| Status::cancelled(why.to_string()))?.to_bytes();
        let one_way = self.switches.lock().latency / 2;
        let travel = async || {
            if !one_way.is_zero() {
                tokio::time::sleep(one_way).await;
            }
        };
        travel().await;
        let answer = self.answer(&path, body).await;
        travel().await;
        answer
    }

    async fn answer(&self, path: &str, body: Bytes) -> Result<Response<Body>, Status> {
        let (service, method) = path.rsplit_once('/').unwrap_or_default();
        let refused = self.switches.lock().refused.iter().find(|it| it.0 == method).copied();
        if let Some((_, code)) = refused {
            return Err(Status::new(code, "the test refuses this"));
        }
        match service {
            "/google.firestore.admin.v1.FirestoreAdmin" => {
                return self.indexes.lock().administer(method, &body);
            }
            "/google.firestore.v1.Firestore" => self.check_firestore(method, &body)?,
            "/google.spanner.v1.Spanner" => self.check_session(&body)?,
            _ if method == "TestIamPermissions" => return self.permissions(&body),
            _ => {}
        }
        let mishap = (method == "Commit").then(|| self.switches.lock().mishap_of_commit());
        let unknown = Status::unknown("the outcome is not known");
        match mishap.flatten() {
            None if path == "/google.spanner.v1.Spanner/Commit" => {
                let _turn = self.commit_turn.lock().await;
                self.upstream.forward(path, body).await
            }
            None => self.upstream.forward(path, body).await,
            Some(Mishap::Aborted) => Err(Status::aborted("Transaction was aborted.")),
            Some(Mishap::DroppedAndUnknown) => Err(unknown),
            Some(Mishap::AppliedButUnknown) => {
                self.upstream.forward(path, body).await?.into_body().collect().await?;
                Err(unknown)
            }
            Some(Mishap::SessionsExpire) => {
                self.sessions.lock().values_mut().for_each(|has_expired| *has_expired = true);
                self.check_session(&body)?;
                self.upstream.forward(path, body).await
            }
            Some(Mishap::PrecommitToken) => {
                let token = spanner::commit_response::MultiplexedSessionRetry::PrecommitToken;
                let multiplexed_session_retry = Some(token(Default::default()));
                Ok(answer(&spanner::CommitResponse {
                    multiplexed_session_retry,
                    ..Default::default()
                }))
            }
        }
    }

    /// The emulator has every database that is asked for, and takes requests of any size.
    fn check_firestore(&self, method: &str, body: &[u8]) -> Result<(), Status> {
        let Addressed { resource } = decode(body)?;
        if resource.trim_end_matches("/documents") != self.database {
            return Err(Status::not_found("The database does not exist for this project."));
        }
        if body.len() > MOST_REQUEST_BYTES {
            return Err(Status::invalid_argument("Request payload size exceeds the limit."));
        }
        let are_built = !self.switches.lock().holds_index_builds;
        self.indexes.lock().check(method, body, are_built)
    }

    fn check_session(&self, body: &[u8]) -> Result<(), Status> {
        let Addressed { resource } = decode(body)?;
        if resource.contains("/sessions/")
            && *self.sessions.lock().entry(resource.clone()).or_default()
        {
            return Err(Status::not_found(format!("Session not found: {resource}")));
        }
        Ok(())
    }

    fn permissions(&self, body: &[u8]) -> Result<Response<Body>, Status> {
        let iam::TestIamPermissionsRequest { mut permissions, .. } = decode(body)?;
        permissions.retain(|it| !self.switches.lock().lacking_permissions.contains(&it.as_str()));
        Ok(answer(&iam::TestIamPermissionsResponse { permissions }))
    }
}
