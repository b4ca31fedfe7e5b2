//! The memory that messages may take up in the gateway: `limits.max_buffered_bytes`.
//!
//! Each of its five uses has that much to itself, so that a flood of one cannot starve another. A
//! share is tied to the bytes that it stands for, and lasts as long as they do.

use bytes::Bytes;
use qferry_contract::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::sync::Notify;

/// Messages up to this size have a reserve, so that large ones cannot shut them out.
const SMALL_MESSAGE_BYTES: usize = 4096;

/// The longest that a claim waits for room.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Budget {
    /// Bodies of requests that are being read or worked on.
    pub requests: Portion,
    /// Messages on their way to a backend, whether or not their sender still waits.
    pub queued: Portion,
    /// Messages that were claimed for a consumer, until it has read them.
    pub answers: Portion,
    /// Messages that the gateway itself is delivering to subscribers, or copying.
    pub background: Portion,
    /// Messages that triggers are giving to functions.
    pub triggers: Portion,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let portion =
            |copies| Portion { pool: Pool::of(bytes), reserve: Pool::of(bytes / 4), copies };
        Self {
            requests: portion(1),
            queued: portion(1),
            // The stored message, and the answer.
            answers: portion(2),
            // The stored message, its content, the notification, and what the target stores.
            background: portion(4),
            // The stored message, and the event.
            triggers: portion(2),
        }
    }
}

#[derive(Clone)]
pub struct Portion {
    pool: Arc<Pool>,
    reserve: Arc<Pool>,
    /// How many times a claimed message is in memory while this use works on it.
    pub copies: usize,
}

struct Pool {
    limit: usize,
    used: AtomicUsize,
    freed: Notify,
}

impl Pool {
    fn of(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), freed: Notify::new() })
    }
}

pub fn exhausted() -> Error {
    Error::new(ErrorKind::Unavailable, "the gateway's memory for messages is in use")
}

impl Portion {
    /// Takes `bytes` of room, for messages of which the largest has `each` bytes.
    pub fn try_take(&self, each: usize, bytes: usize) -> Result<Share> {
        let reserve = (each <= SMALL_MESSAGE_BYTES).then_some(&self.reserve);
        let take = |pool| {
            let mut share = Share { pool: Arc::clone(pool), bytes: 0 };
            share.try_resize(bytes).then_some(share)
        };
        reserve.into_iter().chain([&self.pool]).find_map(take).ok_or_else(exhausted)
    }

    pub fn limit(&self) -> usize {
        self.pool.limit
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.pool.used.load(SeqCst) + bytes <= self.pool.limit
    }

    /// Takes `least` bytes, waiting a little if need be, and then grows the share to `most` if that
    /// is free.
    pub async fn take(&self, each: usize, least: usize, most: usize) -> Result<Share> {
        let mut share = match self.try_take(each, least) {
            Ok(share) => share,
            Err(_) => Box::pin(self.wait_for(each, least)).await?,
        };
        // One caller gets at most a quarter of the pool, so that others need not wait for it.
        share.try_resize(most.min(self.pool.limit / 4).max(least));
        Ok(share)
    }

    async fn wait_for(&self, each: usize, bytes: usize) -> Result<Share> {
        let waiting = async {
            loop {
                let freed = self.pool.freed.notified();
                if let Ok(share) = self.try_take(each, bytes) {
                    return share;
                }
                freed.await;
            }
        };
        tokio::time::timeout(LONGEST_WAIT, waiting).await.map_err(|_| exhausted())
    }

    /// Takes room even beyond the limit, for bytes that are already in memory.
    pub fn take_anyway(&self, bytes: usize) -> Share {
        let mut share = Share { pool: Arc::clone(&self.pool), bytes: 0 };
        share.resize(bytes);
        share
    }
}

pub struct Share {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The only holder of a pool may go beyond its limit, so that no message is too large for it.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.resize(bytes);
            return true;
        }
        let grow = |used: usize| {
            let others = used - self.bytes;
            (others == 0 || others + bytes <= self.pool.limit).then_some(others + bytes)
        };
        let grown = self.pool.used.fetch_update(SeqCst, SeqCst, grow).is_ok();
        self.bytes = if grown { bytes } else { self.bytes };
        grown
    }

    pub fn resize(&mut self, bytes: usize) {
        let old = std::mem::replace(&mut self.bytes, bytes);
        if bytes > old {
            self.pool.used.fetch_add(bytes - old, SeqCst);
        } else if bytes < old {
            self.pool.used.fetch_sub(old - bytes, SeqCst);
            self.pool.freed.notify_waiters();
        }
    }

    /// The share is given back when the last copy of any of these is dropped.
    pub fn tie_to<'a>(self, all: impl IntoIterator<Item = &'a mut Bytes>) {
        let share = Arc::new(self);
        for bytes in all {
            let tied = Tied { bytes: std::mem::take(bytes), _share: Arc::clone(&share) };
            *bytes = Bytes::from_owner(tied);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

struct Tied {
    bytes: Bytes,
    _share: Arc<Share>,
}

impl AsRef<[u8]> for Tied {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 1 << 20;

    #[test]
    fn a_share_lasts_as_long_as_its_bytes_and_leaves_small_messages_their_reserve() {
        let portion = Budget::new(LIMIT).queued;
        let mut message = Bytes::from_static(b"large");
        portion.try_take(LIMIT, 2 * LIMIT).unwrap().tie_to([&mut message]);
        let copy = message.slice(1..);
        drop(message);
        assert!(portion.try_take(SMALL_MESSAGE_BYTES + 1, SMALL_MESSAGE_BYTES + 1).is_err());
        assert!(portion.try_take(SMALL_MESSAGE_BYTES, SMALL_MESSAGE_BYTES).is_ok());
        drop(copy);
        assert!(portion.try_take(LIMIT, LIMIT).is_ok());
    }

    #[tokio::test]
    async fn a_claim_waits_for_room_and_leaves_some_to_others() {
        let portion = Budget::new(LIMIT).answers;
        let held = portion.take_anyway(LIMIT);
        let mut waiting = std::pin::pin!(portion.take(LIMIT, 1, LIMIT));
        assert!(futures::poll!(&mut waiting).is_pending());
        drop(held);
        assert_eq!(waiting.await.unwrap().bytes(), LIMIT / 4);
    }
}
