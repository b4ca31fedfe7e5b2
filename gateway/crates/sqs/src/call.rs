//! What every action knows about its request, and how it finds its queue.

use crate::state::Sqs;
use qferry_contract::ErrorKind;
use qferry_engine::audit;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::{Account, FullName};
use qferry_rules::caller::Caller;
use qferry_rules::error::{ApiError, Code, Result, missing};
use qferry_rules::names::no_queue;
use qferry_rules::names::split_url;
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

    pub fn url_of(&self, queue: &FullName) -> String {
        format!("{}/{}/{}", self.base_url, self.sqs.catalog.accounts.of(queue).id, queue.short())
    }

    /// The account and the region of a call that names no account.
    pub fn own_account(&self) -> Result<&Account> {
        Ok(self.caller.namespace(&self.sqs.catalog.accounts)?)
    }

    /// The queue `name` of the account `owner`, or of the caller's own, in the call's region.
    pub fn name_in(&self, owner: Option<&str>, name: &str) -> Result<FullName> {
        let account = match owner {
            Some(id) => self
                .sqs
                .catalog
                .accounts
                .find(id, self.caller.region.as_deref())
                .map_err(no_queue)?,
            None => self.own_account()?,
        };
        account.queue(name).map_err(|_| no_queue(format!("{name:?}")))
    }

    fn name_at(&self, url: Option<&str>) -> Result<FullName> {
        let url = url.filter(|url| !url.is_empty()).or(Some(self.path).filter(|path| *path != "/"));
        let url = url.ok_or_else(|| missing("QueueUrl"))?;
        // The admin listener has no signature to take a region from, so it may give an ARN.
        if self.caller.is_operator && url.starts_with("arn:") {
            return self.sqs.catalog.accounts.queue(url);
        }
        split_url(url).and_then(|(owner, name)| self.name_in(owner, name))
    }

    pub fn authorize(
        &self,
        action: &str,
        name: &FullName,
        queue: Option<&LiveQueue>,
    ) -> Result<()> {
        audit::note_queue(name);
        let policy = queue.and_then(|queue| queue.attributes.policy.as_ref());
        let account = self.sqs.catalog.accounts.of(name);
        self.sqs.access.load().authorize(&self.caller, action, &account, name.short(), policy)
    }

    /// Only a caller who could use the queue learns that it does not exist.
    fn admit(&self, name: &FullName, found: Option<Arc<LiveQueue>>) -> Result<Arc<LiveQueue>> {
        self.authorize(self.permission, name, found.as_deref())?;
        found.ok_or_else(|| no_queue(format!("{:?}", name.short())))
    }

    /// The queue as the control store has it now, if the caller may make this call on it.
    pub async fn queue_named(&self, name: &FullName) -> Result<Arc<LiveQueue>> {
        self.admit(name, self.sqs.catalog.fresh(name).await?)
    }

    pub async fn queue_at(&self, url: Option<&str>) -> Result<Arc<LiveQueue>> {
        self.queue_named(&self.name_at(url)?).await
    }

    /// Does `work` on the cached queue, and again on a fresh one if the backend says that the
    /// cached one is out of date.
    pub async fn on_queue<T, F: Future<Output = Result<T>>>(
        &self,
        url: Option<&str>,
        work: impl Fn(Arc<LiveQueue>) -> F,
    ) -> Result<T> {
        let name = &self.name_at(url)?;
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
    tracing::error!(queue = %name, backend, "the backend has lost this queue; restore or delete it");
    Code::Internal.because(format!("The store no longer has {name}. The gateway's log says more."))
}
