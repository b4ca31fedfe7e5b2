//! HTTP in and out: decode, authenticate, dispatch, encode.

mod actions;
pub mod api;
mod body;
mod cloudwatch;
pub mod encode;
pub mod flatten;
pub mod form;
mod handler;
mod lambda;
pub mod request;
pub mod sigv4;
pub mod sns;
mod sts;

pub use handler::{HandlerSettings, Peer, RequestHandler};
