//! One run of a replica's process: all its tasks, which stop and go on together.

use crate::coverage::Event;
use crate::draw::one_of;
use crate::observer::Observer;
use futures::FutureExt;
use parking_lot::Mutex;
use qferry_contract::random;
use qferry_contract::tasks::{self, Supervisor, Task};
use rand::seq::SliceRandom;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

#[derive(Clone)]
pub struct Process(Arc<State>);

struct State {
    observer: Arc<Observer>,
    span: Span,
    status: Mutex<Status>,
    ended: CancellationToken,
}

enum Status {
    Running,
    /// It will pause for this long, once it has polled this many more tasks. The count begins when a
    /// request arrives.
    AboutToPause(Duration, Option<u32>),
    /// With the tasks that have been woken meanwhile.
    Paused(Vec<Waker>),
    /// Its tasks are never polled again. They are not dropped either, since a killed process runs
    /// no destructor.
    Ended,
}

impl Process {
    pub fn new(observer: &Arc<Observer>, replica: usize) -> Self {
        let span = tracing::info_span!(parent: None, "replica", n = replica);
        let (status, ended) = (Mutex::new(Status::Running), CancellationToken::new());
        Self(Arc::new(State { observer: Arc::clone(observer), span, status, ended }))
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tasks::spawn_under(Arc::new(self.clone()), Box::pin(task));
    }

    pub fn crash(&self) {
        self.0.observer.note(Event::Crash);
        self.0.span.in_scope(|| tracing::info!("FAULT: it crashes"));
        self.end();
    }

    pub fn end(&self) {
        *self.0.status.lock() = Status::Ended;
        self.0.ended.cancel();
    }

    pub fn ended(&self) -> &CancellationToken {
        &self.0.ended
    }

    /// Time goes on meanwhile. It does nothing to a process that is paused already.
    pub fn pause(&self, length: Duration) {
        match &mut *self.0.status.lock() {
            status @ (Status::Running | Status::AboutToPause(..)) => {
                *status = Status::Paused(Vec::new())
            }
            _ => return,
        }
        self.0.observer.note(Event::Pause);
        self.0.observer.disturbed_for(length);
        self.0.span.in_scope(|| tracing::info!("FAULT: it pauses for {length:?}"));
        let process = self.clone();
        #[expect(clippy::disallowed_methods, reason = "this must run while the replica does not")]
        tokio::spawn(tokio::time::sleep(length).map(move |()| process.resume()));
    }

    /// A pause at a random time nearly always finds the process idle. This one finds it between two
    /// steps of a request.
    pub fn pause_in_next_request(&self, length: Duration) {
        if let status @ Status::Running = &mut *self.0.status.lock() {
            *status = Status::AboutToPause(length, None);
        }
    }

    pub fn request_arrives(&self) {
        if let Status::AboutToPause(_, polls @ None) = &mut *self.0.status.lock() {
            *polls = Some(one_of([1, 1, 1, 2, 3, 4]));
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(*self.0.status.lock(), Status::Paused(_))
    }

    fn resume(&self) {
        let mut status = self.0.status.lock();
        if let Status::Paused(woken) = &mut *status {
            // A real scheduler does not run them in the order in which their timers fell due.
            random::with(|rng| woken.shuffle(rng));
            woken.drain(..).for_each(Waker::wake);
            *status = Status::Running;
            self.0.span.in_scope(|| tracing::info!("it goes on"));
        }
    }

    fn may_run(&self, cx: &Context<'_>) -> bool {
        let mut status = self.0.status.lock();
        match &mut *status {
            Status::Running | Status::AboutToPause(_, None) => true,
            Status::AboutToPause(_, Some(polls @ 1..)) => {
                *polls -= 1;
                true
            }
            &mut Status::AboutToPause(length, Some(0)) => {
                drop(status);
                self.pause(length);
                self.may_run(cx)
            }
            Status::Paused(woken) => {
                woken.push(cx.waker().clone());
                false
            }
            Status::Ended => false,
        }
    }
}

impl Supervisor for Process {
    fn wrap(&self, task: Task) -> Task {
        let (process, mut task) = (self.clone(), AssertUnwindSafe(task).catch_unwind());
        let supervised = poll_fn(move |cx| match process.may_run(cx) {
            true => task.poll_unpin(cx).map(|ended| {
                if ended.is_err() {
                    process.0.observer.problem("a task of a replica panicked".into());
                }
            }),
            false => Poll::Pending,
        });
        Box::pin(supervised.instrument(self.0.span.clone()))
    }
}
