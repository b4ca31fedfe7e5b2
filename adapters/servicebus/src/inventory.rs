//! Preprovisioned queues. Each serves one placement, and never another: its deduplication records,
//! its scheduled messages and a stale replica's sends could not be kept from a successor.

use crate::entities::flaws;
use crate::queues::Shared;
use qferry_contract::{Error, ErrorKind, Objection, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::HashSet;
use uuid::Uuid;

const MAX_NAME: usize = 260;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    /// Queues without sessions, for standard queues.
    #[serde(default)]
    pub classic: Vec<String>,
    /// Queues with sessions and duplicate detection, for FIFO queues.
    #[serde(default)]
    pub fifo: Vec<String>,
}

impl Inventory {
    /// Each name, with whether it is for a FIFO queue.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&String, bool)> {
        let fifo = self.fifo.iter().map(|name| (name, true));
        self.classic.iter().map(|name| (name, false)).chain(fifo)
    }

    pub(crate) fn objection(&self, stamp: &str) -> Option<Objection> {
        let mut seen = HashSet::from([stamp.to_owned()]);
        self.entries().find_map(|(name, _)| {
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
            let why = if !plain || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME
            {
                "is not the name of a Service Bus queue"
            } else if !seen.insert(name.to_ascii_lowercase()) {
                "is listed twice, or is the queue of the stamp"
            } else {
                return None;
            };
            Some(Objection::to("inventory", format!("{name:?} {why}")))
        })
    }

    pub(crate) async fn allot(&self, on: &Shared, queue: &str, placement: Uuid) -> Result<String> {
        let fifo = queue.ends_with(".fifo");
        let (list, key) = if fifo { (&self.fifo, "fifo") } else { (&self.classic, "classic") };
        let names: Vec<_> = list.iter().map(|name| name.to_ascii_lowercase()).collect();
        let owner_key = |name| format!("servicebus-inventory/{}/{name}", on.namespace.host());
        let owner_keys: Vec<_> = names.iter().map(owner_key).collect();
        let (owners, us) = (on.host.key_values.read(&owner_keys).await?, placement.to_string());
        let entries = || names.iter().zip(&owner_keys).zip(&owners);
        if let Some(((name, _), _)) = entries().find(|(_, owner)| owner.as_ref() == Some(&us)) {
            return Ok(name.clone());
        }
        let unused: Vec<_> = entries().filter(|(_, owner)| owner.is_none()).collect();
        for ((name, owner_key), _) in unused {
            if let Err(unfit) = check_fit(on, name, fifo).await {
                // Another replica may have taken it, and sent to it, since the owners were read.
                match on
                    .host
                    .key_values
                    .read(std::slice::from_ref(owner_key))
                    .await?
                    .pop()
                    .flatten()
                {
                    Some(_) => continue,
                    None => return Err(unfit),
                }
            }
            if on.host.key_values.swap(owner_key, None, &us).await? {
                return Ok(name.clone());
            }
        }
        let message = format!(
            "all {} queues of inventory.{key} have been used, and each serves only once",
            list.len()
        );
        Err(Error::new(ErrorKind::Refused, message))
    }
}

async fn check_fit(on: &Shared, name: &str, fifo: bool) -> Result<()> {
    let mut problems = Vec::new();
    match on.namespace.describe(name).await? {
        Some(found) => {
            problems = flaws(&found, fifo, on.tier);
            problems.extend((found.message_count > Some(0)).then(|| "it must be empty".into()));
        }
        None => problems.push("it does not exist".into()),
    }
    if problems.is_empty() {
        return Ok(());
    }
    let message = format!("the inventory's next queue, {name}, is unfit: {}", problems.join("; "));
    Err(Error::new(ErrorKind::Refused, message))
}
