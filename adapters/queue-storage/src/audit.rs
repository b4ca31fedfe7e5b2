//! What `validate --online` asks of the account.

use crate::account::{Account, OWNER, Reply};
use azure_storage_queue::models::QueueItem;
use qferry_contract::{Result, names};
use uuid::Uuid;

const ACTIONS: &str = "Microsoft.Storage/storageAccounts/queueServices/queues";

pub async fn audit(account: &Account, prefix: &str) -> Result<Vec<String>> {
    let mut findings = Vec::new();
    let listed = account.list(&format!("{prefix}-")).await;
    match listed {
        Ok(queues) => findings.extend(drift(prefix, &queues)),
        Err(failure) if is_denial(&failure.code) => findings.push(missing("read")),
        Err(failure) => return Err(failure.into()),
    }
    // On a queue that does not exist, a call changes nothing, and is denied or not found.
    let (queue, id) =
        (names::for_placement(prefix, "audit", Uuid::new_v4()), Uuid::nil().to_string());
    let trials: [(&str, Reply<()>); 6] = [
        ("write", account.clear_metadata(&queue).await),
        ("delete", account.delete_queue(&queue).await),
        ("messages/add/action", account.put(&queue, "audit".into(), 0, 1).await),
        ("messages/process/action", account.get(&queue, 1, 1).await.map(drop)),
        ("messages/write", account.hide(&queue, &id, "AAAA", 0).await.map(drop)),
        ("messages/delete", account.clear(&queue).await),
    ];
    for (action, reply) in trials {
        match reply {
            Err(failure) if is_denial(&failure.code) => findings.push(missing(action)),
            Err(failure) if !matches!(failure.status, Some(400 | 404)) => {
                return Err(failure.into());
            }
            _ => {}
        }
    }
    Ok(findings)
}

/// `AuthorizationPermissionMismatch` and the codes like it. A key that is wrong has another code.
fn is_denial(code: &str) -> bool {
    code.starts_with("Authorization") && code.ends_with("Mismatch")
}

fn missing(action: &str) -> String {
    format!("the permission {ACTIONS}/{action} is missing")
}

fn drift(prefix: &str, queues: &[QueueItem]) -> Vec<String> {
    let name = |queue: &QueueItem| queue.name.clone().unwrap_or_default();
    let owner = |queue: &QueueItem| queue.metadata.as_ref()?.get(OWNER).cloned();
    let stamp = names::stamp(prefix);
    let ours = queues.iter().find(|queue| name(queue) == stamp).and_then(owner);
    let placements = queues.iter().filter(|queue| names::is_placement(prefix, &name(queue)));
    let strays = placements.filter(|queue| ours.is_none() || owner(queue) != ours);
    let finding =
        |queue| format!("queue {}: its {OWNER} metadata is not that of {stamp}", name(queue));
    strays.map(finding).collect()
}
