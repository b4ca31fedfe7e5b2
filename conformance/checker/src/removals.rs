//! Messages that leave a queue without a consumer's delete: by a purge, with the queue itself, or
//! as dead letters. These functions rewrite a history so that [`check`](crate::check) expects no
//! more of such a message than the queue still owed it.

use crate::history::{History, Id, Outcome, Sent, Time};
use std::collections::{BTreeMap, BTreeSet};

impl Sent {
    /// The queue may still have stored it as often as before, but need not deliver it.
    fn excuse(&mut self) {
        self.uncertain_tries += u32::from(std::mem::take(&mut self.acknowledged));
    }
}

impl History {
    /// For a purge or a deletion that had its effect, if any, at some time after `from`. `exposed`
    /// are the messages that may have been stored by then. Whatever happened to them before `from`
    /// is still checked, and nothing after that.
    pub fn cut_off(&mut self, exposed: &BTreeSet<Id>, from: Time) {
        let is_exposed = |id: Option<Id>| id.is_some_and(|id| exposed.contains(&id));
        for sent in &mut self.sent {
            match exposed.contains(&sent.id) {
                true => sent.excuse(),
                false => sent.follows = sent.follows.filter(|id| !exposed.contains(id)),
            }
        }
        for receive in &mut self.receives {
            let is_before = receive.answered < from;
            receive.deliveries.retain(|delivery| is_before || !is_exposed(delivery.id));
            for delivery in receive.deliveries.iter_mut().filter(|it| is_exposed(it.id)) {
                delivery.hidden_until = delivery.hidden_until.min(from);
                if let Some(delete) = delivery.delete.as_mut().filter(|it| it.answered >= from) {
                    delete.outcome = Outcome::Uncertain;
                }
            }
        }
    }

    /// Those of `removed` that a receive got although it was asked after `gone_at`.
    pub fn delivered_after(&self, removed: &BTreeSet<Id>, gone_at: Time) -> BTreeSet<Id> {
        let later = self.receives.iter().filter(|receive| receive.asked > gone_at);
        let ids = later.flat_map(|receive| &receive.deliveries).filter_map(|delivery| delivery.id);
        ids.filter(|id| removed.contains(id)).collect()
    }

    /// For messages that came out of the dead-letter queue. The rest of a FIFO group goes on
    /// without them, and must keep its own order.
    pub fn excuse_dead_letters(&mut self, dead: &BTreeSet<Id>) {
        let follows: BTreeMap<_, _> =
            self.sent.iter().map(|sent| (sent.id, sent.follows)).collect();
        for sent in &mut self.sent {
            let mut earlier = std::iter::successors(sent.follows, |id| *follows.get(id)?);
            sent.follows = earlier.find(|id| !dead.contains(id));
            if dead.contains(&sent.id) {
                sent.excuse();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check;
    use crate::history::{Delete, Delivery, Receive};

    /// Messages 0 to 3 of one group, of which these are received and deleted at these times.
    fn history(consumed: &[(Id, Time)]) -> History {
        let sent = |id: Id| Sent {
            id,
            group: 0,
            follows: id.checked_sub(1),
            acknowledged: true,
            uncertain_tries: 0,
        };
        let receive = |&(id, time): &(Id, Time)| {
            let delete = Some(Delete { asked: time, answered: time, outcome: Outcome::Confirmed });
            let (id, hidden_until) = (Some(id), time + 5);
            let deliveries =
                vec![Delivery { id, copy: 0, hidden_until, late_change: None, delete }];
            Receive { asked: time, answered: time, deliveries }
        };
        History {
            sent: (0..4).map(sent).collect(),
            receives: consumed.iter().map(receive).collect(),
        }
    }

    /// The lost, the duplicated, and those that were out of order.
    fn found(history: &History) -> [Vec<Id>; 3] {
        let (_, found) = check(history, true);
        [found.lost.examples, found.duplicated.examples, found.out_of_order.examples]
    }

    #[test]
    fn a_purge_excuses_only_its_own_messages_and_only_from_its_start() {
        let purged = |consumed| {
            let mut history = history(consumed);
            history.cut_off(&[0, 1].into(), 50);
            found(&history)
        };
        assert_eq!(purged(&[(0, 10), (0, 70), (2, 80), (3, 90)]), [[0; 0], [], []]);
        assert_eq!(purged(&[(2, 80)]), [vec![3], vec![], vec![]]);
        assert_eq!(purged(&[(1, 10), (1, 20), (3, 80), (2, 90)]), [vec![], vec![1], vec![1, 3]]);
    }

    #[test]
    fn a_message_that_outlives_a_purge_is_found() {
        let history = history(&[(0, 10), (1, 70), (2, 80)]);
        assert_eq!(history.delivered_after(&[0, 1].into(), 60), [1].into());
    }

    #[test]
    fn a_group_keeps_its_order_around_a_dead_letter() {
        let with_dead_letter = |consumed| {
            let mut history = history(consumed);
            history.excuse_dead_letters(&[1].into());
            found(&history)
        };
        assert_eq!(with_dead_letter(&[(0, 10), (2, 20), (3, 30)]), [[0; 0], [], []]);
        assert_eq!(with_dead_letter(&[(2, 10), (0, 20)]), [vec![3], vec![], vec![2]]);
    }
}
