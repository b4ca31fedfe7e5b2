//! What SQS's actions share.

use crate::handle::Handles;
use crate::peers::Peers;
use arc_swap::ArcSwap;
use qferry_access::Access;
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::Keyring;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub struct Sqs {
    pub catalog: Arc<Catalog>,
    pub(crate) access: Arc<ArcSwap<Access>>,
    pub(crate) keys: Arc<Keyring>,
    pub(crate) handles: Handles,
    pub peers: Peers,
    /// Cancelled when the gateway begins to shut down.
    pub(crate) stopping: CancellationToken,
    /// Wakes the redrive runner, so that a new task need not wait for its next round.
    pub(crate) new_task: Notify,
}

impl Sqs {
    /// `peer_address` is where other replicas reach this one, if they may need to.
    pub fn new(
        catalog: Arc<Catalog>,
        access: Arc<ArcSwap<Access>>,
        keys: Arc<Keyring>,
        signing_key: &[u8],
        peer_address: Option<SocketAddr>,
        stopping: CancellationToken,
    ) -> Self {
        let (handles, peers) = (Handles::new(signing_key), Peers::new(peer_address, signing_key));
        Self { catalog, access, keys, handles, peers, stopping, new_task: Notify::new() }
    }
}
