//! The accounts and regions that are served.

use super::Console;
use crate::admin::{Answer, Json};
use axum::extract::State;
use qferry_rules::accounts::Account;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub async fn list(State(Console { replica, .. }): State<Console>) -> Answer<Value> {
    let accounts = &replica.catalog.accounts;
    let key = |account: &Account| (account.id.clone(), account.region.clone());
    let mut counts: BTreeMap<_, (u64, u64)> = accounts.iter().map(|it| (key(it), (0, 0))).collect();
    for name in replica.catalog.store.all_queue_names().await? {
        counts.entry(key(&accounts.of(&name))).or_default().0 += 1;
    }
    for topic in replica.topics.all().await? {
        counts.entry(key(&topic.account)).or_default().1 += 1;
    }
    let rows = counts.into_iter().map(|(at, (queues, topics))| {
        json!({
            "account": at.0, "region": at.1, "home": at == key(accounts.home()),
            "queues": queues, "topics": topics,
        })
    });
    Ok(Json(json!({ "accounts": rows.collect::<Vec<_>>() })))
}
