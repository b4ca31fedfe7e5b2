//! The composite indexes that queries need, and the automatic ones that must be off.
//!
//! By default Firestore indexes each field by itself. On a field that only rises, such as a time,
//! that limits the whole collection to about 500 writes a second.

use crate::client::{Firestore, QUERY, lacks_an_index};
use crate::query;
use admin::google::firestore::admin::v1 as proto;
use admin::google::longrunning::Operation;
use futures::future::try_join_all;
use googleapis_tonic_google_firestore_admin_v1 as admin;
use proto::index::index_field::{Order, ValueMode};
use proto::index::{IndexField, QueryScope};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::table::{INDEXES, Index, Scan};
use qferry_google::Answer;
use tonic::Code;

const CREATE: &str = "/google.firestore.admin.v1.FirestoreAdmin/CreateIndex";
const DELETE: &str = "/google.firestore.admin.v1.FirestoreAdmin/DeleteIndex";
const LIST: &str = "/google.firestore.admin.v1.FirestoreAdmin/ListIndexes";
const GET_FIELD: &str = "/google.firestore.admin.v1.FirestoreAdmin/GetField";
const UPDATE_FIELD: &str = "/google.firestore.admin.v1.FirestoreAdmin/UpdateField";

const ADMIN_ROLE: &str = "roles/datastore.indexAdmin";

/// A database has at most 1,000 composite indexes.
const MOST_PAGES: usize = 100;

/// An index that cannot be used.
pub struct Missing {
    index: Index,
    is_being_built: bool,
}

impl Firestore {
    fn group(&self) -> String {
        format!("{}/collectionGroups/{}", self.database.name, self.collection)
    }

    fn every_field(&self) -> String {
        format!("{}/fields/*", self.group())
    }

    /// Found by a query on each, which needs no permission beyond those for serving.
    pub async fn missing_indexes(&self) -> Result<Vec<Missing>> {
        let probe = async |index| {
            let ranges = vec!["probe".into()];
            let scan = Scan { index, ranges, bounds: Vec::new(), limit: 1, keys_only: true };
            match self.run_query(query::of_scan(&self.collection, &scan)).await? {
                Ok(_) => Ok(None),
                Err(status) if lacks_an_index(&status) => Ok(Some(Missing {
                    index,
                    is_being_built: status.message().contains("building"),
                })),
                Err(status) => Err(self.query_error(QUERY, &status)),
            }
        };
        Ok(try_join_all(INDEXES.map(probe)).await?.into_iter().flatten().collect())
    }

    pub fn describe_missing(&self, missing: &[Missing]) -> String {
        let fields = |it: &Missing| format!("({})", Vec::from_iter(it.index.columns()).join(", "));
        format!(
            "the collection {} lacks these composite indexes, all ascending, or they are still \
             being built: {}. A gateway with {ADMIN_ROLE} creates them when it starts, and so does \
             the OpenTofu module",
            self.collection,
            missing.iter().map(fields).collect::<Vec<_>>().join(", ")
        )
    }

