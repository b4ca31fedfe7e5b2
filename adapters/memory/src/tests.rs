//! Each switch makes a difference. The gateway's store tests cover the backend with all of them on.

use crate::{Memory, Switches};
use qferry_contract::clock::ManualClock;
use qferry_contract::{
    Backend, Change, Claim, DedupScope, Delivery, Disposal, ErrorKind, Fifo, Hold, Ingested,
    Message, NativeRedrive, Queue, Receive, Settlement, Verdict, VisibilityChange,
    check_capabilities, seconds,
};
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::{Library, QueueType};
use std::sync::Arc;
use uuid::Uuid;

const START: i64 = 1_800_000_000_000_000;
const ID: Uuid = Uuid::from_u128(1);
const FIFO: Fifo = Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: true };

struct Rig {
    store: Memory,
    clock: Arc<ManualClock>,
    queue: Queue,
}

impl Rig {
    /// A queue that holds one message.
    async fn new(switches: Switches, fifo: Option<Fifo>) -> Self {
        let clock = Arc::new(ManualClock::starting_at(START));
        let (resource, retention_seconds) = ("q".into(), 3600);
        let queue = Queue { resource, epoch: 1, retention_seconds, fifo, ..Queue::default() };
        let rig = Self { store: Memory::new(switches, clock.clone()), clock, queue };
        rig.store.provision(&rig.queue).await.unwrap();
        rig.ingest().await.unwrap();
        rig
    }

    async fn ingest(&self) -> qferry_contract::Result<()> {
        let message = Message::new(ID, "body".into(), self.queue.fifo.map(|_| "g".into()), START);
        self.store.ingest(&self.queue, &[Ingested { message, not_before: None }]).await
    }

    /// The messages are visible again at once.
    async fn claim(&self, uncounted: bool) -> Vec<Delivery> {
        let receive = Receive { max_messages: 10, visibility_seconds: 0, attempt_id: None };
        let claim = Claim { receives: vec![receive], uncounted, ..Claim::default() };
        self.store.claim(&self.queue, &claim).await.unwrap().deliveries.concat()
    }

    async fn receives(&self) -> u32 {
        self.claim(false).await[0].message.receives
    }
}

/// What `observe` sees with every switch on, and after `change`.
async fn compare<T>(
    fifo: Option<Fifo>,
    change: fn(&mut Switches),
    observe: impl AsyncFn(Rig) -> T,
) -> [T; 2] {
    let mut changed = Switches::all();
    change(&mut changed);
    [
        observe(Rig::new(Switches::all(), fifo).await).await,
        observe(Rig::new(changed, fifo).await).await,
    ]
}

#[test]
fn its_cards_are_valid_and_agree_with_its_traits() {
    let (all, mut library) = (Switches::all(), Library::built_in());
    let none = Switches { capabilities: Default::default(), ..all.clone() };
    for (name, switches) in [("all", all), ("none", none)] {
        let cards = [QueueType::Classic, QueueType::Fifo]
            .map(|it| library.add(switches.card(&format!("{name}-{it}"), it).unwrap()).unwrap());
        let store = Memory::new(switches, Arc::new(ManualClock::starting_at(START)));
        check_capabilities(&cards, &store).unwrap();
    }
}

#[tokio::test]
async fn a_write_to_a_removed_queue_is_fenced_or_vanishes() {
    let write = async |rig: Rig| {
        rig.store.retire(&rig.queue).await.unwrap();
        (rig.ingest().await.err().map(|error| error.kind), rig.store.row_counts().messages)
    };
    let seen = compare(None, |it| it.capabilities.rejects_stale_writes = false, write).await;
    assert_eq!(seen, [(Some(ErrorKind::Fenced), 0), (None, 0)]);
}

#[tokio::test]
async fn counts_can_lag_and_can_be_missing() {
    let count = async |rig: Rig| {
        rig.clock.advance(seconds(59));
        let early = rig.store.counts(&rig.queue).await.unwrap().visible;
        rig.clock.advance(seconds(1));
        [early, rig.store.counts(&rig.queue).await.unwrap().visible]
    };
    let seen = compare(None, |it| it.capabilities.count_lag_seconds = 60, count).await;
    assert_eq!(seen, [[Some(1), Some(1)], [Some(0), Some(1)]]);
    assert_eq!(compare(None, |it| it.counts.visible = false, count).await[1], [None, None]);
}

