//! The drill's topic: its subscribers, and which messages each of them must get.

use super::shared::{SECOND, Shared, pause};
use crate::lean::Form;
use qferry_checker::history::{History, Id, Receive, Sent, Time};
use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

/// A killed gateway may keep what it was delivering hidden for this long.
const RESUMES_WITHIN: Time = 30 * SECOND;
/// After that, how long a missing copy is waited for.
const TIMEOUT: Time = 20 * SECOND;

pub struct Subscriber {
    pub filter: Option<&'static str>,
    /// The same rule, without the endpoint's help.
    wants: fn(Id) -> bool,
}

/// The first gets every message, so publishers can pace themselves by its queue.
pub const SUBSCRIBERS: [Subscriber; 4] = [
    Subscriber { filter: None, wants: |_| true },
    Subscriber { filter: Some(r#"{"parity":["even"]}"#), wants: |id| id.is_multiple_of(2) },
    Subscriber { filter: Some(r#"{"digit":[{"numeric":[">=",7]}]}"#), wants: |id| id % 10 >= 7 },
    Subscriber {
        filter: Some(r#"{"parity":[{"anything-but":"even"}],"digit":[1,2,3]}"#),
        wants: |id| matches!(id % 10, 1 | 3),
    },
];

/// Gives a batch's entry the attributes that the filters read.
pub fn add_attributes(form: &mut Form, position: usize, id: Id) {
    let (parity, digit) =
        (if id.is_multiple_of(2) { "even" } else { "odd" }, (id % 10).to_string());
    let attributes = [("parity", "String", parity), ("digit", "Number", &digit)];
    for (number, (name, data_type, text)) in (1..).zip(attributes) {
        let fields = [("Name", name), ("Value.DataType", data_type), ("Value.StringValue", text)];
        for (field, value) in fields {
            let field = format!("MessageAttributes.entry.{number}.{field}");
            form.add_to_entry(position, &field, value);
        }
    }
}

/// Waits until every expected copy has arrived, and long enough for any duplicate that the last
/// fault caused to arrive too.
pub async fn settle(queues: &[Shared], last_fault: Option<Time>) {
    let resumed = last_fault.map_or(0, |ended| ended + RESUMES_WITHIN);
    for (queue, subscriber) in queues.iter().zip(&SUBSCRIBERS) {
        let owed = (0..queue.messages).filter(|id| (subscriber.wants)(*id)).count() as u64;
        let give_up = queue.now().max(resumed) + TIMEOUT;
        let is_short = || queue.deliveries.load(SeqCst) < owed && queue.now() < give_up;
        while queue.now() < resumed || is_short() {
            pause().await;
        }
    }
}

/// One history of all the queues, in which each expected copy is a message of its own.
/// A copy's id, and its group, gain the subscriber's number as their last digit.
pub fn history(published: &[Sent], receives: Vec<Vec<Receive>>) -> History {
    let follows: HashMap<_, _> = published.iter().map(|it| (it.id, it.follows)).collect();
    let mut history = History::default();
    for ((number, subscriber), mut receives) in (0..).zip(&SUBSCRIBERS).zip(receives) {
        let own = |id: Id| id * 10 + number;
        history.sent.extend(published.iter().filter(|it| (subscriber.wants)(it.id)).map(|it| {
            let mut earlier = std::iter::successors(it.follows, |id| *follows.get(id)?);
            let follows = earlier.find(|id| (subscriber.wants)(*id)).map(own);
            Sent { id: own(it.id), group: own(it.group), follows, ..*it }
        }));
        for delivery in receives.iter_mut().flat_map(|receive| &mut receive.deliveries) {
            delivery.id = delivery.id.map(own);
        }
        history.receives.extend(receives);
    }
    history
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_checker::check;
    use qferry_checker::history::{Delete, Delivery, Outcome};

    /// Each message comes in a receive of its own, and is deleted at once.
    fn consumed(ids: &[Id]) -> Vec<Receive> {
        let receive = |(turn, &id): (Time, &Id)| {
            let (asked, answered) = (turn * 10, turn * 10 + 1);
            let delete = Some(Delete { asked: answered, answered, outcome: Outcome::Confirmed });
            let (id, copy, hidden_until) = (Some(id), id.into(), Time::MAX);
            Receive {
                asked,
                answered,
                deliveries: vec![Delivery { id, copy, hidden_until, late_change: None, delete }],
            }
        };
        (0..).zip(ids).map(receive).collect()
    }

    #[test]
    fn each_subscriber_is_held_to_its_own_filter_and_order() {
        let sent = |id: Id| {
            let follows = id.checked_sub(1);
            Sent { id, group: 0, follows, acknowledged: true, uncertain_tries: 0 }
        };
        let queues: [&[Id]; 4] = [&[0, 1, 2, 3, 3], &[2, 0], &[1], &[1]];
        let history = history(&[0, 1, 2, 3].map(sent), queues.map(consumed).into());
        let (_, found) = check(&history, true);
        assert_eq!(found.duplicated.examples, [30]);
        assert_eq!(found.out_of_order.examples, [21]);
        assert_eq!(found.unexpected.examples, [12]);
        assert_eq!(found.lost.examples, [33]);
    }
}
