//! FIFO queues. A group has a tail, on which sends take turns, and a head, on which claims and
//! receipts do. The two meet only when the group starts or runs empty.

mod claim;
pub mod delay;
mod delivery;
pub mod group;
pub mod markers;
mod replay;
mod send;

pub use claim::claim_round;
pub use replay::replay;
pub use send::{ingest, insertions, send};
