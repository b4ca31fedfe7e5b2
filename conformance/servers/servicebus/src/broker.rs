//! The namespace's whole state, and what connections, sessions and time do to it.

use crate::access::{Access, covers};
use crate::entity::Entity;
use crate::faults::{Fault, Faults, Operation, Refusal};
use crate::frames::WINDOW;
use crate::ids::{LinkId, SessionId};
use crate::link_state::{Kind, Link};
use crate::{Switches, Tier, now};
use fe2o3_amqp::frames::amqp::{Frame, FrameBody};
use fe2o3_amqp::types::definitions::Handle;
use fe2o3_amqp::types::performatives::{Begin, Close, End};
use std::collections::{BTreeMap, HashMap, HashSet};
use tokio::sync::mpsc::UnboundedSender;
use uuid::Uuid;

pub const CHANNEL_MAX: u16 = 4999;
/// A connection that has put no token by then is dropped.
const TOKEN_DEADLINE: i64 = 20_000;

pub struct Peer {
    /// `None` while its replies are being lost.
    outbox: Option<UnboundedSender<Frame>>,
    pub max_frame_bytes: usize,
    connected_at: i64,
    /// The expiry of the token for each path.
    pub tokens: HashMap<String, i64>,
}

#[derive(Default)]
pub struct Session {
    pub next_incoming_id: u32,
    pub next_outgoing_id: u32,
    pub next_delivery_id: u32,
    pub our_window: u32,
    /// The transfer id at which the client's window closes.
    pub their_window_end: u64,
    pub unsettled: BTreeMap<u32, (LinkId, Uuid)>,
}

pub struct Broker {
    pub tier: Tier,
    pub access: Access,
    pub faults: Faults,
    pub switches: Switches,
    pub entities: BTreeMap<String, Entity>,
    pub peers: HashMap<u64, Peer>,
    pub sessions: HashMap<SessionId, Session>,
    pub links: BTreeMap<LinkId, Link>,
    /// For each queue, the links that want messages or a session, in the order of their asking.
    pub waiting: HashMap<String, Vec<LinkId>>,
    last_peer: u64,
}

impl Broker {
    pub fn new(tier: Tier) -> Self {
        let (faults, switches, entities, peers, sessions, links, waiting) = Default::default();
        let access = Access::new();
        Self {
            tier,
            access,
            faults,
            switches,
            entities,
            peers,
            sessions,
            links,
            waiting,
            last_peer: 0,
        }
    }

    pub fn connect(&mut self, outbox: UnboundedSender<Frame>, max_frame_bytes: usize) -> u64 {
        self.last_peer += 1;
        let (outbox, tokens) = (Some(outbox), HashMap::new());
        self.peers
            .insert(self.last_peer, Peer { outbox, max_frame_bytes, connected_at: now(), tokens });
        self.last_peer
    }

    pub fn send(&self, (peer, channel): SessionId, body: FrameBody) {
        if let Some(outbox) = self.peers.get(&peer).and_then(|peer| peer.outbox.as_ref()) {
            let channel = if matches!(body, FrameBody::Close(_)) { 0 } else { channel ^ 1 };
            let _ = outbox.send(Frame::new(channel, body));
        }
    }

    /// A breach of the protocol ends the connection.
    pub fn take_in(&mut self, peer: u64, Frame { channel, body }: Frame) {
        let is_close = matches!(body, FrameBody::Close(_));
        let breach = self.take_frame((peer, channel), body).err();
        breach.inspect(|Refusal(.., why)| eprintln!("the fake Service Bus hangs up: {why}"));
        if is_close || breach.is_some() {
            self.send((peer, 0), FrameBody::Close(Close { error: breach.map(Into::into) }));
            self.drop_peer(peer);
        }
    }

    fn take_frame(&mut self, session: SessionId, body: FrameBody) -> Result<(), Refusal> {
        let is_begun = self.sessions.contains_key(&session);
        match body {
            _ if !self.peers.contains_key(&session.0) => {}
            FrameBody::Empty | FrameBody::Close(_) => {}
            FrameBody::Begin(begin) if !is_begun && session.1 <= CHANNEL_MAX => {
                self.begin(session, &begin)
            }
            FrameBody::Attach(attach) if is_begun => self.attach(session, attach)?,
            FrameBody::Flow(flow) if is_begun => self.take_flow(session, &flow),
            FrameBody::Transfer { performative, payload } if is_begun => {
                self.take_transfer(session, performative, &payload)?;
            }
            FrameBody::Disposition(disposition) if is_begun => {
                self.take_outcomes(session, &disposition)
            }
            FrameBody::Detach(detach) if is_begun => {
                self.detach(LinkId::of(session, &detach.handle), None)
            }
            FrameBody::End(_) if is_begun => {
                self.sessions.remove(&session);
                self.forget_links(|id| id.session() == session);
                self.send(session, FrameBody::End(End { error: None }));
            }
            _ => return Err(Refusal::invalid("The frame does not fit its channel's state.")),
        }
        Ok(())
    }

