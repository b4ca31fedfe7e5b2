//! Which replica's declarations count while replicas have different files.
//!
//! Declarations that the store has not seen before are the newest, and are applied at once. Those
//! that have been replaced are applied again only when no replica has the newest any more. So an old
//! replica that restarts during a rollout undoes nothing, and a rollback takes effect once it is
//! complete.

use super::changes::{Unrecorded, overtaken};
use super::settings::Declared;
use aws_lc_rs::digest::{SHA256, digest};
use qferry_contract::KeyValueStore;
use qferry_control::Store;
use qferry_rules::error::Result;
use std::time::Duration;
use uuid::Uuid;

/// The digests of the declarations that were applied, the newest first, with spaces between.
const HISTORY: &str = "declarations/history";
const LONGEST_HISTORY: usize = 32;

/// Each running replica has an entry here, with the digest of its declarations.
const IN_USE: &str = "declarations/in-use/";
pub const ANNOUNCE_PERIOD: Duration = Duration::from_secs(5);
const ANNOUNCEMENT_LASTS: Duration = Duration::from_secs(15);

/// It exists once everything that is declared has a record of what was applied to it.
pub const RECORDED: &str = "declarations/recorded";

pub fn digest_of(declared: &Declared) -> String {
    hex::encode(digest(&SHA256, &serde_json::to_vec(declared).unwrap_or_default()))
}

pub async fn announce(store: &Store, replica: Uuid, digest: &str) -> Result<()> {
    if store.is_shared() {
        store.write(&[(format!("{IN_USE}{replica}"), digest.into())], ANNOUNCEMENT_LASTS).await?;
    }
    Ok(())
}

/// Makes these declarations the newest, unless they must give way to another replica's.
pub async fn become_newest(store: &Store, digest: &str) -> Result<bool> {
    let mut may_retry = true;
    loop {
        let stored = entry(store, HISTORY).await?;
        let history: Vec<_> = stored.iter().flat_map(|text| text.split(' ')).collect();
        match history.split_first() {
            Some((newest, _)) if *newest == digest => return Ok(true),
            Some((newest, replaced)) if replaced.contains(&digest) => {
                let in_use = store.read(&store.unexpired_keys(IN_USE).await?).await?;
                if in_use.iter().flatten().any(|it| it == newest) {
                    return Ok(false);
                }
            }
            _ => {}
        }
        let others = history.iter().copied().filter(|it| *it != digest);
        let new: Vec<_> = std::iter::once(digest).chain(others).take(LONGEST_HISTORY).collect();
        if store.swap(HISTORY, stored.as_deref(), &new.join(" ")).await? {
            return Ok(true);
        } else if !std::mem::take(&mut may_retry) {
            return Err(overtaken());
        }
    }
}

pub async fn treatment_of_unrecorded(store: &Store) -> Result<Unrecorded> {
    Ok(entry(store, RECORDED).await?.map_or(Unrecorded::Keep, |_| Unrecorded::Apply))
}

pub async fn mark_recorded(store: &Store) -> Result<()> {
    Ok(store.swap(RECORDED, None, "true").await.map(drop)?)
}

async fn entry(store: &Store, key: &str) -> Result<Option<String>> {
    Ok(store.read(&[key.into()]).await?.pop().flatten())
}
