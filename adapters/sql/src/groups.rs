//! The order in which ready groups are served. Whatever changes a group's messages locks the group,
//! and refreshes it.

use crate::{Group, Scope, Tables};
use qferry_contract::Result;
use std::collections::{BTreeMap, BTreeSet};

/// Locks in sorted order, so that transactions cannot deadlock. Returns the order of first mention.
pub async fn lock(tables: &mut impl Tables, scope: Scope, names: &[&str]) -> Result<Vec<Group>> {
    let mut first_mention = BTreeMap::new();
    for (position, name) in names.iter().enumerate() {
        first_mention.entry(*name).or_insert(position);
    }
    if first_mention.is_empty() {
        return Ok(Vec::new());
    }
    let sorted: Vec<&str> = first_mention.keys().copied().collect();
    let mut groups = tables.lock_groups(scope, &sorted).await?;
    groups.sort_by_key(|group| first_mention.get(group.name.as_str()).copied());
    Ok(groups)
}

/// Sets each group's place in that order from its first message.
/// A group that was `served`, or has just become ready, goes behind those that are waiting.
pub async fn refresh(
    tables: &mut impl Tables,
    scope: Scope,
    groups: &[Group],
    served: &BTreeSet<&str>,
) -> Result<()> {
    if groups.is_empty() {
        return Ok(());
    }
    let heads = tables.heads(scope, groups, 1).await?;
    // Counting starts from the groups' present turns, so that turns rise even if the clock has not
    // moved.
    let same_moment = groups.iter().filter(|group| group.ready_at == scope.now);
    let mut turn = same_moment.map(|group| group.turn).max().unwrap_or(0);
    let (mut kept, mut emptied) = (Vec::new(), Vec::new());
    for (group, head) in groups.iter().zip(&heads) {
        let Some(head) = head.first() else {
            emptied.push(group.name.as_str());
            continue;
        };
        let ready_at = head.lease.visible_at.max(scope.now);
        let keeps_its_place = if ready_at > scope.now {
            group.ready_at == ready_at
        } else {
            group.ready_at <= scope.now && !served.contains(group.name.as_str())
        };
        if !keeps_its_place {
            turn = turn.saturating_add(1);
            kept.push(Group { name: group.name.clone(), ready_at, turn });
        }
    }
    if kept.is_empty() && emptied.is_empty() {
        return Ok(());
    }
    tables.save_groups(scope, &kept, &emptied).await
}
