//! What the producers, the consumers and the faults of one drill have in common.

use crate::fixture::{unique, visibility_near};
use qferry_checker::history::{Id, Time};
use qferry_profiles::{Card, QueueType};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub const SECOND: Time = 1_000_000;

/// The visibility timeout of the drill's queue: short, since each lost answer costs a wait for it.
pub fn visibility(card: &Card) -> u32 {
    visibility_near(card, 4)
}

pub struct Shared {
    pub card: Card,
    pub queue_url: String,
    /// If there is one, producers publish to it instead of sending to the queue.
    pub topic_arn: Option<String>,
    pub messages: Id,
    /// Tells this drill's bodies from any other's.
    tag: String,
    began: Instant,
    /// The first id that no producer has taken.
    pub next_id: AtomicU32,
    /// Producers stop short of this id, so that they cannot finish before the faults do.
    pub send_limit: AtomicU32,
    pub acknowledged: AtomicU64,
    pub deliveries: AtomicU64,
    /// Consumers leave this many messages waiting, so that a move has something to copy.
    pub backlog: AtomicU64,
    pub receives_out: AtomicU64,
    /// Receives that may have hidden messages, and whose answer never came.
    pub receives_lost: AtomicU64,
    /// When the latest receive that found nothing was asked.
    pub found_empty: AtomicU64,
    /// A send that was answered by this time came before the latest cut.
    pub before_cut: AtomicU64,
    /// Sends that were made again after that cut.
    pub repeats: AtomicU64,
    /// Of a hundred receives, how many are released at once.
    pub releases: u32,
    /// Every message has been sent, and every fault is over.
    pub draining: AtomicBool,
    /// After this time, no message that anyone knows of is still hidden.
    hidden_until: AtomicU64,
}

impl Shared {
    pub fn new(card: Card, queue_url: String, messages: Id) -> Self {
        Self {
            card,
            queue_url,
            topic_arn: None,
            messages,
            tag: unique(),
            began: Instant::now(),
            next_id: AtomicU32::new(0),
            send_limit: AtomicU32::new(0),
            acknowledged: AtomicU64::new(0),
            deliveries: AtomicU64::new(0),
            backlog: AtomicU64::new(0),
            receives_out: AtomicU64::new(0),
            receives_lost: AtomicU64::new(0),
            found_empty: AtomicU64::new(0),
            before_cut: AtomicU64::new(0),
            repeats: AtomicU64::new(0),
            releases: 1,
            draining: AtomicBool::new(false),
            hidden_until: AtomicU64::new(0),
        }
    }

    /// The same drill, as the consumers of another queue see it.
    pub fn for_queue(&self, queue_url: String) -> Self {
        let fresh = Self::new(self.card.clone(), queue_url, self.messages);
        Self { tag: self.tag.clone(), began: self.began, ..fresh }
    }

    pub fn fifo(&self) -> bool {
        self.card.queue_type == QueueType::Fifo
    }

    pub fn now(&self) -> Time {
        self.began.elapsed().as_micros() as Time
    }

    /// The timeout that consumers extend to. It is never shorter than the queue's.
    pub fn extension(&self) -> u32 {
        visibility_near(&self.card, visibility(&self.card).saturating_add(2))
    }

    /// The id is written twice, so that a damaged body is not taken for another message's.
    pub fn body(&self, id: Id) -> String {
        format!("{id}:{}:{id:0>64x}", self.tag)
    }

    pub fn id_in(&self, body: &str) -> Option<Id> {
        body.split_once(':')?.0.parse().ok().filter(|id| self.body(*id) == body)
    }

    /// Notes that a message may have been hidden just now.
    pub fn note_hidden(&self) {
        self.hidden_until.fetch_max(self.hidden_from_now(), SeqCst);
    }

    /// A broker may go on leasing messages to the open requests of a replica that has died, each
    /// time for its shortest timeout. So after a lost receive the drill waits for a few of those too.
    pub fn note_lost_receive(&self) {
        let leases = 3 * Time::from(self.card.visibility.min_seconds) * SECOND;
        self.hidden_until.fetch_max(self.hidden_from_now() + leases, SeqCst);
    }

    fn hidden_from_now(&self) -> Time {
        self.now() + Time::from(self.extension()) * SECOND + 2 * SECOND
    }

    /// Whether one more receive, with those in flight, could take messages that must stay waiting.
    pub fn is_down_to_backlog(&self) -> bool {
        let (backlog, sent) = (self.backlog.load(SeqCst), self.acknowledged.load(SeqCst));
        let taken = self.deliveries.load(SeqCst) + 10 * self.receives_out.load(SeqCst);
        backlog > 0 && taken + backlog >= sent
    }

    pub fn begin_draining(&self) {
        self.note_hidden();
        self.draining.store(true, SeqCst);
    }

    /// Whether an empty answer to a receive that was asked then means that nothing is left.
    pub fn is_drained_at(&self, asked: Time) -> bool {
        self.draining.load(SeqCst) && asked > self.hidden_until.load(SeqCst)
    }
}

/// Waits a moment before a shared counter is looked at again.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}
