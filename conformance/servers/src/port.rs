//! A loopback port that is kept for a server while it starts, and while it is down.

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use std::net::{Ipv4Addr, SocketAddr};

/// The system gives the port to nobody who asks for any free one, until this is dropped. A server that
/// names the port can listen on it if it sets `SO_REUSEADDR`, as servers do.
pub struct ReservedPort {
    pub address: SocketAddr,
    /// It is bound and never listens, so a client is refused while the server is down.
    _socket: Socket,
}

impl ReservedPort {
    pub fn new() -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        // BSD systems let the server bind the port too only if its address differs from this one.
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into())?;
        socket.set_reuse_address(true)?;
        let bound = socket.local_addr()?.as_socket().context("the socket has no IP address")?;
        Ok(Self { address: (Ipv4Addr::LOCALHOST, bound.port()).into(), _socket: socket })
    }
}
