//! Requests in a session, which is replaced when Spanner has dropped it.

use crate::values::{joined, key_set, list};
use googleapis_tonic_google_spanner_v1::google::spanner::v1 as proto;
use proto::transaction_options::{Mode, ReadWrite};
use proto::{ExecuteSqlRequest, Mutation, TransactionOptions};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::Commit;
use qferry_google::{Answer, Database};
use tokio::sync::Mutex;
use tonic::{Code, Status};

const COMMIT: &str = "/google.spanner.v1.Spanner/Commit";
const CREATE_SESSION: &str = "/google.spanner.v1.Spanner/CreateSession";
const QUERY: &str = "/google.spanner.v1.Spanner/ExecuteStreamingSql";
const READ: &str = "/google.spanner.v1.Spanner/StreamingRead";

/// How many sessions one request tries.
const SESSIONS: usize = 3;

pub struct Spanner {
    pub database: Database,
    /// Starts the name of each table and index.
    pub prefix: String,
    /// A multiplexed session, which serves any number of requests at once.
    session: Mutex<Option<String>>,
}

impl Spanner {
    pub fn new(database: Database, prefix: &str) -> Self {
        Self { database, prefix: prefix.into(), session: Mutex::default() }
    }

    pub fn documents(&self) -> String {
        format!("{}_documents", self.prefix)
    }

    pub fn versions(&self) -> String {
        format!("{}_versions", self.prefix)
    }

    /// The current session, or a new one if the current one is `gone`.
    async fn session(&self, gone: Option<&str>) -> Result<String> {
        let mut current = self.session.lock().await;
        if let Some(name) = current.as_deref().filter(|name| Some(*name) != gone) {
            return Ok(name.into());
        }
        let database = self.database.name.clone();
        let route = format!("database={database}");
        let session = Some(proto::Session { multiplexed: true, ..proto::Session::default() });
        let request = proto::CreateSessionRequest { database, session };
        let answer = self.database.unary(CREATE_SESSION, &route, request).await?;
        let created: proto::Session =
            answer.map_err(|status| self.database.read_error(CREATE_SESSION, &status))?;
        Ok(current.insert(created.name).clone())
    }

    /// A request in a session that has gone had no effect, so it is sent again in a new one.
    async fn in_session<T, F: Future<Output = Result<Answer<T>>>>(
        &self,
        send: impl Fn(String, String) -> F,
    ) -> Result<Answer<T>> {
        let mut gone = None;
        for _ in 0..SESSIONS {
            let session = self.session(gone.as_deref()).await?;
            match send(format!("session={session}"), session.clone()).await? {
                Err(status) if is_about(&status, "Session") => gone = Some(session),
                answer => return Ok(answer),
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "Spanner keeps dropping new sessions"))
    }

    /// The values of the named rows, row after row. Like each query, it is a strong read that takes
    /// no lock, and is streamed because a single answer may hold only 10 MiB.
    pub async fn read(&self, names: &[String], columns: &[&str]) -> Result<Vec<String>> {
        let request = &proto::ReadRequest {
            table: self.documents(),
            columns: columns.iter().copied().map(String::from).collect(),
            key_set: key_set(names.iter().map(|name| list([name])).collect()),
            ..proto::ReadRequest::default()
        };
        let answer = self.in_session(|route, session| async move {
            let request = proto::ReadRequest { session, ..request.clone() };
            self.database.streamed(READ, &route, request).await
        });
        answer.await?.map(joined).map_err(|status| self.database.read_error(READ, &status))
    }

    pub async fn query(&self, request: &ExecuteSqlRequest) -> Result<Vec<String>> {
        let answer = self.in_session(|route, session| async move {
            let request = ExecuteSqlRequest { session, ..request.clone() };
            self.database.streamed(QUERY, &route, request).await
        });
        answer.await?.map(joined).map_err(|status| self.database.read_error(QUERY, &status))
    }

    /// One request begins and ends the transaction, so no lock is held while the gateway is away.
    pub async fn commit_mutations(&self, mutations: &[Mutation]) -> Result<Commit> {
        let answer = self.in_session(|route, session| async move {
            let mode = Some(Mode::ReadWrite(ReadWrite::default()));
            let options = TransactionOptions { mode, ..TransactionOptions::default() };
            let request = proto::CommitRequest {
                session,
                mutations: mutations.to_vec(),
                transaction: Some(proto::commit_request::Transaction::SingleUseTransaction(
                    options,
                )),
                ..proto::CommitRequest::default()
            };
            self.database.unary(COMMIT, &route, request).await
        });
        match answer.await? {
            Ok(proto::CommitResponse { multiplexed_session_retry: None, .. }) => {
                Ok(Commit::Applied)
            }
            // A precommit token says that the commit is not done, and a transaction of one request
            // has no id by which to finish it.
            Ok(_) => {
                let message = "Spanner answered a commit with a precommit token";
                Err(Error::new(ErrorKind::Unavailable, message).with_unknown_effect())
            }
            Err(status) if is_about_a_row(&status) => Ok(Commit::Lost),
            Err(status) => Err(self.database.write_error(COMMIT, &status)),
        }
    }
}

/// Whatever is missing, the code is the same. Google's clients also go by these words.
fn is_about(status: &Status, missing: &str) -> bool {
    status.code() == Code::NotFound && status.message().contains(&format!("{missing} not found"))
}

fn is_about_a_row(status: &Status) -> bool {
    let others = ["Instance", "Database", "Table", "Column"];
    matches!(status.code(), Code::AlreadyExists | Code::NotFound)
        && !others.iter().any(|missing| is_about(status, missing))
}
