//! Attaching and detaching.

use crate::access::{Right, path_of};
use crate::broker::Broker;
use crate::entity::{Lock, Subqueue};
use crate::faults::{Operation, Refusal};
use crate::ids::{LinkId, SessionId};
use crate::link_state::{Kind, Link};
use crate::{after, now};
use fe2o3_amqp::frames::amqp::FrameBody;
use fe2o3_amqp::types::definitions::Role;
use fe2o3_amqp::types::messaging::TargetArchetype;
use fe2o3_amqp::types::performatives::{Attach, Detach};
use fe2o3_amqp::types::primitives::Value;

const SESSION_FILTER: &str = "com.microsoft:session-filter";
const DEFAULT_SESSION_WAIT: u32 = 60_000;
const EPOCH_TICKS: i64 = 621_355_968_000_000_000;
pub const SEND_CREDIT: u32 = 100;

pub fn target_of(attach: &Attach) -> Option<&String> {
    let TargetArchetype::Target(target) = attach.target.as_deref()?;
    target.address.as_ref()
}

impl Broker {
    pub fn attach(&mut self, session: SessionId, theirs: Attach) -> Result<(), Refusal> {
        let (id, sends) = (LinkId::of(session, &theirs.handle), theirs.role == Role::Sender);
        let source = theirs.source.as_ref().and_then(|source| source.address.as_ref());
        let path = path_of(if sends { target_of(&theirs) } else { source }.map_or("", |it| it));
        let is_node = path == "$cbs" || path.ends_with("/$management");
        let kind = match (is_node, sends) {
            (true, true) => Kind::Requests,
            (true, false) => Kind::TakesReplies,
            (false, true) => Kind::Sends,
            (false, false) if path.ends_with("/$deadletterqueue") => Kind::Receives(Subqueue::Dead),
            (false, false) => Kind::Receives(Subqueue::Main),
        };
        let delivery_count = theirs.initial_delivery_count.filter(|_| sends).unwrap_or_default();
        let limit = if sends { delivery_count + SEND_CREDIT } else { 0 };
        let (drain, partial, replies, is_answered) = Default::default();
        let link = Link {
            theirs,
            path,
            kind,
            delivery_count,
            limit,
            drain,
            drained_at: None,
            used_at: now(),
            partial,
            replies,
            is_answered,
        };
        if self.links.insert(id, link).is_some() {
            return Err(Refusal::invalid("The handle is in use."));
        }
        let admit = |broker: &mut Self, admitted: Result<(), Refusal>| {
            if let Err(refusal) = admitted.and_then(|()| broker.admit(id)) {
                broker.detach(id, Some(refusal));
            }
        };
        if is_node {
            admit(self, Ok(()))
        } else {
            self.attempt(Operation::Attach, id.peer, admit)
        }
        Ok(())
    }

    fn admit(&mut self, id: LinkId) -> Result<(), Refusal> {
        let link = self.links.get(&id).ok_or(Refusal::BROKEN)?;
        if link.path == "$cbs" {
            self.answer_attach(id, true);
            return Ok(());
        }
        self.has_token(id.peer, &link.path).then_some(()).ok_or(Refusal::DENIED)?;
        match link.kind {
            Kind::Sends if link.path != link.queue() => {
                return Err(Refusal::invalid("No sends here."));
            }
            Kind::Sends => self.access.allows(Right::Send)?,
            Kind::Receives(_) => self.access.allows(Right::Listen)?,
            _ => {}
        }
        let entity = self.entities.get(link.queue()).ok_or(Refusal::MISSING)?;
        let filter =
            link.theirs.source.as_ref().and_then(|it| it.filter.as_ref()?.get(SESSION_FILTER));
        match (link.kind == Kind::Receives(Subqueue::Main), entity.settings.sessions, filter) {
            (false, ..) | (true, false, None) => self.answer_attach(id, true),
            (true, true, Some(Value::String(session))) if entity.sessions.contains_key(session) => {
                return Err(Refusal::SESSION_TAKEN);
            }
            (true, true, Some(Value::String(session))) => self.lock_session(id, session.clone()),
            (true, true, Some(Value::Null)) => self.await_session(id),
            _ => {
                return Err(Refusal::invalid(
                    "A receiver has a session if its queue has sessions.",
                ));
            }
        }
        Ok(())
    }

