//! How ready messages are shared among the receives of one claim.
//!
//! Each list in `groups` has one group's ready messages, in order. The first list is served first.

use crate::{Fifo, Receive};

/// FIFO: a receive takes as much of one group as it can, then goes on to the next group.
/// What it leaves of a group stays back, since that group is now in flight.
pub fn assign_groups<T>(fifo: Fifo, groups: Vec<Vec<T>>, receives: &[Receive]) -> Vec<Vec<T>> {
    let mut groups = groups.into_iter().filter(|group| !group.is_empty());
    let assign = |receive: &Receive| {
        let mut taken = Vec::new();
        while taken.len() < receive.max_messages && (fifo.mixed_groups || taken.is_empty()) {
            let Some(group) = groups.next() else { break };
            let room = if fifo.group_batches { receive.max_messages - taken.len() } else { 1 };
            taken.extend(group.into_iter().take(room));
        }
        taken
    };
    receives.iter().map(assign).collect()
}

/// Standard: the groups take turns, a message each, so that no tenant waits for another's backlog.
pub fn assign_fairly<T>(groups: Vec<Vec<T>>, receives: &[Receive]) -> Vec<Vec<T>> {
    let mut turns: std::collections::VecDeque<_> = groups.into_iter().map(Vec::into_iter).collect();
    let mut in_turn = std::iter::from_fn(|| {
        loop {
            let mut group = turns.pop_front()?;
            if let Some(message) = group.next() {
                turns.push_back(group);
                return Some(message);
            }
        }
    });
    receives.iter().map(|receive| in_turn.by_ref().take(receive.max_messages).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DedupScope;

    const AS_AWS: Fifo =
        Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: true };

    fn receives(sizes: &[usize]) -> Vec<Receive> {
        let receive =
            |&max_messages| Receive { max_messages, visibility_seconds: 30, attempt_id: None };
        sizes.iter().map(receive).collect()
    }

    fn groups() -> Vec<Vec<&'static str>> {
        vec![vec!["a1", "a2", "a3"], vec![], vec!["b1", "b2"], vec!["c1"]]
    }

    #[test]
    fn a_group_goes_to_one_receive() {
        let assigned = assign_groups(AS_AWS, groups(), &receives(&[4, 10, 10]));
        assert_eq!(assigned, [vec!["a1", "a2", "a3", "b1"], vec!["c1"], vec![]]);
    }

    #[test]
    fn narrower_profiles_take_one_head_or_one_group() {
        let one_head = Fifo { group_batches: false, ..AS_AWS };
        assert_eq!(assign_groups(one_head, groups(), &receives(&[10])), [["a1", "b1", "c1"]]);
        let one_group = Fifo { mixed_groups: false, ..AS_AWS };
        assert_eq!(assign_groups(one_group, groups(), &receives(&[10])), [["a1", "a2", "a3"]]);
    }

    #[test]
    fn tenants_take_turns() {
        let assigned = assign_fairly(groups(), &receives(&[2, 3]));
        assert_eq!(assigned, [vec!["a1", "b1"], vec!["c1", "a2", "b2"]]);
    }
}
