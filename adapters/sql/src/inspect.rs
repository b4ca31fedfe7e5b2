//! What an operator asks about a queue. Nothing here locks or changes a message.

use crate::{Group, MessageKey, Row, Tables};
use qferry_contract::{BlockedGroup, Error, Micros, Queue, Result};
use uuid::Uuid;

pub async fn oldest(tables: &mut impl Tables, queue: &Queue) -> Result<Option<Micros>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let unexpired = MessageKey { sent_at: scope.cutoff, id: Uuid::max() };
    Ok(tables.following(scope, unexpired, 1).await?.first().map(|row| row.key.sent_at))
}

pub async fn blocked_groups(
    tables: &mut impl Tables,
    queue: &Queue,
    most: usize,
) -> Result<Vec<BlockedGroup>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let groups = tables.groups_ready_after(scope, scope.now, most).await?;
    let by_group = tables.heads(scope, &groups, BlockedGroup::MOST_WAITING + 1).await?;
    let blocked = |(group, of_group): (Group, Vec<Row>)| {
        let Row { key, lease, .. } = of_group.first()?;
        (lease.receives > 0 && lease.visible_at > scope.now).then(|| BlockedGroup {
            group: group.name,
            head: key.id,
            receives: lease.receives,
            waiting: of_group.len() as u64 - 1,
            until: lease.visible_at,
        })
    };
    Ok(groups.into_iter().zip(by_group).filter_map(blocked).collect())
}
