//! Requests to a queue's node (`service-bus-amqp-request-response`).

use super::amqp::read_message;
use super::{Answer, BrokerMessage, Cause, Fault, Link, Node, Outcome, Receiver};
use fe2o3_amqp::types::primitives::{Array, Value};
use uuid::Uuid;

const LINK_NAME: &str = "associated-link-name";

/// What a lock is on.
#[derive(Clone, Debug)]
pub enum Locked {
    Message(Uuid),
    Session(String),
}

impl Node {
    /// Grants the queue's lock duration anew. Returns the lock's end, in Unix milliseconds.
    pub async fn renew(&self, link: &Receiver, locked: &Locked) -> Answer<i64> {
        let (operation, entry, answer) = match locked {
            Locked::Message(token) => ("com.microsoft:renew-lock", tokens(*token), "expirations"),
            Locked::Session(id) => ("com.microsoft:renew-session-lock", session(id), "expiration"),
        };
        let reply = self.request(operation, about(link).as_slice(), map([entry])).await?;
        match field(&reply, answer).map(|value| first(value).unwrap_or(value)) {
            Some(Value::Timestamp(until)) => Ok(until.milliseconds()),
            _ => Err(Fault::new(Cause::Other, "a renewal's answer has no time")),
        }
    }

    /// Settles a message whose link has ended, or whose delivery has had its one disposition there.
    pub async fn settle(&self, link: &Receiver, token: Uuid, outcome: Outcome) -> Answer<()> {
        let status = |status: &str| ("disposition-status", Value::String(status.into()));
        let mut entries = match outcome {
            Outcome::Complete => vec![status("completed")],
            Outcome::Abandon | Outcome::Release => vec![status("abandoned")],
            Outcome::DeadLetter(reason) => {
                vec![status("suspended"), ("deadletter-reason", Value::String(reason.into()))]
            }
        };
        entries.push(tokens(token));
        entries.extend(link.session().map(|(id, _)| session(id)));
        self.request("com.microsoft:update-disposition", about(link).as_slice(), map(entries))
            .await
            .map(drop)
    }

    /// The oldest message, which it leaves as it is.
    pub async fn peek_first(&self) -> Answer<Option<BrokerMessage>> {
        let from_start =
            [("from-sequence-number", Value::Long(1)), ("message-count", Value::Int(1))];
        let reply = self.request("com.microsoft:peek-message", &[], map(from_start)).await?;
        match field(&reply, "messages").and_then(first).and_then(|one| field(one, "message")) {
            Some(Value::Binary(encoded)) => Ok(Some(read_message(encoded))),
            _ => Ok(None),
        }
    }
}

/// As in Microsoft's clients, a request names the link that took the lock only while that is open.
fn about(link: &Receiver) -> Option<(&str, &str)> {
    link.is_open().then(|| (LINK_NAME, link.name()))
}

fn tokens(token: Uuid) -> (&'static str, Value) {
    ("lock-tokens", Value::Array(Array(vec![Value::Uuid(token.into_bytes().into())])))
}

fn session(id: &str) -> (&'static str, Value) {
    ("session-id", Value::String(id.into()))
}

fn map(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (Value::String(key.into()), value)).collect())
}

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Map(map) = map else { return None };
    map.get(&Value::String(name.into())).or_else(|| map.get(&Value::Symbol(name.into())))
}

fn first(list: &Value) -> Option<&Value> {
    match list {
        Value::List(values) | Value::Array(Array(values)) => values.first(),
        _ => None,
    }
}
