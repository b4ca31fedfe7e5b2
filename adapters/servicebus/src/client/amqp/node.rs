//! A pair of links that carries requests and their replies.

use super::broker_message::{Sections, bare, decode, encode};
use super::channel::link_to;
use super::session::State;
use super::{ANSWER_TIMEOUT, Channel};
use crate::client::{Answer, Fault, Link};
use fe2o3_amqp::types::definitions::{Role, SenderSettleMode};
use fe2o3_amqp::types::messaging::{AmqpValue, ApplicationProperties, Body, MessageId, Properties};
use fe2o3_amqp::types::primitives::{SimpleValue, Value};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::Semaphore;
use uuid::Uuid;

const REQUESTS_AT_ONCE: usize = 32;

type Replies = Mutex<HashMap<String, Option<Sections>>>;

pub struct Node {
    channel: Channel,
    reply_to: String,
    turns: Semaphore,
    /// By the id of each request that is still waited for.
    replies: Replies,
}

struct Awaiting<'a>(&'a Replies, String);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl Node {
    pub(in crate::client) async fn attach(channel: Channel, address: &str) -> Answer<Self> {
        let mut back = link_to(address, Role::Receiver);
        back.snd_settle_mode = SenderSettleMode::Settled;
        let reply_to = back.name.clone();
        channel.meter.count("attach");
        channel.attach(link_to(address, Role::Sender), Duration::ZERO).await?;
        channel.attach(back, Duration::ZERO).await?;
        Ok(Self {
            channel,
            reply_to,
            turns: Semaphore::new(REQUESTS_AT_ONCE),
            replies: Mutex::default(),
        })
    }

    /// Returns the reply's body.
    pub(in crate::client) async fn request(
        &self,
        operation: &'static str,
        about: &[(&str, &str)],
        body: Value,
    ) -> Answer<Value> {
        let _turn = self.turns.acquire().await;
        let id = Uuid::new_v4().to_string();
        let mut request = bare(Body::Value(AmqpValue(body)));
        request.properties = Some(Properties {
            message_id: Some(MessageId::String(id.clone())),
            reply_to: Some(self.reply_to.clone()),
            ..Properties::default()
        });
        let pairs = about.iter().copied().chain([("operation", operation)]);
        let pairs = pairs.map(|(key, text)| (key.to_owned(), SimpleValue::String(text.into())));
        request.application_properties = Some(ApplicationProperties(pairs.collect()));

        self.replies.lock().insert(id.clone(), None);
        let awaiting = Awaiting(&self.replies, id);
        self.channel.meter.count(operation.trim_start_matches("com.microsoft:"));
        self.channel.session.state.lock().grant(1, false);
        self.channel.transfer(encode(request)?.into(), 0).await?;
        let reply =
            self.channel.until(ANSWER_TIMEOUT, |state| self.sort_replies(state, &awaiting.1)).await;
        let reply = reply.and_then(|reply| reply.ok_or_else(Fault::silence));
        body_of(reply.map_err(Fault::with_unknown_effect)?)
    }

    fn sort_replies(&self, state: &mut State, wanted: &str) -> Option<Sections> {
        let mut replies = self.replies.lock();
        for reply in state.inbox.drain(..).map(|delivery| decode(&delivery.payload)) {
            let id = reply.properties.as_ref().and_then(|it| it.correlation_id.as_ref());
            if let Some(MessageId::String(id)) = id
                && let Some(place) = replies.get_mut(id)
            {
                *place = Some(reply);
            }
        }
        replies.get_mut(wanted)?.take()
    }
}

impl Link for Node {
    fn is_open(&self) -> bool {
        self.channel.is_open()
    }
}

/// `$cbs` and a queue's node spell these names differently.
fn body_of(reply: Sections) -> Answer<Value> {
    let properties = reply.application_properties.map(|it| it.0).unwrap_or_default();
    let either = |names: [&str; 2]| names.into_iter().find_map(|name| properties.get(name));
    let text = |names| match either(names) {
        Some(SimpleValue::String(text)) => Some(text.as_str()),
        Some(SimpleValue::Symbol(text)) => Some(text.as_str()),
        _ => None,
    };
    let status = match either(["statusCode", "status-code"]) {
        Some(SimpleValue::Int(status)) => *status,
        _ => 500,
    };
    let description = text(["statusDescription", "status-description"]).unwrap_or_default();
    match (status, text(["errorCondition", "error-condition"]), reply.body) {
        (200..300, _, Body::Value(value)) => Ok(value.0),
        (200..300, ..) => Ok(Value::Null),
        (404, Some("amqp:not-found"), _) => Err(Fault::of_status(status, description)),
        (_, Some(condition), _) => Err(Fault::of_condition(condition, description)),
        (_, None, _) => Err(Fault::of_status(status, description)),
    }
}
