//! Firestore's indexes, which its emulator neither keeps nor demands, as "Index types" has them.

use crate::grpc::{Upstream, answer, decode};
use admin::google::firestore::admin::v1 as admin_proto;
use admin::google::longrunning::Operation;
use anyhow::Result;
use googleapis_tonic_google_firestore_admin_v1 as admin;
use googleapis_tonic_google_firestore_v1::google::firestore::v1 as proto;
use http::Response;
use proto::structured_query::field_filter::Operator;
use proto::structured_query::filter::FilterType;
use proto::structured_query::{CollectionSelector, Filter};
use std::collections::{BTreeMap, BTreeSet};
use tonic::Status;
use tonic::body::Body;

#[derive(Default)]
pub struct Indexes {
    /// The fields of each composite index, by its name.
    composite: BTreeMap<String, Vec<String>>,
    /// The names of the fields whose automatic indexes are off.
    pub exempt: BTreeSet<String>,
}

impl Indexes {
    pub fn names(&self) -> Vec<String> {
        self.composite.keys().chain(&self.exempt).cloned().collect()
    }

    pub fn drop_one(&mut self, fields: &[&str]) {
        self.composite.retain(|_, own| own != fields);
    }

    /// Answers a method of `FirestoreAdmin`.
    pub fn administer(&mut self, method: &str, body: &[u8]) -> Result<Response<Body>, Status> {
        match method {
            "CreateIndex" => {
                let admin_proto::CreateIndexRequest { parent, index } = decode(body)?;
                let fields = index.unwrap_or_default().fields.into_iter();
                let fields: Vec<String> = fields.map(|field| field.field_path).collect();
                let name = format!("{parent}/indexes/{}", fields.join("-"));
                match self.composite.insert(name, fields) {
                    Some(_) => Err(Status::already_exists("index already exists")),
                    None => Ok(answer(&Operation::default())),
                }
            }
            "DeleteIndex" => {
                let admin_proto::DeleteIndexRequest { name } = decode(body)?;
                self.composite.remove(&name).map(|_| answer(&())).ok_or(Status::not_found(name))
            }
            // Those of all collections, whichever was asked for.
            "ListIndexes" => {
                let index =
                    |name: &String| admin_proto::Index { name: name.clone(), ..Default::default() };
                let indexes = self.composite.keys().map(index).collect();
                Ok(answer(&admin_proto::ListIndexesResponse { indexes, ..Default::default() }))
            }
            "GetField" => {
                let admin_proto::GetFieldRequest { name } = decode(body)?;
                let is_default = !self.exempt.contains(&name);
                let index_config = Some(admin_proto::field::IndexConfig {
                    indexes: Vec::from_iter(is_default.then(admin_proto::Index::default)),
                    uses_ancestor_config: is_default,
                    ..Default::default()
                });
                Ok(answer(&admin_proto::Field { name, index_config, ttl_config: None }))
            }
            "UpdateField" => {
                let field =
                    decode::<admin_proto::UpdateFieldRequest>(body)?.field.unwrap_or_default();
                match field.index_config {
                    Some(config) if config.indexes.is_empty() => self.exempt.insert(field.name),
                    _ => self.exempt.remove(&field.name),
                };
                Ok(answer(&Operation::default()))
            }
            _ => Err(Status::unimplemented(method)),
        }
    }

    /// Refuses a query that no index serves. Any other request passes.
    pub fn check(&self, method: &str, body: &[u8], are_built: bool) -> Result<(), Status> {
        let Some(query) = query_in(method, body)? else { return Ok(()) };
        let (mut equal, mut unequal) = (Vec::new(), BTreeSet::new());
        query.r#where.iter().for_each(|filter| sort_fields(filter, &mut equal, &mut unequal));
        // An index has the fields of equalities, then those of the order, then other inequalities.
        let mut needed = equal;
        for order in query.order_by {
            let field = order.field.unwrap_or_default().field_path;
            unequal.remove(&field);
            needed.push(field);
        }
        needed.extend(unequal);
        let collection = query.from.first().map_or("", |from| &from.collection_id);
        let group = format!("/collectionGroups/{collection}/");
        let is_served = match needed.len() {
            0 => true,
            1 => !self.exempt.iter().any(|field| field.contains(&group)),
            _ => self.composite.iter().any(|(name, it)| name.contains(&group) && *it == needed),
        };
        let refusal =
            |more| Status::failed_precondition(format!("The query requires an index.{more}"));
        match (is_served, are_built || needed.len() < 2) {
            (false, _) => Err(refusal("")),
            (true, false) => Err(refusal(" That index is currently building.")),
            (true, true) => Ok(()),
        }
    }
}

