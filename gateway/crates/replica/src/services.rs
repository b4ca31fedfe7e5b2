//! The second half of a start: putting the services together. Also the last steps of a shutdown.

use crate::background::{self, Background};
use crate::declared::Declared;
use crate::stores::Stores;
use qferry_access::Access;
use qferry_contract::Clock;
use qferry_delivery::{Context, Destinations};
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::Secrets;
use qferry_engine::topics::TopicCatalog;
use qferry_moves::{Moves, runner, usage};
use qferry_sns::Sns;
use qferry_sqs::Sqs;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct Settings {
    pub access: Access,
    pub destinations: Destinations,
    /// The backend that gets new topics.
    pub topic_backend: String,
    pub declared: Declared,
    /// The base of the links in notifications, if the operator has set one.
    pub public_url: Option<String>,
    /// Where this replica listens, for the links of subscriptions that no request made.
    pub own_url: String,
    /// Where other replicas reach this one, if they may need to.
    pub peer_address: Option<SocketAddr>,
}

/// Only the listeners' routes take all of this. Everything below them takes the parts that it uses.
pub struct Replica {
    pub catalog: Arc<Catalog>,
    pub topics: Arc<TopicCatalog>,
    pub access: Arc<Access>,
    pub secrets: Secrets,
    pub clock: Arc<dyn Clock>,
    pub sqs: Arc<Sqs>,
    pub sns: Arc<Sns>,
    pub moves: Arc<Moves>,
    /// Cancel it to begin a shutdown: long polls are answered, and background work ends.
    pub stopping: CancellationToken,
}

impl Replica {
    /// Creates what is declared and missing, and starts the background work.
    pub async fn start(stores: Stores, settings: Settings) -> anyhow::Result<Self> {
        let Stores { catalog, secrets, clock } = stores;
        let Settings {
            access,
            destinations,
            topic_backend,
            declared,
            public_url,
            own_url,
            peer_address,
        } = settings;
        let (access, keys, stopping) =
            (Arc::new(access), &secrets.keyring, CancellationToken::new());
        let topics = Arc::new(TopicCatalog::start(catalog.clone(), topic_backend));
        let sqs = Arc::new(Sqs::new(
            catalog.clone(),
            access.clone(),
            keys.clone(),
            &secrets.signing_key,
            peer_address,
            stopping.clone(),
        ));
        let context = Arc::new(Context {
            catalog: catalog.clone(),
            topics: topics.clone(),
            keys: keys.clone(),
            access: access.clone(),
            clock: clock.clone(),
            public_url,
            declared: declared.deliveries(&catalog.accounts),
            signer: Default::default(),
        });
        let sns = Arc::new(Sns { context, destinations: destinations.into(), own_url });
        let moves = Arc::new(Moves::new(catalog.clone(), keys.clone(), stopping.clone()));

        let must_wait = catalog.passive.is_on() || declared.create_missing(&sqs, &sns).await?;
        topics.finish_declaring().await;
        let background = Background { catalog: &catalog, stopping: &stopping };
        background.start_upkeep(&topics);
        background.start_jobs(&sqs, &sns, &moves, must_wait.then_some(declared));
        Ok(Self { catalog, topics, access, secrets, clock, sqs, sns, moves, stopping })
    }

    /// Saves what only this replica knows, and closes the control store. Call it after `stopping`
    /// has been cancelled and the last call has been answered.
    pub async fn close(&self) {
        runner::stop(&self.moves).await;
        usage::share_some(&self.catalog).await;
        background::share_estimates(&self.catalog).await;
        self.catalog.close().await;
    }
}
