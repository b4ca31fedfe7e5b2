//! What every action knows about its request, and how it finds its queue.

use crate::state::Sqs;
use qferry_contract::ErrorKind;
use qferry_engine::queue::LiveQueue;
use qferry_rules::caller::Caller;
use qferry_rules::error::{ApiError, Code, Result, missing};
use qferry_rules::names::no_queue;
use std::sync::Arc;

pub struct Call<'a> {
    pub sqs: &'a Sqs,
    pub caller: Caller,
    /// The action's name in rules and policies: a batch goes by its single form.
    pub permission: &'static str,
    /// What the URLs in an answer start with.
    pub base_url: &'a str,
    /// The request's path, which stands in for a missing `QueueUrl`.
    pub path: &'a str,
    /// The request's `X-Amzn-Trace-Id`.
    pub trace_header: Option<&'a str>,
}

impl Call<'_> {
    /// A call that came through the admin listener.
    pub fn by_operator<'a>(sqs: &'a Sqs, permission: &'static str) -> Call<'a> {
        let caller = Caller::operator();
        Call { sqs, caller, permission, base_url: "", path: "/", trace_header: None }
    }

    pub fn url_of(&self, queue: &str) -> String {
        format!("{}/{}/{queue}", self.base_url, self.sqs.catalog.account.id)
    }

    fn name_in<'a>(&'a self, url: Option<&'a str>) -> Result<&'a str> {
        let url = url.filter(|url| !url.is_empty()).or(Some(self.path).filter(|path| *path != "/"));
        self.sqs.catalog.account.name_in_url(url.ok_or_else(|| missing("QueueUrl"))?)
    }

    pub fn authorize(&self, action: &str, name: &str, queue: Option<&LiveQueue>) -> Result<()> {
        let policy = queue.and_then(|queue| queue.attributes.policy.as_ref());
        self.sqs.access.authorize(&self.caller, action, name, policy)
    }

    /// Only a caller who could use the queue learns that it does not exist.
    fn admit(&self, name: &str, found: Option<Arc<LiveQueue>>) -> Result<Arc<LiveQueue>> {
        self.authorize(self.permission, name, found.as_deref())?;
        found.ok_or_else(|| no_queue(format!("{name:?}")))
    }

    /// The queue as the control store has it now, if the caller may make this call on it.
    pub async fn queue_named(&self, name: &str) -> Result<Arc<LiveQueue>> {
        self.admit(name, self.sqs.catalog.fresh(name).await?)
    }

    pub async fn queue_at(&self, url: Option<&str>) -> Result<Arc<LiveQueue>> {
        self.queue_named(self.name_in(url)?).await
    }

    /// Does `work` on the cached queue, and again on a fresh one if the backend says that the
    /// cached one is out of date.
    pub async fn on_queue<T, F: Future<Output = Result<T>>>(
        &self,
        url: Option<&str>,
        work: impl Fn(Arc<LiveQueue>) -> F,
    ) -> Result<T> {
        let name = self.name_in(url)?;
        let mut queue = self.admit(name, self.sqs.catalog.cached(name).await?)?;
        loop {
            let seen = (queue.record.incarnation, queue.record.version);
            match work(queue).await {
                Err(error) if error.code == Code::of(ErrorKind::Fenced) => {
                    queue = Box::pin(self.queue_named(name)).await?;
                    if (queue.record.incarnation, queue.record.version) == seen {
                        return Err(lost_resource(&queue));
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

/// The control store has the queue and its backend does not, as after a partial restore.
fn lost_resource(queue: &LiveQueue) -> ApiError {
    let (name, backend) = (&queue.record.name, &queue.placement.backend);
    tracing::error!(queue = name, backend, "the backend has lost this queue; restore or delete it");
    Code::Internal.because(format!("The store no longer has {name}. The gateway's log says more."))
}
