//! What `validate --online` finds. It attaches links, and moves no message.

use crate::client::{Answer, Cause, Description, Namespace};
use crate::entities::{flaws, label_of};
use crate::{Settings, stamp};
use qferry_contract::{Result, names};

pub async fn audit(settings: &Settings, namespace: &Namespace) -> Result<Vec<String>> {
    let mut findings = Vec::new();
    let stamp = names::stamp(&settings.prefix);
    let (manage, queues) = match settings.inventory {
        Some(_) => ("read queues' settings (Manage, or any Data role)", "the inventory"),
        None => ("manage queues (Manage, or the Data Owner role)", "the backend"),
    };
    let described = permitted(own_queues(settings, namespace).await, manage, &mut findings)?;
    for (name, fifo, found) in described.into_iter().flatten() {
        match found {
            Some(found) => {
                let drifted = flaws(&found, fifo, settings.tier).into_iter();
                findings.extend(drifted.map(|flaw| format!("queue {name}: {flaw}")));
            }
            None => findings.push(format!("queue {name} of {queues} does not exist")),
        }
    }
    if namespace.describe(&stamp).await.ok().flatten().is_some_and(|it| it.enable_partitioning) {
        findings.push(stamp::partitioned(&stamp));
    }
    // A role on single queues cannot read this.
    let (tier, configured) =
        (namespace.tier().await.ok().flatten(), format!("{:?}", settings.tier));
    if let Some(tier) = tier.filter(|tier| *tier != configured) {
        findings.push(format!("tier is {configured}, and the namespace is {tier}"));
    }
    let sends = namespace.sender(&stamp).await.map(drop);
    let receives = namespace.receiver(&stamp).await.map(drop);
    for (answer, right) in [
        (sends, "send (Send, or the Data Sender role)"),
        (receives, "receive (Listen, or the Data Receiver role)"),
    ] {
        match answer {
            Err(fault) if fault.cause == Cause::Missing => {
                findings.extend(settings.inventory.as_ref().map(|_| stamp::missing(&stamp)));
            }
            answer => drop(permitted(answer, right, &mut findings)?),
        }
    }
    findings.dedup();
    Ok(findings)
}

fn permitted<T>(answer: Answer<T>, right: &str, findings: &mut Vec<String>) -> Answer<Option<T>> {
    match answer {
        Err(fault) if fault.cause == Cause::Denied => {
            findings.push(format!("the permission to {right} is missing"));
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

/// Each one's name, whether it is for a FIFO queue, and its settings if it exists.
async fn own_queues(
    settings: &Settings,
    namespace: &Namespace,
) -> Answer<Vec<(String, bool, Option<Description>)>> {
    let mut own = Vec::new();
    if let Some(inventory) = &settings.inventory {
        let entries: Vec<_> = inventory.entries().collect();
        for (name, fifo) in entries {
            own.push((name.clone(), fifo, namespace.describe(name).await?));
        }
        return Ok(own);
    }
    for (name, found) in namespace.queues().await? {
        if names::is_placement(&settings.prefix, &name) {
            let fifo = label_of(&found).map_or(found.requires_session, |(fifo, _)| fifo);
            own.push((name, fifo, Some(found)));
        }
    }
    Ok(own)
}
