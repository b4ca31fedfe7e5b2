//! Checks that each dead letter had been received `maxReceiveCount` times.

use crate::history::{Id, Receive};
use crate::violations::Affected;
use std::collections::{BTreeSet, HashMap};

/// The most messages in an answer.
const BATCH: u64 = 10;

/// The messages that came out of the dead-letter queue.
pub fn ids_in(receives: &[Receive]) -> BTreeSet<Id> {
    each_id(receives).collect()
}

fn each_id(receives: &[Receive]) -> impl Iterator<Item = Id> {
    receives.iter().flat_map(|receive| &receive.deliveries).filter_map(|delivery| delivery.id)
}

/// The dead letters that were received fewer than `max_receives` times, even if each of the `lost`
/// answers held a full batch of them. Those that lack the fewest receives are excused first.
pub fn too_soon(seen: &[Receive], dead: &BTreeSet<Id>, max_receives: u32, lost: u64) -> Affected {
    let mut missing: HashMap<Id, u64> = dead.iter().map(|id| (*id, max_receives.into())).collect();
    for id in each_id(seen) {
        missing.entry(id).and_modify(|count| *count = count.saturating_sub(1));
    }
    let by_need: BTreeSet<(u64, Id)> = missing.into_iter().map(|(id, count)| (count, id)).collect();
    let mut room = lost * BATCH;
    let is_unexplained = |(count, _): &(u64, Id)| {
        // One answer holds a message only once.
        let is_excused = *count <= lost.min(room);
        room -= if is_excused { *count } else { 0 };
        !is_excused
    };
    by_need.into_iter().filter(is_unexplained).map(|(_, id)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Delivery;

    fn unexplained(
        seen: &[Id],
        dead: impl Iterator<Item = Id>,
        max_receives: u32,
        lost: u64,
    ) -> Vec<Id> {
        let receive = |&id: &Id| {
            let delivery = Delivery {
                id: Some(id),
                copy: 0,
                hidden_until: 0,
                late_change: None,
                delete: None,
            };
            Receive { asked: 0, answered: 0, deliveries: vec![delivery] }
        };
        let seen: Vec<_> = seen.iter().map(receive).collect();
        too_soon(&seen, &dead.collect(), max_receives, lost).examples
    }

    #[test]
    fn a_lost_answer_explains_one_receive_of_each_of_ten_messages() {
        assert_eq!(unexplained(&[0, 0, 0, 1, 1, 2, 9], 0..4, 2, 0), [2, 3]);
        assert_eq!(unexplained(&[0, 0, 0, 1, 1, 2, 9], 0..4, 2, 1), [3]);
        assert_eq!(unexplained(&[], 0..12, 1, 1), [10, 11]);
        assert_eq!(unexplained(&[], 0..12, 2, 2), [10, 11]);
        assert_eq!(unexplained(&[], 0..12, 1, 2), [0; 0]);
    }
}
