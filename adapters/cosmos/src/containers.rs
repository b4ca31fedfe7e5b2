//! Creating and deleting containers.

use crate::Capacity;
use crate::account::Account;
use crate::error::{self, Effect, Reply};
use azure_data_cosmos::models::{
    CompositeIndex, CompositeIndexOrder, CompositeIndexProperty, ContainerProperties, IndexingMode,
    IndexingPolicy, ThroughputProperties,
};
use azure_data_cosmos::options::CreateContainerOptions;
use futures::TryStreamExt;
use qferry_contract::{ErrorKind, Result};
use qferry_documents::{Field, ORDERS};

/// The property that holds a document's partition key.
pub const PARTITION: &str = "partition";

/// Searches of a list also filter on a range of these fields, and each range filter needs a
/// composite index of its own to be cheap ("Indexing policies").
const RANGES: [[Field; 2]; 2] = [[Field::List, Field::Sent], [Field::List, Field::Claimed]];

pub fn properties(name: &str) -> ContainerProperties {
    indexed_by(name, ORDERS.into_iter().chain(RANGES))
}

/// What a container must have for its queries to work at all.
pub fn least_properties(name: &str) -> ContainerProperties {
    indexed_by(name, ORDERS.into_iter())
}

/// Only the searched fields are indexed. There is no time to live: it restarts with each write.
fn indexed_by(name: &str, pairs: impl Iterator<Item = [Field; 2]>) -> ContainerProperties {
    let mut policy = IndexingPolicy::default().with_indexing_mode(IndexingMode::Consistent);
    policy.automatic = true;
    for field in Field::INDEXED.map(Field::name).into_iter().chain([PARTITION]) {
        policy = policy.with_included_path(format!("/{field}/?"));
    }
    for pair in pairs {
        let rising = |field: Field| {
            CompositeIndexProperty::new(
                format!("/{}", field.name()),
                CompositeIndexOrder::Ascending,
            )
        };
        let index = pair.map(rising).into_iter();
        policy = policy.with_composite_index(
            index.fold(CompositeIndex::default(), CompositeIndex::with_property),
        );
    }
    ContainerProperties::new(name.to_owned(), format!("/{PARTITION}").into())
        .with_indexing_policy(policy.with_excluded_path("/*"))
}

impl Capacity {
    fn throughput(self) -> Option<ThroughputProperties> {
        match self {
            Self::Serverless {} => None,
            Self::Manual { request_units } => {
                Some(ThroughputProperties::manual(request_units.into()))
            }
            Self::Autoscale { max_request_units } => {
                Some(ThroughputProperties::autoscale(max_request_units.into(), None))
            }
        }
    }
}

impl Account {
    /// A container that exists is left as it is, its throughput included.
    pub async fn create_container(&self, name: &str) -> Result<()> {
        if let Some(manager) = &self.manager {
            if self.exists(name).await? {
                manager.forget(name);
                return Ok(());
            }
            self.meter.count("create_container");
            return manager.create(&properties(name), self.capacity).await;
        }
        let throughput = self.capacity.throughput();
        let options =
            throughput.map(|rate| CreateContainerOptions::default().with_throughput(rate));
        self.meter.count("create_container");
        let Err(why) = Box::pin(self.database.create_container(properties(name), options)).await
        else {
            return Ok(());
        };
        let error = self.failed(name, &why, Effect::Write);
        match Reply::of(&why).status {
            409 => Ok(()),
            400 | 403 | 404 if error.kind != ErrorKind::Unavailable => {
                Err(error::creation_refused(name, &error::detail(&why)))
            }
            _ => Err(error),
        }
    }

    pub async fn delete_container(&self, name: &str) -> Result<()> {
        self.meter.count("delete_container");
        let deleted = match &self.manager {
            Some(manager) => manager.delete(name).await,
            None => self.delete_with_key(name).await,
        };
        self.forget(name);
        deleted.or_else(|error| if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) })
    }

    pub async fn container_names(&self) -> Result<Vec<String>> {
        let failed = |why| self.failed("", &why, Effect::None);
        let all = Box::pin(self.database.query_containers("SELECT * FROM root", None)).await;
        all.map_err(failed)?.map_ok(|it| it.id.to_string()).try_collect().await.map_err(failed)
    }

    async fn delete_with_key(&self, name: &str) -> Result<()> {
        let container = self.container(name).await?;
        let deleted = Box::pin(container.client.delete(None)).await;
        deleted.map(drop).map_err(|why| self.failed(name, &why, Effect::Write))
    }

    async fn exists(&self, name: &str) -> Result<bool> {
        match self.container(name).await {
            Err(error) if error.kind == ErrorKind::Fenced => Ok(false),
            found => found.map(|_| true),
        }
    }
}
