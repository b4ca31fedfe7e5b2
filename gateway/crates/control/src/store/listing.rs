//! Names of all queues, for metrics and the console.

use super::Store;
use qferry_contract::Result;

/// Bounds what one listing holds in memory.
const MOST_NAMES: u32 = 500_000;

impl Store {
    /// In order.
    pub async fn all_queue_names(&self) -> Result<Vec<String>> {
        self.queue_names("", "", MOST_NAMES).await
    }

    /// Reads every record, so it is for rare use.
    pub async fn queue_names_mentioning(&self, resource: &str) -> Result<Vec<String>> {
        let select = "SELECT name FROM {schema}queues WHERE record LIKE $1 LIMIT 10";
        self.texts(self.sql(select).bind(format!("%{resource}%"))).await
    }

    /// The queues that another's `RedrivePolicy` names.
    pub async fn dead_letter_queue_names(&self) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT dead_letter_queue FROM {schema}queues
                      WHERE dead_letter_queue > '' AND state = 'live' LIMIT $1";
        self.texts(self.sql(select).bind(i64::from(MOST_NAMES))).await
    }
}
