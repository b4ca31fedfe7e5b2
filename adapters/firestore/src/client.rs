//! Requests on the one collection that holds all of a prefix's queues.

use googleapis_tonic_google_firestore_v1::google::firestore::v1 as proto;
use prost_types::Timestamp;
use proto::batch_get_documents_request::ConsistencySelector;
use proto::{Document, DocumentMask, StructuredQuery, batch_get_documents_response};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::Commit;
use qferry_google::{Answer, Database};
use tonic::{Code, Status};

const BATCH_GET: &str = "/google.firestore.v1.Firestore/BatchGetDocuments";
const COMMIT: &str = "/google.firestore.v1.Firestore/Commit";
const COUNT: &str = "/google.firestore.v1.Firestore/RunAggregationQuery";
pub const QUERY: &str = "/google.firestore.v1.Firestore/RunQuery";

pub struct Firestore {
    pub database: Database,
    /// Indexes belong to a collection and take minutes to build, so queues cannot have one each.
    pub collection: String,
}

/// Documents, and the time of which they are a snapshot.
pub struct Snapshot {
    pub documents: Vec<Document>,
    pub time: Option<Timestamp>,
}

impl Firestore {
    fn parent(&self) -> String {
        format!("{}/documents", self.database.name)
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.parent(), self.collection)
    }

    pub async fn batch_get(
        &self,
        paths: Vec<String>,
        mask: Option<DocumentMask>,
        at: Option<Timestamp>,
    ) -> Result<Snapshot> {
        let (database, asked) = (&self.database, paths.len());
        let request = proto::BatchGetDocumentsRequest {
            database: database.name.clone(),
            documents: paths,
            mask,
            consistency_selector: at.map(ConsistencySelector::ReadTime),
        };
        let route = format!("database={}", database.name);
        let answer = database.streamed(BATCH_GET, &route, request).await?;
        let parts: Vec<proto::BatchGetDocumentsResponse> =
            answer.map_err(|status| database.read_error(BATCH_GET, &status))?;
        // A document counts as missing only if Firestore says so.
        if parts.iter().filter(|part| part.result.is_some()).count() < asked {
            return Err(Error::new(ErrorKind::Unavailable, "Firestore's answer was incomplete"));
        }
        let time = parts.last().and_then(|part| part.read_time);
        let found = |part: proto::BatchGetDocumentsResponse| match part.result? {
            batch_get_documents_response::Result::Found(document) => Some(document),
            batch_get_documents_response::Result::Missing(_) => None,
        };
        Ok(Snapshot { documents: parts.into_iter().filter_map(found).collect(), time })
    }

    pub async fn run_query(&self, query: StructuredQuery) -> Result<Answer<Snapshot>> {
        let query_type = Some(proto::run_query_request::QueryType::StructuredQuery(query));
        let request =
            proto::RunQueryRequest { parent: self.parent(), query_type, ..Default::default() };
        let route = format!("parent={}", request.parent);
        let answer = self.database.streamed(QUERY, &route, request).await?;
        Ok(answer.map(|parts: Vec<proto::RunQueryResponse>| Snapshot {
            time: parts.last().and_then(|part| part.read_time),
            // A part may only report progress.
            documents: parts.into_iter().filter_map(|part| part.document).collect(),
        }))
    }

    pub async fn query(&self, query: StructuredQuery) -> Result<Snapshot> {
        self.run_query(query).await?.map_err(|status| self.query_error(QUERY, &status))
    }

    pub async fn count_of(&self, query: StructuredQuery) -> Result<u64> {
        use proto::structured_aggregation_query::{Aggregation, QueryType, aggregation};
        let operator = Some(aggregation::Operator::Count(aggregation::Count { up_to: None }));
        let count = proto::StructuredAggregationQuery {
            aggregations: vec![Aggregation { alias: "count".into(), operator }],
            query_type: Some(QueryType::StructuredQuery(query)),
        };
        let count =
            proto::run_aggregation_query_request::QueryType::StructuredAggregationQuery(count);
        let request = proto::RunAggregationQueryRequest {
            parent: self.parent(),
            query_type: Some(count),
            ..Default::default()
        };
        let route = format!("parent={}", request.parent);
        let answer = self.database.streamed(COUNT, &route, request).await?;
        let parts: Vec<proto::RunAggregationQueryResponse> =
            answer.map_err(|status| self.query_error(COUNT, &status))?;
        let count = parts.into_iter().find_map(|it| it.result?.aggregate_fields.remove("count"));
        match count.and_then(|count| count.value_type) {
            Some(proto::value::ValueType::IntegerValue(count)) => Ok(count.unsigned_abs()),
            _ => Err(Error::new(ErrorKind::Failed, "Firestore's count is not a number")),
        }
    }

    pub fn query_error(&self, method: &'static str, status: &Status) -> Error {
        let message = "Firestore lacks an index; `qferry validate --online` says which";
        match lacks_an_index(status) {
            true => Error::new(ErrorKind::Failed, message),
            false => self.database.read_error(method, status),
        }
    }

    /// A commit outside a transaction is atomic, and holds no lock while the gateway is away.
    pub async fn commit_writes(&self, writes: Vec<proto::Write>) -> Result<Commit> {
        let database = self.database.name.clone();
        let route = format!("database={database}");
        let request = proto::CommitRequest { database, writes, ..Default::default() };
        match self.database.unary(COMMIT, &route, request).await? {
            Ok(proto::CommitResponse { .. }) => Ok(Commit::Applied),
            Err(status) => match status.code() {
                // If it is the database that is missing, the caller's next read says so.
                Code::FailedPrecondition | Code::AlreadyExists | Code::NotFound => Ok(Commit::Lost),
                _ => Err(self.database.write_error(COMMIT, &status)),
            },
        }
    }
}

/// A database in Datastore mode fails with the same code, and other words.
pub fn lacks_an_index(status: &Status) -> bool {
    status.code() == Code::FailedPrecondition && status.message().contains("index")
}
