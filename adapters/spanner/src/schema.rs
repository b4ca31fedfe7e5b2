//! The two tables and their indexes, which are a stored format.

use crate::client::Spanner;
use crate::query::{Statement, quoted};
use admin::google::longrunning::{GetOperationRequest, Operation, operation};
use admin::google::spanner::admin::database::v1::UpdateDatabaseDdlRequest;
use googleapis_tonic_google_spanner_admin_database_v1 as admin;
use qferry_contract::clock::SystemClock;
use qferry_contract::{Clock, Error, ErrorKind, Micros, Result, random, seconds};
use qferry_documents::table::{Cell, INDEXES, NUMBER_COLUMNS, TEXT_COLUMNS};
use qferry_google::lacking_permissions;
use std::time::Duration;
use tonic::Code;

const UPDATE_DDL: &str = "/google.spanner.admin.database.v1.DatabaseAdmin/UpdateDatabaseDdl";
const TEST_PERMISSIONS: &str = "/google.spanner.admin.database.v1.DatabaseAdmin/TestIamPermissions";
const GET_OPERATION: &str = "/google.longrunning.Operations/GetOperation";

/// Replicas that open within this period name the same operation, so Spanner runs it once.
const OPERATION_PERIOD: Micros = seconds(600);

/// A project may make five administrative requests a second.
const POLL_PAUSE: Duration = Duration::from_secs(1);

/// An opening that has waited this often fails, and the next one goes on waiting.
const POLLS_TO_CREATE: usize = 5;
const POLLS_TO_DROP: usize = 600;

/// A table or an index.
pub struct Part {
    pub kind: &'static str,
    pub name: String,
    creation: String,
}

impl Spanner {
    /// In the order in which they are created.
    fn parts(&self) -> Vec<Part> {
        let (documents, versions) = (self.documents(), self.versions());
        let texts = TEXT_COLUMNS.map(|column| format!("`{column}` STRING(MAX)")).join(", ");
        let numbers = NUMBER_COLUMNS.map(|column| format!("`{column}` INT64")).join(", ");
        let table = |name: &str, rest| {
            let keys = "`name` STRING(MAX) NOT NULL, `version` STRING(MAX) NOT NULL";
            let creation = format!("CREATE TABLE IF NOT EXISTS {name} ({keys}{rest}");
            Part { kind: "TABLE", name: name.into(), creation }
        };
        let parent = format!("INTERLEAVE IN PARENT {documents} ON DELETE CASCADE");
        let tables = [
            table(
                &documents,
                format!(", `data` STRING(MAX), {texts}, {numbers}) PRIMARY KEY (`name`)"),
            ),
            table(&versions, format!(") PRIMARY KEY (`name`, `version`), {parent}")),
        ];
        let indexes = INDEXES.map(|index| {
            let (name, columns) =
                (format!("{}_{}", self.prefix, index.name), quoted(index.columns()));
            let creation = format!(
                "CREATE NULL_FILTERED INDEX IF NOT EXISTS {name} ON {documents} ({columns})"
            );
            Part { kind: "INDEX", name, creation }
        });
        tables.into_iter().chain(indexes).collect()
    }

    /// Each table and index that exists, and whether it can be read yet.
    async fn existing(&self) -> Result<Vec<(String, bool)>> {
        // This statement is valid in both dialects.
        let dialect = "SELECT option_value FROM information_schema.database_options \
                       WHERE option_name = 'database_dialect'";
        let dialect = self.query(&Statement::default().with_text(dialect.into())).await?;
        if dialect.iter().any(|it| it == "POSTGRESQL") {
            let message = format!("{} must have the dialect GoogleSQL", self.database.name);
            return Err(Error::new(ErrorKind::Unusable, message));
        }
        let mut statement = Statement::default();
        let tables = [self.documents(), self.versions()].map(|it| statement.bind(Cell::Text(it)));
        let sql = format!(
            "SELECT IF(index_type = 'PRIMARY_KEY', table_name, index_name), \
             IFNULL(index_state, 'READ_WRITE') FROM information_schema.indexes \
             WHERE table_schema = '' AND table_name IN ({})",
            tables.join(", ")
        );
        let values = self.query(&statement.with_text(sql)).await?;
        let rows = values.as_chunks().0.iter();
        Ok(rows.map(|[name, state]| (name.clone(), state == "READ_WRITE")).collect())
    }

    /// The parts that cannot be read, and whether that is all of them.
    pub async fn missing_parts(&self) -> Result<(Vec<Part>, bool)> {
        let (existing, mut parts) = (self.existing().await?, self.parts());
        parts.retain(|part| !existing.contains(&(part.name.clone(), true)));
        Ok((parts, existing.is_empty()))
    }

    pub async fn lacking_permissions_to_create(&self) -> Result<Vec<&'static str>> {
        let needed = ["spanner.databases.updateDdl", "spanner.databaseOperations.get"];
        let database = &self.database;
        lacking_permissions(&database.connection, TEST_PERMISSIONS, &database.name, &needed).await
    }

    /// The statements go in one batch, in which an index on a new table needs no backfill.
    pub async fn ensure_schema(&self) -> Result<()> {
        // If this period's operation has ended and something is missing again, it needs another.
        let shared = format!("{}_{}", self.prefix, SystemClock.now() / OPERATION_PERIOD);
        for id in [shared, format!("{}_{}", self.prefix, random::id().simple())] {
            let (missing, _) = self.missing_parts().await?;
            if missing.is_empty() {
                break;
            }
            let statements = missing.into_iter().map(|part| part.creation).collect();
            self.change_schema(id, statements, POLLS_TO_CREATE).await?;
        }
        Ok(())
    }

    pub async fn drop_schema(&self) -> Result<()> {
        let (existing, mut parts) = (self.existing().await?, self.parts());
        parts.retain(|part| existing.iter().any(|(name, _)| *name == part.name));
        if parts.is_empty() {
            return Ok(());
        }
        let statements = parts.iter().rev().map(|part| format!("DROP {} {}", part.kind, part.name));
        let id = format!("drop_{}", random::id().simple());
        self.change_schema(id, statements.collect(), POLLS_TO_DROP).await
    }

    async fn change_schema(&self, id: String, statements: Vec<String>, polls: usize) -> Result<()> {
        let database = &self.database;
        let name = format!("{}/operations/{id}", database.name);
        let request = UpdateDatabaseDdlRequest {
            database: database.name.clone(),
            statements,
            operation_id: id,
            ..UpdateDatabaseDdlRequest::default()
        };
        match database.unary(UPDATE_DDL, &format!("database={}", database.name), request).await? {
            Ok(Operation { .. }) => {}
            Err(status) if status.code() == Code::AlreadyExists => {}
            Err(status) if status.message().contains("concurrent schema change") => {
                return Err(Error::throttled(POLL_PAUSE, status.message()));
            }
            Err(status) => return Err(database.read_error(UPDATE_DDL, &status)),
        }
        for _ in 0..polls {
            let request = GetOperationRequest { name: name.clone() };
            let answer = database.unary(GET_OPERATION, &format!("name={name}"), request).await?;
            match answer.map_err(|status| database.read_error(GET_OPERATION, &status))? {
                Operation { result: Some(operation::Result::Error(status)), .. } => {
                    let message = format!("the schema cannot be changed: {}", status.message);
                    return Err(Error::new(ErrorKind::Failed, message));
                }
                Operation { done: true, .. } => return Ok(()),
                Operation { .. } => tokio::time::sleep(POLL_PAUSE).await,
            }
        }
        let message = format!("Spanner is still changing the tables of the prefix {}", self.prefix);
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}
