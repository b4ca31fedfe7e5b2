//! Names of all queues, for metrics and the console.

use super::Store;
use qferry_contract::Result;
use qferry_rules::accounts::FullName;

/// Bounds what one listing holds in memory.
const MOST_NAMES: u32 = 500_000;

impl Store {
    /// Of every account and region, in order.
    pub async fn all_queue_names(&self) -> Result<Vec<FullName>> {
        let select = "SELECT name FROM {schema}queues WHERE state = 'live' ORDER BY name LIMIT $1";
        self.names(self.sql(select).bind(i64::from(MOST_NAMES))).await
    }

    /// One queue or topic from each account and region that has any, except the home.
    pub async fn one_name_of_each_account(&self) -> Result<Vec<FullName>> {
        // Trimming every character that a short name can hold leaves the start of the ARN.
        let select = "SELECT min(name) FROM (
                SELECT name FROM {schema}queues WHERE name > 'arn:' AND name < 'arn;' AND state <> 'deleted'
                UNION ALL SELECT name FROM {schema}topics WHERE name LIKE 'arn:%') AS named
            GROUP BY rtrim(name, $1)";
        let characters: String =
            ('a'..='z').chain('A'..='Z').chain('0'..='9').chain("-_.".chars()).collect();
        self.names(self.sql(select).bind(characters)).await
    }

    /// Reads every record, so it is for rare use.
    pub async fn queue_names_mentioning(&self, resource: &str) -> Result<Vec<FullName>> {
        let select = "SELECT name FROM {schema}queues WHERE record LIKE $1 LIMIT 10";
        self.names(self.sql(select).bind(format!("%{resource}%"))).await
    }

    /// The queues that another's `RedrivePolicy` names.
    pub async fn dead_letter_queue_names(&self) -> Result<Vec<FullName>> {
        let select = "SELECT DISTINCT dead_letter_queue FROM {schema}queues
                      WHERE dead_letter_queue > '' AND state = 'live' LIMIT $1";
        self.names(self.sql(select).bind(i64::from(MOST_NAMES))).await
    }
}
