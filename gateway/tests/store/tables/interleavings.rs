//! One replica's call is held before each of its requests in turn, while another's runs whole.
//!
//! Whatever the two then answer and leave behind must be what one of the two plain orders gives.

use super::bench::Bench;
use super::watched::{Hold, Watched};
use crate::rig::{AS_AWS, Rig, bodies, claim_of, outgoing, redriving};
use qferry_contract::{
    Change, Claim, Delivery, Disposal, ErrorKind, Fifo, Queue, Result, Settlement, Verdict,
    VisibilityChange, seconds,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Send,
    /// The same deduplication id as `Send`, in another group.
    SendElsewhere,
    Receive,
    /// With an attempt id.
    Attempt,
    Delete,
    Release,
    DeadLetter,
    Purge,
    Retire,
    RetireDeadLetters,
    Sweep,
}

use Call::*;

const CALLS: [Call; 11] = [
    Send,
    SendElsewhere,
    Receive,
    Attempt,
    Delete,
    Release,
    DeadLetter,
    Purge,
    Retire,
    RetireDeadLetters,
    Sweep,
];

/// What has become of the one message that was sent and received before the two calls.
#[derive(Clone, Copy, Debug)]
enum Start {
    InFlight,
    VisibleAgain,
    /// So long ago that the sweep will remove its markers and its group.
    Deleted,
}

/// The emulators are slow, so they get one race for each kind of condition that a commit has.
const ON_EMULATORS: [(Start, Call, Call); 6] = [
    (Start::VisibleAgain, Receive, Receive),
    (Start::InFlight, Send, SendElsewhere),
    (Start::InFlight, Delete, Send),
    (Start::InFlight, Delete, Delete),
    (Start::VisibleAgain, DeadLetter, RetireDeadLetters),
    (Start::Deleted, Sweep, Send),
];

struct Scene {
    queue: Queue,
    dead: Queue,
    first: Delivery,
}

impl Scene {
    async fn new(rig: &mut Rig, fifo: Option<Fifo>, start: Start) -> Self {
        let (queue, dead) = (rig.queue(fifo).await, rig.queue(fifo).await);
        let is_deleted = matches!(start, Start::Deleted);
        rig.send(&queue, if is_deleted { "g:new" } else { "g:old" }).await;
        let first = rig.receive(&queue, 1).await;
        match start {
            Start::InFlight => {}
            Start::VisibleAgain => rig.advance(seconds(31)).await,
            Start::Deleted => {
                rig.delete(&queue, &first).await;
                rig.advance(seconds(301)).await;
            }
        }
        Self { queue, dead, first: first[0].clone() }
    }

    /// What the call achieved. On a queue that has gone, that is nothing.
    async fn make(&self, call: Call, rig: &Rig) -> String {
        match self.try_to_make(call, rig).await {
            Err(error) if error.kind == ErrorKind::Fenced => String::new(),
            outcome => outcome.unwrap(),
        }
    }

    async fn try_to_make(&self, call: Call, rig: &Rig) -> Result<String> {
        let (store, queue, receipt) = (&rig.store, &self.queue, self.first.receipt.clone());
        let done = |all: Vec<Verdict>| if all == [Verdict::Done] { "done" } else { "" }.to_owned();
        let receive = async |claim: Claim| {
            let claimed = store.claim(queue, &claim).await?;
            let dead = "dead".repeat(claimed.dead_lettered.len());
            Ok(bodies(&claimed.deliveries[0]) + &dead + &bodies(&claimed.overdue).to_uppercase())
        };
        let nothing = |()| String::new();
        match call {
            Send | SendElsewhere => {
                let message = outgoing(queue, if call == Send { "g:new" } else { "h:new" });
                store.send(queue, &[message]).await?.remove(0).map(|_| "sent".into())
            }
            Receive => receive(claim_of(1)).await,
            Attempt => {
                let mut claim = claim_of(1);
                claim.receives[0].attempt_id = queue.fifo.map(|_| format!("{:p}", rig));
                receive(claim).await
            }
            DeadLetter => {
                receive(Claim { receives: claim_of(1).receives, ..redriving(1, Some(&self.dead)) })
                    .await
            }
            Delete => {
                let settlement = Settlement { receipt, disposal: Disposal::Delete };
                store.settle(queue, &[settlement]).await.map(done)
            }
            Release => {
                let change = VisibilityChange { receipt, change: Change::HideFor(0) };
                store.change_visibility(queue, &[change]).await.map(done)
            }
            Purge => store.purge(queue).await.map(nothing),
            Retire => store.retire(queue).await.map(nothing),
            RetireDeadLetters => store.retire(&self.dead).await.map(nothing),
            Sweep => store.maintain().await.map(|_| String::new()),
        }
    }

