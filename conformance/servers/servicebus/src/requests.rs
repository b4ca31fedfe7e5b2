//! The nodes `$cbs` and `<queue>/$management`.

use crate::access::{Right, path_of};
use crate::broker::Broker;
use crate::entity::Disposal;
use crate::faults::{Operation, Refusal};
use crate::frames::{Sections, encode};
use crate::ids::LinkId;
use crate::link_state::Kind;
use crate::links::target_of;
use crate::now;
use fe2o3_amqp::types::messaging::{AmqpValue, ApplicationProperties, Body, Message, Properties};
use fe2o3_amqp::types::primitives::{Array, SimpleValue, Value};
use uuid::Uuid;

/// A status and a body.
type Reply = Result<(u16, Value), Refusal>;

const MALFORMED: Refusal =
    Refusal(400, "com.microsoft:argument-error", "The request is malformed.");

struct Request(Sections);

impl Request {
    fn about(&self, name: &str) -> Option<&str> {
        match self.0.application_properties.as_ref()?.0.get(name)? {
            SimpleValue::String(text) => Some(text),
            _ => None,
        }
    }

    fn field(&self, name: &str) -> Option<&Value> {
        let Body::Value(AmqpValue(Value::Map(map))) = &self.0.body else { return None };
        map.get(&Value::String(name.into()))
    }

    fn text(&self, name: &str) -> Result<&String, Refusal> {
        if let Some(Value::String(text)) = self.field(name) { Ok(text) } else { Err(MALFORMED) }
    }

    fn tokens(&self) -> Result<Vec<Uuid>, Refusal> {
        let Some(Value::Array(tokens)) = self.field("lock-tokens") else { return Err(MALFORMED) };
        let token = |value: &Value| match value {
            Value::Uuid(token) => Ok(Uuid::from_bytes(*token.as_inner())),
            _ => Err(MALFORMED),
        };
        tokens.iter().map(token).collect()
    }
}

fn map(key: &str, value: Value) -> Value {
    Value::Map([(Value::String(key.into()), value)].into_iter().collect())
}

impl Broker {
    pub fn take_request(&mut self, id: LinkId, request: Sections) -> Result<(), Refusal> {
        let link = self.links.get(&id).ok_or(Refusal::BROKEN)?;
        let asked = request.properties.clone().unwrap_or_default();
        let mut others =
            self.links.range(LinkId { handle: 0, ..id }..=LinkId { handle: u32::MAX, ..id });
        // Microsoft's client names its link to `$cbs`, and gives it no target.
        let back = others.find(|(_, other)| {
            let address = target_of(&other.theirs).unwrap_or(&other.theirs.name);
            other.kind == Kind::TakesReplies && Some(address) == asked.reply_to.as_ref()
        });
        let back = *back.ok_or(Refusal::invalid("No link has the reply-to address."))?.0;
        let to = Properties { correlation_id: asked.message_id, ..Properties::default() };
        let (request, queue) = (Request(request), link.queue().to_owned());
        if queue == "$cbs" {
            let reply = self.put_token(id.peer, &request);
            self.reply(back, to, ["status-code", "status-description", "error-condition"], reply);
            return Ok(());
        }
        self.attempt(Operation::Request, id.peer, |broker, admitted| {
            let reply = admitted.and_then(|()| broker.manage(id.peer, &queue, &request));
            broker.reply(back, to, ["statusCode", "statusDescription", "errorCondition"], reply);
            broker.serve(&queue);
        });
        Ok(())
    }

    fn put_token(&mut self, peer: u64, request: &Request) -> Reply {
        let (Some("put-token"), Some(audience), Body::Value(AmqpValue(Value::String(token)))) =
            (request.about("operation"), request.about("name"), &request.0.body)
        else {
            return Err(MALFORMED);
        };
        let is_bearer = match request.about("type") {
            Some("jwt") => true,
            Some("servicebus.windows.net:sastoken") => false,
            _ => return Err(MALFORMED),
        };
        let path = path_of(audience);
        let expiry = self.access.check(token, is_bearer, &path)?;
        self.peers.get_mut(&peer).ok_or(Refusal::BROKEN)?.tokens.insert(path, expiry);
        Ok((202, Value::Null))
    }

