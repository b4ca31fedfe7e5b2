//! The second half of a start: putting the services together. Also the last steps of a shutdown.

use crate::background::{self, Background};
use crate::declared::{Declarations, Declared};
use crate::stores::{Stores, add_backends};
use arc_swap::ArcSwap;
use qferry_access::Access;
use qferry_cloudwatch::History;
use qferry_contract::Clock;
use qferry_delivery::{Context, Destinations};
use qferry_engine::catalog::Catalog;
use qferry_engine::keys::Secrets;
use qferry_engine::routes::Router;
use qferry_engine::topics::TopicCatalog;
use qferry_moves::{Moves, runner, usage};
use qferry_sns::Sns;
use qferry_sqs::Sqs;
use qferry_triggers::Triggers;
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
    /// Whether the history samples queues on backends that charge for that, even unasked.
    pub cloud_depths: bool,
}

/// Only the listeners' routes take all of this. Everything below them takes the parts that it uses.
pub struct Replica {
    pub catalog: Arc<Catalog>,
    pub topics: Arc<TopicCatalog>,
    pub access: Arc<ArcSwap<Access>>,
    pub declarations: Arc<Declarations>,
    pub secrets: Secrets,
    pub clock: Arc<dyn Clock>,
    pub sqs: Arc<Sqs>,
    pub sns: Arc<Sns>,
    pub moves: Arc<Moves>,
    pub triggers: Arc<Triggers>,
    pub history: Arc<History>,
    /// Cancel it to begin a shutdown: long polls are answered, and background work ends.
    pub stopping: CancellationToken,
}

impl Replica {
    /// Applies the declarations, and starts the background work.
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
            cloud_depths,
        } = settings;
        let (access, keys, stopping) =
            (Arc::new(ArcSwap::from_pointee(access)), &secrets.keyring, CancellationToken::new());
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
            declared: ArcSwap::from_pointee(declared.deliveries(&catalog.accounts)),
            signer: Default::default(),
        });
        let functions = destinations.functions.clone();
        let sns = Arc::new(Sns { context, destinations: destinations.into(), own_url });
        let moves = Arc::new(Moves::new(
            catalog.clone(),
            topics.clone(),
            keys.clone(),
            functions.clone(),
            stopping.clone(),
        ));
        let triggers = Arc::new(Triggers::new(sqs.clone(), functions, access.clone()));
        let history = Arc::new(History::new(catalog.clone(), topics.clone(), cloud_depths));

        let declarations =
            Arc::new(Declarations::new(sqs.clone(), sns.clone(), triggers.clone(), declared));
        if !catalog.passive.is_on() {
            declarations.apply_at_start().await?;
        }
        topics.finish_declaring().await;
        let background = Background { catalog: &catalog, stopping: &stopping };
        background.start_upkeep(&topics, &history);
        background.start_triggers(&triggers);
        background.start_jobs(&sqs, &sns, &moves, &declarations);
        Ok(Self {
            catalog,
            topics,
            access,
            declarations,
            secrets,
            clock,
            sqs,
            sns,
            moves,
            triggers,
            history,
            stopping,
        })
    }

    /// Takes new backends, routes, keys and roles into use. If it fails, nothing has changed.
    pub async fn reconfigure(&self, router: Router, mut access: Access) -> anyhow::Result<()> {
        let background = Background { catalog: &self.catalog, stopping: &self.stopping };
        for backend in add_backends(&self.catalog.backends, &router).await? {
            background.start_maintaining(&self.topics, backend);
        }
        access.roles.keep_issuers_of(&self.access.load().roles);
        self.access.store(access.into());
        self.catalog.replace_router(router.into()).await;
        Ok(())
    }

    /// Saves what only this replica knows, and closes the control store. Call it after `stopping`
    /// has been cancelled and the last call has been answered.
    pub async fn close(&self) {
        self.triggers.running.close();
        tokio::join!(runner::stop(&self.moves), self.triggers.running.wait());
        self.history.store_last_traffic().await;
        usage::share_some(&self.catalog).await;
        background::share_estimates(&self.catalog).await;
        self.catalog.close().await;
    }
}
