//! Calls on one Firestore or Spanner database.

use crate::connection::{Connection, operation};
use crate::error::classify;
use qferry_contract::timing::CALL_LIMIT;
use qferry_contract::{Error, ErrorKind, Objection, Result, random};
use rand::RngExt;
use std::time::Duration;
use tonic::{Code, Request, Status};

/// The longest pause before each repeat of a request that was aborted.
const PAUSES_MS: [u64; 8] = [4, 8, 16, 32, 64, 128, 256, 512];

/// What the service answered. The outer `Result` around it fails if nothing could be sent.
pub type Answer<T> = std::result::Result<T, Status>;

pub struct Database {
    pub connection: Connection,
    /// `projects/…/databases/<id>`.
    pub name: String,
    /// The role that has the permissions to serve queues.
    pub role: &'static str,
}

impl Database {
    /// `method` and `route` are as in [`Connection::call`].
    pub async fn unary<In, Out>(
        &self,
        method: &'static str,
        route: &str,
        message: In,
    ) -> Result<Answer<Out>>
    where
        In: prost::Message + Clone + 'static,
        Out: prost::Message + Default + 'static,
    {
        self.until_not_aborted(route, message, |it| self.connection.send(method, it)).await
    }

    /// For a method that answers with a stream. The request must limit how long that is.
    pub async fn streamed<In, Out>(
        &self,
        method: &'static str,
        route: &str,
        message: In,
    ) -> Result<Answer<Vec<Out>>>
    where
        In: prost::Message + Clone + 'static,
        Out: prost::Message + Default + 'static,
    {
        self.until_not_aborted(route, message, |it| self.connection.collect(method, it)).await
    }

    /// Both services abort a request that meets another's locks, and ask the client to repeat it.
    /// It had no effect, and each commit carries its own conditions, so the same request will do.
    async fn until_not_aborted<In: Clone, Out, F: Future<Output = Answer<Out>>>(
        &self,
        route: &str,
        message: In,
        send: impl Fn(Request<In>) -> F,
    ) -> Result<Answer<Out>> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let mut request = self.connection.request(route, message.clone()).await?;
            // So the service too gives up on a request that the gateway no longer waits for.
            request.set_timeout(CALL_LIMIT);
            if let Ok(name) = self.name.parse() {
                request.metadata_mut().insert("google-cloud-resource-prefix", name);
            }
            match (send(request).await, pauses.next()) {
                (Err(status), Some(longest)) if status.code() == Code::Aborted => {
                    let pause = random::with(|it| it.random_range(longest / 2..=longest));
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
                (answer, _) => return Ok(answer),
            }
        }
    }

    /// What a status means if `method` writes.
    pub fn write_error(&self, method: &'static str, status: &Status) -> Error {
        let (name, said) = (&self.name, status.message());
        match status.code() {
            Code::Aborted => Error::new(ErrorKind::Conflict, format!("aborted: {said}")),
            // This is never about one queue, so it must not count as `Fenced`.
            Code::NotFound => Error::new(
                ErrorKind::Failed,
                format!("the database {name} does not exist, or lacks qferry's tables: {said}"),
            ),
            Code::PermissionDenied => Error::new(
                ErrorKind::Failed,
                format!(
                    "a permission for {} on {name} is missing, which {} has: {said}",
                    operation(method),
                    self.role
                ),
            ),
            _ => classify(operation(method), status),
        }
    }

    pub fn read_error(&self, method: &'static str, status: &Status) -> Error {
        Error { may_have_happened: false, ..self.write_error(method, status) }
    }
}

/// An objection to a key that is not the id of an instance or a database.
pub fn check_id(key: &str, id: &str) -> Option<Objection> {
    let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-_".contains(&it);
    let rule = "must be an id of a-z, 0-9, - and _, without the project";
    (id.is_empty() || !id.bytes().all(is_plain)).then(|| Objection::to(key, rule))
}
