//! A case: its name, its claim, and the queues that it applies to.

use super::context::Context;
use super::finding::Finding;
use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use qferry_profiles::{Card, QueueType};

type Body = Box<dyn Fn(Context) -> BoxFuture<'static, Result<Finding>> + Send + Sync>;

pub struct Case {
    /// `feature/case`. The same name means the same question on every card.
    pub name: &'static str,
    pub claim: &'static str,
    /// It mostly waits, so it does not count towards the limit on cases that run at once.
    pub lengthy: bool,
    only: Option<QueueType>,
    body: Body,
}

impl Case {
    pub fn new<F>(name: &'static str, body: fn(Context) -> F, claim: &'static str) -> Self
    where
        F: Future<Output = Result<Finding>> + Send + 'static,
    {
        let body: Body = Box::new(move |context| body(context).boxed());
        Self { name, claim, lengthy: false, only: None, body }
    }

    pub fn fifo(self) -> Self {
        Self { only: Some(QueueType::Fifo), ..self }
    }

    pub fn classic(self) -> Self {
        Self { only: Some(QueueType::Classic), ..self }
    }

    pub fn lengthy(self) -> Self {
        Self { lengthy: true, ..self }
    }

    pub fn applies_to(&self, card: &Card) -> bool {
        self.only.is_none_or(|only| only == card.queue_type)
    }

    pub fn start(&self, context: Context) -> BoxFuture<'static, Result<Finding>> {
        (self.body)(context)
    }
}
