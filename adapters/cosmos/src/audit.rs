//! `validate --online`: missing permissions, and containers that are not as qferry left them.

use crate::Capacity;
use crate::account::Account;
use crate::containers;
use crate::error::Effect;
use azure_data_cosmos::models::ContainerProperties;
use futures::{StreamExt, TryStreamExt};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::{Home, Key, Store, Write};

/// An account's metadata has a small budget of its own: 240 request units a second.
const PARALLEL: usize = 4;

pub async fn audit(account: &Account, home: &Home) -> Result<Vec<String>> {
    if home.owner().await?.is_none() {
        return before_first_use(account).await;
    }
    let mut findings = Vec::new();
    // No such document exists, so this changes nothing, but it needs the right to write.
    let probe = [Write::Delete(Key::new("audit", "audit"), None)];
    match account.commit(home.name(), &probe).await {
        Err(error) if error.kind == ErrorKind::Failed => {
            findings.push(format!("documents cannot be written: {error}"));
        }
        outcome => outcome.map(drop)?,
    }
    let queues = home.queues().await?;
    let checks: Vec<_> = queues.iter().map(|name| check(account, name)).collect();
    let found: Vec<String> = futures::stream::iter(checks).buffered(PARALLEL).try_concat().await?;
    findings.extend(found);
    Ok(findings)
}

async fn before_first_use(account: &Account) -> Result<Vec<String>> {
    let Err(why) = Box::pin(account.database.read(None)).await else { return Ok(Vec::new()) };
    let error = account.failed("", &why, Effect::None);
    let missing = format!("the database {} does not exist", account.database.name().unwrap_or(""));
    Err(if error.kind == ErrorKind::Fenced {
        Error::new(ErrorKind::Failed, missing)
    } else {
        error
    })
}

async fn check(account: &Account, name: &str) -> Result<Vec<String>> {
    let findings = match differences(account, name).await {
        Err(error) if error.kind == ErrorKind::Fenced => vec!["is missing".into()],
        findings => findings?,
    };
    Ok(findings.into_iter().map(|finding| format!("the container {name} {finding}")).collect())
}

async fn differences(account: &Account, name: &str) -> Result<Vec<String>> {
    let failed = |why| account.failed(name, &why, Effect::None);
    let container = account.container(name).await?;
    let found = Box::pin(container.client.read(None)).await.map_err(failed)?;
    let found = found.into_model().map_err(failed)?;
    let mut findings = Vec::new();
    if !found.default_ttl.is_forever() {
        findings.push("has a time to live, which can delete messages early".into());
    }
    if !has_indexes(&found, &containers::least_properties(name)) {
        findings.push("lacks indexes that claims need".into());
    }
    // An identity cannot read throughput at the account, and a serverless account has none.
    if account.manager.is_none() && account.capacity != (Capacity::Serverless {}) {
        let offer = Box::pin(container.client.read_throughput(None)).await.map_err(failed)?;
        let rates = offer.map(|offer| (offer.autoscale_maximum(), offer.throughput()));
        let (same, has) = match (rates, account.capacity) {
            (Some((Some(most), _)), wanted) => (
                wanted == Capacity::Autoscale { max_request_units: most as u32 },
                format!("scales up to {most} request units a second"),
            ),
            (Some((None, Some(rate))), wanted) => (
                wanted == Capacity::Manual { request_units: rate as u32 },
                format!("has {rate} request units a second"),
            ),
            _ => (false, "has no throughput of its own".into()),
        };
        findings.extend((!same).then(|| format!("{has}, which is not the configured capacity")));
    }
    Ok(findings)
}

fn has_indexes(found: &ContainerProperties, wanted: &ContainerProperties) -> bool {
    found.indexing_policy.as_ref().zip(wanted.indexing_policy.as_ref()).is_some_and(
        |(has, needs)| {
            has.indexing_mode == needs.indexing_mode
                && needs.included_paths.iter().all(|path| has.included_paths.contains(path))
                && needs.composite_indexes.iter().all(|index| has.composite_indexes.contains(index))
        },
    )
}
