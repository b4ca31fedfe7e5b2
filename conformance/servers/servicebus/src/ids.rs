//! How sessions and links are numbered.

use fe2o3_amqp::types::definitions::Handle;

/// A connection, and the client's number for a session of it.
pub type SessionId = (u64, u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId {
    pub peer: u64,
    pub channel: u16,
    pub handle: u32,
}

impl LinkId {
    pub fn of((peer, channel): SessionId, handle: &Handle) -> Self {
        Self { peer, channel, handle: handle.0 }
    }

    pub fn session(self) -> SessionId {
        (self.peer, self.channel)
    }

    /// Each end numbers links and sessions for itself, and ours differ on purpose.
    pub fn our_handle(self) -> Handle {
        Handle(self.handle ^ 1)
    }
}
