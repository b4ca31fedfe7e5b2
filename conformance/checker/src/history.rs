//! What producers and consumers saw, as plain data for the checker.

use std::ops::Range;

/// Microseconds since the run began.
pub type Time = u64;
/// A message's number, which its body carries.
pub type Id = u32;

/// One message that a producer tried to send.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub id: Id,
    /// 0 on a standard queue.
    pub group: u32,
    /// The message of its FIFO group that is certain to be just before it.
    pub follows: Option<Id>,
    pub acknowledged: bool,
    /// Tries that may have had their effect without saying so.
    pub uncertain_tries: u32,
}

/// One answer to a receive that was not empty.
#[derive(Clone, Debug)]
pub struct Receive {
    pub asked: Time,
    pub answered: Time,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// `None` for a body that no producer wrote.
    pub id: Option<Id>,
    /// A hash of the `MessageId`, which tells the copies of a repeated send apart.
    pub copy: u64,
    /// Until then, the endpoint has promised the message to this consumer.
    pub hidden_until: Time,
    /// When the consumer first asked for a visibility change that may have been applied after its
    /// hold had ended. On a standard queue, such a change acts on a later delivery.
    pub late_change: Option<Time>,
    /// `None` if the consumer gave the message up without doing its job.
    pub delete: Option<Delete>,
}

#[derive(Clone, Copy, Debug)]
pub struct Delete {
    pub asked: Time,
    pub answered: Time,
    pub outcome: Outcome,
}

/// How one entry of a call ended, over all its tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Confirmed,
    /// Rejected, but only after a try that may have had the effect.
    Uncertain,
    Rejected,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub sent: Vec<Sent>,
    pub receives: Vec<Receive>,
}

impl History {
    /// Shortens each hold to the start of the next fault. This is for backends whose receipts stop
    /// working when the gateway that issued them dies.
    pub fn end_holds_at(&mut self, faults: &[Range<Time>]) {
        for receive in &mut self.receives {
            let Some(next) = faults.iter().find(|fault| receive.asked < fault.end) else {
                continue;
            };
            for delivery in &mut receive.deliveries {
                delivery.hidden_until = delivery.hidden_until.min(next.start);
            }
        }
    }
}

impl Delivery {
    /// When a delete that may have had its effect was first asked for.
    pub fn maybe_deleted_from(&self) -> Option<Time> {
        self.delete.filter(|delete| delete.outcome != Outcome::Rejected).map(|delete| delete.asked)
    }

    /// The delete, if it was answered while the message was certain to be held.
    pub fn timely_delete(&self) -> Option<Delete> {
        self.delete.filter(|delete| delete.answered < self.hidden_until)
    }
}