    fn await_session(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let wait =
            match link.theirs.properties.as_ref().and_then(|it| it.get("com.microsoft:timeout")) {
                Some(Value::Uint(millis)) => *millis,
                _ => DEFAULT_SESSION_WAIT,
            };
        link.kind = Kind::AwaitsSession {
            from: after(self.switches.session_delay),
            until: now() + i64::from(wait),
        };
        self.wait_in_line(id);
    }

    pub fn lock_session(&mut self, id: LinkId, session: String) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let Some(entity) = self.entities.get_mut(link.queue()) else { return };
        entity
            .sessions
            .insert(session.clone(), Lock { link: id, until: now() + entity.settings.lock });
        link.kind = Kind::Receives(Subqueue::Session(session));
        self.answer_attach(id, true);
    }

    /// A refusal is an attach without a source or a target. A detach with the reason follows.
    fn answer_attach(&mut self, id: LinkId, accepted: bool) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.is_answered = true;
        let (entity, sends) = (self.entities.get(link.queue()), link.theirs.role == Role::Sender);
        let mut ours = Attach {
            handle: id.our_handle(),
            role: if sends { Role::Receiver } else { Role::Sender },
            initial_delivery_count: (!sends).then_some(0),
            max_message_size: entity.map(|it| it.settings.max_message_bytes as u64),
            properties: None,
            ..link.theirs.clone()
        };
        if !accepted {
            (ours.source, ours.target) = (None, None);
        }
        if let (Kind::Receives(Subqueue::Session(session)), Some(source)) =
            (&link.kind, &mut ours.source)
        {
            let until = entity.and_then(|it| it.sessions.get(session)).map_or(0, |lock| lock.until);
            let entry = |key: &str, value| Some([(key.into(), value)].into_iter().collect());
            source.filter = entry(SESSION_FILTER, Value::String(session.clone()));
            ours.properties =
                entry("com.microsoft:locked-until-utc", Value::Long(EPOCH_TICKS + until * 10_000));
        }
        self.send(id.session(), FrameBody::Attach(ours));
        if accepted && sends {
            self.send_flow(id);
        }
    }

    /// Without a reason, it answers the client's own detach.
    pub fn detach(&mut self, id: LinkId, why: Option<Refusal>) {
        let Some(link) = self.links.get(&id) else { return };
        if !link.is_answered {
            self.answer_attach(id, false);
        }
        let detach = Detach { handle: id.our_handle(), closed: true, error: why.map(Into::into) };
        self.send(id.session(), FrameBody::Detach(detach));
        self.forget_link(id);
    }

    pub fn detach_where(&mut self, why: Refusal, which: impl Fn(&Self, LinkId, &Link) -> bool) {
        let chosen =
            self.links.iter().filter(|(id, link)| which(self, **id, link)).map(|(id, _)| *id);
        chosen.collect::<Vec<_>>().into_iter().for_each(|id| self.detach(id, Some(why)));
    }

    pub fn detach_idle_since(&mut self, time: i64) {
        self.detach_where(Refusal::DETACHED, |_, _, link| {
            let is_to_cbs = link.path == "$cbs" && link.kind == Kind::Requests;
            let has_no_credit = link.kind == Kind::Receives(Subqueue::Main) && link.credit() == 0;
            (is_to_cbs || has_no_credit) && link.used_at <= time
        });
    }

    pub fn forget_links(&mut self, which: impl Fn(&LinkId) -> bool) {
        let chosen: Vec<_> = self.links.keys().copied().filter(which).collect();
        chosen.into_iter().for_each(|id| self.forget_link(id));
    }

    /// A session is free at once. A message's own lock stays until it runs out.
    fn forget_link(&mut self, id: LinkId) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some(line) = self.waiting.get_mut(link.queue()) {
            line.retain(|waiting| *waiting != id);
        }
        if let Kind::Receives(Subqueue::Session(session)) = &link.kind
            && let Some(entity) = self.entities.get_mut(link.queue())
        {
            entity.unlock_session(session, id, false);
            self.serve(link.queue());
        }
    }
}