fn query_in(method: &str, body: &[u8]) -> Result<Option<proto::StructuredQuery>, Status> {
    use proto::run_aggregation_query_request::QueryType::StructuredAggregationQuery;
    use proto::{run_query_request, structured_aggregation_query};
    Ok(match method {
        "RunQuery" => (decode::<proto::RunQueryRequest>(body)?.query_type)
            .map(|run_query_request::QueryType::StructuredQuery(query)| query),
        "RunAggregationQuery" => (decode::<proto::RunAggregationQueryRequest>(body)?.query_type)
            .and_then(|StructuredAggregationQuery(aggregation)| aggregation.query_type)
            .map(|structured_aggregation_query::QueryType::StructuredQuery(query)| query),
        _ => None,
    })
}

fn sort_fields(filter: &Filter, equal: &mut Vec<String>, unequal: &mut BTreeSet<String>) {
    match &filter.filter_type {
        Some(FilterType::CompositeFilter(all)) => {
            all.filters.iter().for_each(|filter| sort_fields(filter, equal, unequal));
        }
        Some(FilterType::FieldFilter(one)) => {
            let field = one.field.clone().map(|field| field.field_path);
            match one.op() {
                Operator::Equal | Operator::In => equal.extend(field),
                _ => unequal.extend(field),
            }
        }
        _ => {}
    }
}

/// Java loads its classes during the first requests, which can take longer than a gateway waits.
pub async fn warm_up(emulator: &Upstream, database: &str) -> Result<()> {
    use proto::write::Operation::{Delete, Update};
    let (parent, name) = (format!("{database}/documents"), format!("{database}/documents/warm/up"));
    let document = proto::Document { name: name.clone(), ..Default::default() };
    for operation in [Update(document), Delete(name)] {
        let writes = vec![proto::Write { operation: Some(operation), ..Default::default() }];
        let request =
            proto::CommitRequest { database: database.into(), writes, ..Default::default() };
        emulator.call::<()>("/google.firestore.v1.Firestore/Commit", &request).await?;
    }
    let from = CollectionSelector { collection_id: "warm".into(), all_descendants: false };
    let query = proto::StructuredQuery { from: vec![from], ..Default::default() };
    let query_type = Some(proto::run_query_request::QueryType::StructuredQuery(query));
    let request = proto::RunQueryRequest { parent, query_type, ..Default::default() };
    Ok(emulator.call("/google.firestore.v1.Firestore/RunQuery", &request).await?)
}

/// The names of the first documents of each collection.
pub async fn documents(emulator: &Upstream, database: &str) -> Result<Vec<String>> {
    let parent = format!("{database}/documents");
    let request = proto::ListCollectionIdsRequest { parent: parent.clone(), ..Default::default() };
    let collections: proto::ListCollectionIdsResponse =
        emulator.call("/google.firestore.v1.Firestore/ListCollectionIds", &request).await?;
    let mut names = Vec::new();
    for collection_id in collections.collection_ids {
        let (parent, mask) = (parent.clone(), Some(proto::DocumentMask::default()));
        let request = proto::ListDocumentsRequest {
            parent,
            collection_id,
            mask,
            page_size: 300,
            ..Default::default()
        };
        let page: proto::ListDocumentsResponse =
            emulator.call("/google.firestore.v1.Firestore/ListDocuments", &request).await?;
        names.extend(page.documents.into_iter().map(|document| document.name));
    }
    Ok(names)
}