    /// The messages that the two queues still hold, with their receive counts. It removes both.
    async fn end(self, rig: &mut Rig) -> [Vec<(String, u32)>; 2] {
        rig.advance(seconds(31)).await;
        let mut left = [Vec::new(), Vec::new()];
        for (queue, left) in [self.queue, self.dead].iter().zip(&mut left) {
            let claimed = rig.store.claim(queue, &claim_of(10)).await.unwrap_or_default();
            let found = claimed.deliveries.concat();
            left.extend(found.chunks(1).map(|it| (bodies(it), it[0].message.receives)));
            left.sort();
            rig.store.retire(queue).await.unwrap();
        }
        left
    }
}

/// Says whether `slow` was held. If not, it had ended before `quick` began.
async fn overtake(
    watched: &Watched,
    hold: Option<Hold>,
    slow: impl Future<Output = String>,
    quick: impl Future<Output = String>,
) -> ([String; 2], bool) {
    *watched.hold.lock() = hold;
    let mut slow = std::pin::pin!(slow);
    tokio::select! {
        answer = &mut slow => {
            *watched.hold.lock() = None;
            ([answer, quick.await], false)
        }
        () = watched.is_holding.notified() => {
            let answer = quick.await;
            watched.release.notify_one();
            ([slow.await, answer], true)
        }
    }
}

pub async fn two_calls_end_as_if_one_had_come_first(bench: Bench) {
    let ((mut one, watched), (other, _)) = (bench.replica().await, bench.replica().await);
    let starts = [Start::InFlight, Start::VisibleAgain, Start::Deleted].into_iter();
    let all = starts.flat_map(|start| CALLS.map(|slow| CALLS.map(|quick| (start, slow, quick))));
    let is_thorough = bench.memory.is_some();
    let races: Vec<_> = if is_thorough { all.flatten().collect() } else { ON_EMULATORS.into() };
    let mut interleavings = 0;
    for (fifo, &(start, slow, quick)) in
        [None, Some(AS_AWS)].into_iter().flat_map(|fifo| races.iter().map(move |it| (fifo, it)))
    {
        let mut play = async |hold| {
            let scene = Scene::new(&mut one, fifo, start).await;
            let (slow, quick) =
                (Box::pin(scene.make(slow, &one)), Box::pin(scene.make(quick, &other)));
            let (answers, was_held) = overtake(&watched, hold, slow, quick).await;
            ((answers, scene.end(&mut one).await), was_held)
        };
        let plain = [play(None).await.0, play(Some(Hold::After(0))).await.0];
        let holds = (1..).map(Hold::After).take_while(|_| is_thorough).chain([Hold::FirstCommit]);
        for hold in holds {
            let (outcome, was_held) = play(Some(hold)).await;
            if !was_held {
                break;
            }
            interleavings += 1;
            assert!(
                plain.contains(&outcome),
                "{fifo:?}, {start:?}: {slow:?} is held at {hold:?} for {quick:?}, which gives \
                 {outcome:?} and none of {plain:?}"
            );
        }
    }
    println!("{interleavings} interleavings");
    assert!(interleavings >= races.len(), "too few calls were held");
    // This also finds what a late call has written to a retired queue.
    one.advance(seconds(60)).await;
    one.sweep().await;
    if let Some(memory) = &bench.memory {
        assert_eq!(memory.names().len(), 1, "only the stamp is left: {:?}", memory.names());
    }
}