#[tokio::test]
async fn the_gateways_own_claims_can_count_as_receives() {
    let after_a_move = async |rig: Rig| (rig.claim(true).await.len(), rig.receives().await);
    let seen = compare(None, |it| it.capabilities.uncounted_claims = false, after_a_move).await;
    assert_eq!(seen, [(1, 1), (1, 2)]);
    let seen = compare(None, |it| it.capabilities.counts_receives = false, after_a_move).await;
    assert_eq!(seen, [(1, 1), (1, 0)]);
    let undone = async |rig: Rig| {
        let receipt = rig.claim(false).await.remove(0).receipt;
        let undo = [VisibilityChange { receipt, change: Change::Undeliver }];
        rig.store.change_visibility(&rig.queue, &undo).await.unwrap();
        rig.receives().await
    };
    assert_eq!(compare(None, |it| it.capabilities.undoes_receives = false, undone).await, [1, 2]);
}

#[tokio::test]
async fn a_repeated_copy_can_be_stored_again() {
    let again = async |rig: Rig| {
        rig.ingest().await.unwrap();
        rig.claim(false).await.iter().map(|it| it.message.id == ID).collect::<Vec<_>>()
    };
    let seen = compare(None, |it| it.capabilities.keys_by_message_id = false, again).await;
    assert_eq!(seen, [vec![true], vec![true, true]]);
    assert_eq!(compare(None, |it| it.capabilities.keeps_ids = false, again).await[1], [false; 2]);

    let on_fifo = async |rig: Rig| {
        let mut stored = Vec::new();
        for wait in [299, 2] {
            rig.clock.advance(seconds(wait));
            rig.ingest().await.unwrap();
            stored.push(rig.store.row_counts().messages);
        }
        stored
    };
    let seen = compare(Some(FIFO), |it| it.capabilities = Default::default(), on_fifo).await;
    assert_eq!(seen, [[1, 1], [1, 2]]);
}

#[tokio::test]
async fn a_hold_can_be_ignored() {
    let held = async |mut rig: Rig| {
        rig.queue.hold = Some(Arc::new(Hold::Everything));
        (
            rig.claim(false).await.len(),
            rig.store.handover().unwrap().take_over(&rig.queue, &[]).await.is_ok(),
        )
    };
    let seen = compare(Some(FIFO), |it| it.capabilities.holds_groups = false, held).await;
    assert_eq!(seen, [(0, true), (1, false)]);
}

#[tokio::test]
async fn an_older_receipt_can_have_no_effect() {
    let delete = async |rig: Rig| {
        let receipt = rig.claim(false).await.remove(0).receipt;
        rig.claim(false).await;
        let delete = [Settlement { receipt, disposal: Disposal::DeleteEvenIfSuperseded }];
        rig.store.settle(&rig.queue, &delete).await.unwrap()[0]
    };
    let seen = compare(None, |it| it.stale_detected = false, delete).await;
    assert_eq!(seen, [Verdict::Done, Verdict::Superseded]);
}

#[tokio::test]
async fn the_backend_can_dead_letter_by_itself() {
    let second_receive = async |rig: Rig| {
        let dead = Queue { resource: "dead".into(), ..rig.queue.clone() };
        let native_redrive = Some(NativeRedrive { target: "dead".into(), max_receives: 1 });
        rig.store.provision(&dead).await.unwrap();
        rig.store.provision(&Queue { native_redrive, ..rig.queue.clone() }).await.unwrap();
        rig.claim(false).await;
        (rig.claim(false).await.len(), rig.store.counts(&dead).await.unwrap().visible)
    };
    let seen = compare(None, |it| it.dead_letters = DeadLetterMode::Native, second_receive).await;
    assert_eq!(seen, [(1, Some(0)), (0, Some(1))]);
}

#[tokio::test]
async fn a_claim_can_miss_but_only_so_often_in_a_row() {
    let longest_run = async |rig: Rig| {
        let (mut run, mut longest) = (0, 0);
        for _ in 0..1000 {
            run = if rig.claim(false).await.is_empty() { run + 1 } else { 0 };
            longest = run.max(longest);
        }
        longest
    };
    let seen = compare(None, |it| it.capabilities.empty_claim_repeats = 2, longest_run).await;
    assert_eq!(seen, [0, 2]);
}
