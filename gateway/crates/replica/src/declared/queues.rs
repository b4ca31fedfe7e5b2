//! Creating the queues that the configuration declares.

use super::settings::DeclaredQueue;
use qferry_engine::catalog::Creation;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::error::Result;
use qferry_sqs::Sqs;
use qferry_sqs::queues::{create, reconcile};
use std::collections::HashMap;

pub async fn declare(sqs: &Sqs, queue: &DeclaredQueue) -> Result<()> {
    let (name, given) = (&queue.full_name(&sqs.catalog.accounts)?, queue.attributes());
    let creation = match sqs.catalog.fresh(name).await? {
        Some(existing) => Creation::Existed(existing),
        None => create(sqs, name, &given, &queue.tags).await?,
    };
    match creation {
        Creation::Created => tracing::info!(queue = %name, "created a declared queue"),
        Creation::Existed(existing) => {
            if let Some(attribute) = reconcile(sqs, &existing, &given).await? {
                tracing::warn!(
                    queue = %name,
                    attribute,
                    "differs from its declaration; left as it is"
                );
            }
        }
    }
    Ok(())
}

pub fn dead_letter_queues_first<'a>(
    declared: &'a [DeclaredQueue],
    accounts: &Accounts,
) -> Vec<&'a DeclaredQueue> {
    let target_of = |queue: &DeclaredQueue| {
        let redrive = QueueAttributes::parse(&queue.name, &queue.attributes()).ok()?.redrive?;
        let name = queue.full_name(accounts).ok()?;
        name.sibling(&redrive.target).map(|target| (name, target))
    };
    let targets: HashMap<FullName, FullName> = declared.iter().filter_map(target_of).collect();
    let mut ordered: Vec<&DeclaredQueue> = declared.iter().collect();
    ordered.sort_by_cached_key(|queue| {
        let name = queue.full_name(accounts).ok();
        let chain = std::iter::successors(name.as_ref(), |name| targets.get(*name));
        chain.take(declared.len()).count()
    });
    ordered
}
