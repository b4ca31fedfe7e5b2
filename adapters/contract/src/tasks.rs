//! Starting a replica's tasks. The simulator pauses and crashes a replica through this.

use std::pin::Pin;
use std::sync::Arc;
use tokio::sync::oneshot;

pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Wraps every task that a supervised task starts, and every task that those start.
pub trait Supervisor: Send + Sync + 'static {
    fn wrap(&self, task: Task) -> Task;
}

tokio::task_local! {
    static SUPERVISOR: Arc<dyn Supervisor>;
}

/// Starts a task, under the current task's supervisor if that has one.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    match SUPERVISOR.try_with(Arc::clone) {
        Ok(supervisor) => spawn_under(supervisor, Box::pin(task)),
        Err(_) => drop(tokio::spawn(task)),
    }
}

pub fn spawn_under(supervisor: Arc<dyn Supervisor>, task: Task) {
    let wrapped = supervisor.wrap(task);
    tokio::spawn(SUPERVISOR.scope(supervisor, wrapped));
}

/// Runs `work` in a task of its own, so that it goes on if the caller stops waiting.
/// `None` if that task was ended first.
pub async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let (reply, answer) = oneshot::channel();
    spawn(async move { drop(reply.send(work.await)) });
    answer.await.ok()
}