    fn manage(&mut self, peer: u64, queue: &str, request: &Request) -> Reply {
        self.access.allows(Right::Listen)?;
        let entity = self.entities.get_mut(queue).ok_or(Refusal::MISSING)?;
        let until = now() + entity.settings.lock;
        // A lock is of use only through the connection that took it. That of a message without a
        // session outlasts its link, as Microsoft's clients expect.
        let is_ours = |link: LinkId| link.peer == peer;
        let held_tokens = || {
            let tokens = request.tokens()?;
            let all_held = tokens.iter().all(|token| entity.holder(*token).is_some_and(is_ours));
            all_held.then_some(tokens).ok_or(Refusal::LOCK_LOST)
        };
        match request.about("operation").and_then(|it| it.strip_prefix("com.microsoft:")) {
            Some("renew-lock") if !entity.settings.sessions => {
                let tokens = held_tokens()?;
                for token in &tokens {
                    entity.locks.entry(*token).and_modify(|(lock, _)| lock.until = until);
                }
                let times = vec![Value::Timestamp(until.into()); tokens.len()];
                Ok((200, map("expirations", Value::Array(Array(times)))))
            }
            Some("renew-session-lock") => {
                let lock = entity.sessions.get_mut(request.text("session-id")?);
                lock.filter(|lock| is_ours(lock.link)).ok_or(Refusal::SESSION_LOST)?.until = until;
                Ok((200, map("expiration", Value::Timestamp(until.into()))))
            }
            Some("update-disposition")
                if entity.settings.sessions == request.text("session-id").is_ok() =>
            {
                for token in held_tokens()? {
                    entity.dispose(token, disposal_of(request)?)?;
                }
                Ok((200, Value::Null))
            }
            Some("peek-message") => {
                let (Some(Value::Long(from)), Some(Value::Int(most))) =
                    (request.field("from-sequence-number"), request.field("message-count"))
                else {
                    return Err(MALFORMED);
                };
                let found = entity.peek(*from, most.unsigned_abs() as usize).into_iter();
                let found: Vec<_> =
                    found.map(|it| map("message", Value::Binary(it.encode(None).into()))).collect();
                Ok(if found.is_empty() {
                    (204, Value::Null)
                } else {
                    (200, map("messages", Value::List(found)))
                })
            }
            _ => Err(Refusal::invalid("The queue, or the fake, does not have this operation.")),
        }
    }

    fn reply(&mut self, back: LinkId, to: Properties, names: [&str; 3], reply: Reply) {
        let (status, body, refusal) = match reply {
            Ok((status, body)) => (status, body, None),
            Err(refusal) => (refusal.0, Value::Null, Some(refusal)),
        };
        let values = [
            Some(SimpleValue::Int(status.into())),
            refusal.map(|it| SimpleValue::String(it.2.into())),
            refusal.map(|it| SimpleValue::Symbol(it.1.into())),
        ];
        let pairs =
            names.into_iter().zip(values).filter_map(|(name, value)| Some((name.into(), value?)));
        let message = Message {
            header: None,
            delivery_annotations: None,
            message_annotations: None,
            properties: Some(to),
            application_properties: Some(ApplicationProperties(pairs.collect())),
            body: Body::Value(AmqpValue(body)),
            footer: None,
        };
        self.links.entry(back).and_modify(|link| link.replies.push_back(encode(message)));
        self.send_replies(back);
    }

    pub fn send_replies(&mut self, id: LinkId) {
        while let Some(link) = self.links.get_mut(&id).filter(|link| link.credit() > 0)
            && let Some(reply) = link.replies.pop_front()
        {
            self.send_message(id, reply, None);
        }
    }
}

fn disposal_of(request: &Request) -> Result<Disposal, Refusal> {
    match request.text("disposition-status")?.as_str() {
        "completed" => Ok(Disposal::Complete),
        "abandoned" => Ok(Disposal::Abandon),
        "suspended" => Ok(Disposal::DeadLetter(request.text("deadletter-reason").ok().cloned())),
        _ => Err(MALFORMED),
    }
}
