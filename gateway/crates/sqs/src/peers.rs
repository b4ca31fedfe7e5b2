//! Forwarding a call on a receipt to the one replica that can use it.
//!
//! A request carries receipts and no bodies, and is signed with a key from the control store. The
//! owner's address comes from an authenticated handle, so a client cannot choose it.

use crate::steps::{Step, apply_locally};
use aws_lc_rs::hmac;
use http::StatusCode;
use qferry_contract::Verdict;
use qferry_engine::catalog::Catalog;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::card::ReceiptScope;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::Duration;
use uuid::Uuid;

pub const PATH: &str = "/receipts/1";
const TAG_BYTES: usize = 32;

/// It is a little longer than the ten seconds that the owner's own backend call may take.
const TIMEOUT: Duration = Duration::from_secs(12);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Peers {
    /// This replica's peer listener, if it has one.
    pub address: Option<SocketAddr>,
    key: hmac::Key,
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

#[derive(Serialize, Deserialize)]
struct Forwarded {
    queue: FullName,
    placement: Uuid,
    steps: Vec<Step>,
}

impl Peers {
    pub fn new(address: Option<SocketAddr>, signing_key: &[u8]) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &[b"peers", signing_key].concat());
        Self { address, key, client: OnceLock::new() }
    }

    /// The owner to name in the queue's handles.
    pub fn owner_of(&self, queue: &LiveQueue) -> Option<SocketAddr> {
        self.address.filter(|_| queue.card.receipts.receipt_scope == ReceiptScope::Process)
    }

    pub(crate) async fn forward(
        &self,
        owner: SocketAddr,
        queue: &LiveQueue,
        steps: Vec<Step>,
    ) -> Vec<Verdict> {
        let count = steps.len();
        let request =
            Forwarded { queue: queue.record.name.clone(), placement: queue.placement.id, steps };
        self.ask(owner, &request).await.unwrap_or_else(|error| {
            tracing::info!(%owner, error = format!("{error:#}"), "a receipt's owner did not answer");
            // If nothing listens there, the owner has gone and so have its locks. After any other
            // error it may only be slow.
            let io = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
            let gone = io.is_some_and(|io| io.kind() == std::io::ErrorKind::ConnectionRefused);
            vec![if gone { Verdict::Lapsed } else { Verdict::Unsettled }; count]
        })
    }

    /// Serves another replica's request.
    pub async fn answer(&self, catalog: &Catalog, body: &[u8]) -> Result<Vec<u8>, StatusCode> {
        let (signed, tag) = body.split_last_chunk::<TAG_BYTES>().ok_or(StatusCode::FORBIDDEN)?;
        hmac::verify(&self.key, signed, tag).map_err(|_| StatusCode::FORBIDDEN)?;
        let request: Forwarded =
            serde_json::from_slice(signed).map_err(|_| StatusCode::BAD_REQUEST)?;
        let busy = |_| StatusCode::SERVICE_UNAVAILABLE;
        let queue = catalog.cached(&request.queue).await.map_err(busy)?;
        let verdicts = match queue.as_ref().and_then(|queue| queue.side_at(request.placement)) {
            Some(side) => apply_locally(side, request.steps).await.map_err(busy)?,
            None => vec![Verdict::Gone; request.steps.len()],
        };
        serde_json::to_vec(&verdicts).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    }

    async fn ask(&self, owner: SocketAddr, request: &Forwarded) -> anyhow::Result<Vec<Verdict>> {
        let client = self.client.get_or_init(|| {
            let plain = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            let direct = plain.redirect(reqwest::redirect::Policy::none());
            direct.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build()
        });
        let client = client.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
        let mut body = serde_json::to_vec(request)?;
        body.extend(hmac::sign(&self.key, &body).as_ref());
        let answer = client.post(format!("http://{owner}{PATH}")).body(body).send().await?;
        let verdicts: Vec<Verdict> =
            serde_json::from_slice(&answer.error_for_status()?.bytes().await?)?;
        anyhow::ensure!(verdicts.len() == request.steps.len(), "the answer is incomplete");
        Ok(verdicts)
    }
}
