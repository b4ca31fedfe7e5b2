//! Reading a control store that has not been opened, and so may have an older schema.

use crate::database::{self, Database, Purpose, Row, failed};
use crate::records::{QueueRecord, TopicRecord, read_record};
use qferry_contract::Result;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::AttributeMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use uuid::Uuid;

/// It changes nothing.
pub struct Preview(pub Box<dyn Database>);

impl Preview {
    pub async fn id(&self) -> Result<Uuid> {
        let id = database::texts(self.read("SELECT id FROM {schema}store").await?)?.pop();
        id.unwrap_or_default().parse().map_err(failed)
    }

    pub async fn entries_with_prefix(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let select =
            self.0.dialect().fill_in("SELECT name, value FROM {schema}notes WHERE name LIKE $1");
        database::pairs(self.0.query(Purpose::Read, select.bind(format!("{prefix}%"))).await?)
    }

    /// The `Policy` of each queue that has one.
    pub async fn queue_policies(&self) -> Result<Vec<(FullName, String)>> {
        let select = "SELECT name, record FROM {schema}queues
            WHERE state <> 'deleted' AND record LIKE '%Policy%'";
        policies(self.read(select).await?)
    }

    /// The `Policy` of each topic that has one.
    pub async fn topic_policies(&self) -> Result<Vec<(FullName, String)>> {
        policies(self.read("SELECT name, record FROM {schema}topics").await?)
    }

    pub async fn queues(&self) -> Result<Vec<QueueRecord>> {
        self.records("SELECT record FROM {schema}queues WHERE state <> 'deleted'").await
    }

    pub async fn topics(&self) -> Result<Vec<TopicRecord>> {
        self.records("SELECT record FROM {schema}topics ORDER BY name").await
    }

    async fn records<T: DeserializeOwned>(&self, select: &str) -> Result<Vec<T>> {
        database::texts(self.read(select).await?)?.iter().map(|it| read_record(it)).collect()
    }

    pub async fn queue_count(&self) -> Result<i64> {
        database::number(
            self.read("SELECT count(*) FROM {schema}queues WHERE state <> 'deleted'").await?,
        )
    }

    pub async fn topic_count(&self) -> Result<i64> {
        database::number(self.read("SELECT count(*) FROM {schema}topics").await?)
    }

    async fn read(&self, select: &str) -> Result<Vec<Row>> {
        self.0.query(Purpose::Read, self.0.dialect().fill_in(select)).await
    }
}

fn policies(records: Vec<Row>) -> Result<Vec<(FullName, String)>> {
    #[derive(Deserialize)]
    struct Record {
        attributes: AttributeMap,
    }
    let mut policies = Vec::new();
    for (name, record) in database::pairs(records)? {
        let Record { mut attributes } = serde_json::from_str(&record).map_err(failed)?;
        policies
            .extend(attributes.remove("Policy").map(|policy| (FullName::trusted(name), policy)));
    }
    Ok(policies)
}
