//! The queues, topics and messages that a call is about.
//!
//! Only the code that serves a call knows them, and only its listener writes its record. They are
//! collected for the call's task, so the layers in between need not pass them along.

use parking_lot::Mutex;
use qferry_rules::accounts::{Accounts, FullName};
use std::collections::BTreeSet;
use std::sync::Arc;
use uuid::Uuid;

tokio::task_local! {
    static CURRENT: Subjects;
}

#[derive(Clone, Default)]
pub struct Subjects(Arc<Mutex<Noted>>);

#[derive(Default)]
struct Noted {
    queues: BTreeSet<FullName>,
    topics: BTreeSet<FullName>,
    function_arns: BTreeSet<String>,
    message_ids: Vec<Uuid>,
    variant: Option<&'static str>,
}

impl Subjects {
    /// Those of the call in progress, for work that outlasts its handler.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Runs `call`, and collects what it notes.
    pub fn collect<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), call)
    }

    pub fn arns(&self, accounts: &Accounts) -> Vec<String> {
        let noted = self.0.lock();
        let queues = noted.queues.iter().map(|name| accounts.of(name).arn(name.short()));
        let topics = noted.topics.iter().map(|name| accounts.of(name).topic_arn(name.short()));
        queues.chain(topics).chain(noted.function_arns.iter().cloned()).collect()
    }

    pub fn variant(&self) -> Option<&'static str> {
        self.0.lock().variant
    }

    pub fn take_message_ids(&self) -> Vec<Uuid> {
        std::mem::take(&mut self.0.lock().message_ids)
    }
}

/// Outside a call, this does nothing.
fn note(add: impl FnOnce(&mut Noted)) {
    let _ = CURRENT.try_with(|subjects| add(&mut subjects.0.lock()));
}

pub fn note_queue(name: &FullName) {
    note(|noted| noted.queues.extend([name.clone()]));
}

pub fn note_topic(name: &FullName) {
    note(|noted| noted.topics.extend([name.clone()]));
}

pub fn note_function(arn: &str) {
    note(|noted| noted.function_arns.extend([arn.into()]));
}

pub fn note_messages(ids: impl IntoIterator<Item = Uuid>) {
    note(|noted| noted.message_ids.extend(ids));
}

/// For a route whose body decides what it does, such as whether it is a dry run.
pub fn note_variant(name: &'static str) {
    note(|noted| noted.variant = Some(name));
}