    /// Fails until all indexes are built, which takes minutes even on an empty collection.
    pub async fn ensure_indexes(&self) -> Result<()> {
        let missing = self.missing_indexes().await?;
        if missing.is_empty() {
            return Ok(());
        }
        // Administrative requests have a small quota, so an opening that only waits makes none.
        let absent: Vec<&Missing> = missing.iter().filter(|it| !it.is_being_built).collect();
        if !absent.is_empty() && self.has_automatic_indexes().await? == Some(true) {
            let answer = self.configure_fields(Some(proto::field::IndexConfig::default())).await?;
            self.check_creation(answer, &missing)?;
        }
        for Missing { index, .. } in &absent {
            self.check_creation(self.create_index(*index).await?, &missing)?;
        }
        if !absent.is_empty() && self.missing_indexes().await?.is_empty() {
            return Ok(());
        }
        let message = format!("Firestore is building the indexes of {}", self.collection);
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    fn check_creation(&self, answer: Answer<()>, missing: &[Missing]) -> Result<()> {
        let Some(status) = answer.err().filter(|it| it.code() != Code::AlreadyExists) else {
            return Ok(());
        };
        let (missing, said) = (self.describe_missing(missing), status.message());
        let message = format!("{missing}. This one cannot: {:?}: {said}", status.code());
        Err(Error { message, ..self.database.read_error(CREATE, &status) })
    }

    async fn create_index(&self, index: Index) -> Result<Answer<()>> {
        let value_mode = Some(ValueMode::Order(Order::Ascending.into()));
        let field = |name: &str| IndexField { field_path: name.into(), value_mode };
        let index = proto::Index {
            query_scope: QueryScope::Collection.into(),
            fields: index.columns().map(field).collect(),
            ..proto::Index::default()
        };
        let request = proto::CreateIndexRequest { parent: self.group(), index: Some(index) };
        let answer =
            self.database.unary(CREATE, &format!("parent={}", self.group()), request).await?;
        Ok(answer.map(|_: Operation| ()))
    }

    /// An empty configuration turns the automatic indexes off. `None` goes back to the default.
    async fn configure_fields(
        &self,
        index_config: Option<proto::field::IndexConfig>,
    ) -> Result<Answer<()>> {
        let request = proto::UpdateFieldRequest {
            field: Some(proto::Field { name: self.every_field(), index_config, ttl_config: None }),
            update_mask: Some(prost_types::FieldMask { paths: vec!["index_config".into()] }),
        };
        let route = format!("field.name={}", self.every_field());
        Ok(self.database.unary(UPDATE_FIELD, &route, request).await?.map(|_: Operation| ()))
    }

    /// `None` if Firestore does not say, as to a gateway that may only serve.
    async fn field_configuration(&self) -> Result<Option<proto::field::IndexConfig>> {
        let request = proto::GetFieldRequest { name: self.every_field() };
        let route = format!("name={}", request.name);
        let answer = self.database.unary(GET_FIELD, &route, request).await?;
        Ok(answer.ok().and_then(|field: proto::Field| field.index_config))
    }

    pub async fn has_automatic_indexes(&self) -> Result<Option<bool>> {
        Ok(self.field_configuration().await?.map(|it| !it.indexes.is_empty()))
    }

    pub async fn delete_indexes(&self) -> Result<()> {
        let database = &self.database;
        for name in self.index_names().await? {
            let (route, request) = (format!("name={name}"), proto::DeleteIndexRequest { name });
            let answer: Answer<()> = database.unary(DELETE, &route, request).await?;
            answer.map_err(|status| database.write_error(DELETE, &status))?;
        }
        if self.field_configuration().await?.is_some_and(|it| !it.uses_ancestor_config) {
            let answer = self.configure_fields(None).await?;
            answer.map_err(|status| database.write_error(UPDATE_FIELD, &status))?;
        }
        Ok(())
    }

    async fn index_names(&self) -> Result<Vec<String>> {
        let (mut names, mut page_token, parent) = (Vec::new(), String::new(), self.group());
        for _ in 0..MOST_PAGES {
            let request = proto::ListIndexesRequest {
                parent: parent.clone(),
                page_token,
                ..Default::default()
            };
            let page: proto::ListIndexesResponse =
                match self.database.unary(LIST, &format!("parent={parent}"), request).await? {
                    Ok(page) => page,
                    // The emulator has no indexes.
                    Err(status) if status.code() == Code::Unimplemented => break,
                    Err(status) => return Err(self.database.read_error(LIST, &status)),
                };
            names.extend(page.indexes.into_iter().map(|index| index.name));
            page_token = page.next_page_token;
            if page_token.is_empty() {
                break;
            }
        }
        // The answer can hold other collections' indexes too.
        names.retain(|name| name.contains(&format!("/collectionGroups/{}/", self.collection)));
        Ok(names)
    }
}