    fn begin(&mut self, id: SessionId, theirs: &Begin) {
        let session = Session {
            next_incoming_id: theirs.next_outgoing_id,
            our_window: WINDOW,
            their_window_end: theirs.incoming_window.into(),
            ..Session::default()
        };
        self.sessions.insert(id, session);
        let ours = Begin {
            remote_channel: Some(id.1),
            next_outgoing_id: 0,
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            handle_max: Handle(255),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        };
        self.send(id, FrameBody::Begin(ours));
    }

    pub fn drop_peer(&mut self, peer: u64) {
        self.peers.remove(&peer);
        self.sessions.retain(|(owner, _), _| *owner != peer);
        self.forget_links(|id| id.peer == peer);
    }

    pub fn drop_peers(&mut self) {
        self.peers
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| self.drop_peer(it));
    }

    /// Runs an operation with the next fault that a test has queued for it. `work` applies it if it is
    /// given `Ok`, and answers in any case.
    pub fn attempt(
        &mut self,
        operation: Operation,
        peer: u64,
        work: impl FnOnce(&mut Self, Result<(), Refusal>),
    ) {
        let fault = self.faults.take(operation);
        let cuts = matches!(fault, Some(Fault::DropConnection | Fault::LoseReply));
        if let Some(peer) = self.peers.get_mut(&peer).filter(|_| cuts) {
            peer.outbox = None;
        }
        work(self, Fault::admits(fault));
        if cuts {
            self.drop_peer(peer);
        }
    }

    pub fn has_token(&self, peer: u64, path: &str) -> bool {
        let Some(Peer { tokens, .. }) = self.peers.get(&peer) else { return false };
        let (now, queue) = (now(), path.split('/').next().unwrap_or_default());
        let is_valid =
            |scope| covers(scope, path) && tokens.get(scope).is_some_and(|end| *end > now);
        [path, queue, ""].into_iter().any(is_valid)
    }

    pub fn expire_locks(&mut self, now: i64) {
        let (mut changed, mut lost) = (Vec::new(), Vec::new());
        for (name, entity) in &mut self.entities {
            let ran_out = entity.sessions.iter().filter(|(_, lock)| lock.until <= now);
            for (id, link) in ran_out.map(|(id, lock)| (id.clone(), lock.link)).collect::<Vec<_>>()
            {
                entity.unlock_session(&id, link, true);
                lost.push(link);
            }
            changed.extend(entity.expire_message_locks(now).then(|| name.clone()));
        }
        lost.into_iter().for_each(|link| self.detach(link, Some(Refusal::SESSION_LOST)));
        changed.iter().for_each(|name| self.serve(name));
    }

    pub fn tick(&mut self) {
        let now = now();
        self.expire_locks(now);
        let due = self
            .entities
            .iter_mut()
            .filter_map(|(name, it)| it.pass_time(now).then(|| name.clone()));
        due.collect::<Vec<_>>().iter().for_each(|name| self.serve(name));
        let is_delayed = |link: &&Link| {
            link.drained_at.is_some() || matches!(link.kind, Kind::AwaitsSession { .. })
        };
        let delayed = self.links.values().filter(is_delayed).map(|link| link.queue().to_owned());
        delayed.collect::<HashSet<_>>().iter().for_each(|name| self.serve(name));
        let gave_up =
            |link: &Link| matches!(link.kind, Kind::AwaitsSession { until, .. } if until <= now);
        self.detach_where(Refusal::NO_SESSION, |_, _, link| gave_up(link));
    }

    /// Periodic work that need not happen at an exact time.
    pub fn slow_tick(&mut self) {
        let now = now();
        self.entities.values_mut().for_each(|entity| entity.forget_ids(now));
        self.detach_where(Refusal::DENIED, |broker, id, link| {
            link.path != "$cbs" && !broker.has_token(id.peer, &link.path)
        });
        if self.switches.detaches_idle_links {
            self.detach_idle_since(now - 1000);
        }
        let is_late =
            |peer: &Peer| peer.tokens.is_empty() && peer.connected_at + TOKEN_DEADLINE <= now;
        let late = self.peers.iter().filter(|(_, peer)| is_late(peer)).map(|(id, _)| *id);
        late.collect::<Vec<_>>().into_iter().for_each(|peer| self.drop_peer(peer));
    }
}
