//! A scan as Firestore's query. Each one matches one composite index, field for field.

use crate::documents::{CHUNKS, value, value_of};
use googleapis_tonic_google_firestore_v1::google::firestore::v1 as proto;
use proto::structured_query::field_filter::Operator;
use proto::structured_query::filter::FilterType;
use proto::structured_query::{
    CollectionSelector, CompositeFilter, Direction, FieldFilter, FieldReference, Filter, Order,
    Projection, composite_filter,
};
use proto::value::ValueType;
use proto::{ArrayValue, StructuredQuery, Value};
use qferry_documents::table::{Bound, Cell, Scan};

fn field(name: &str) -> FieldReference {
    FieldReference { field_path: name.into() }
}

fn comparison(column: &str, operator: Operator, value: Value) -> Filter {
    let filter =
        FieldFilter { field: Some(field(column)), op: operator.into(), value: Some(value) };
    Filter { filter_type: Some(FilterType::FieldFilter(filter)) }
}

/// The first documents of the collection, with just enough of each to know its version.
pub fn first_keys(collection: &str, limit: usize) -> StructuredQuery {
    StructuredQuery {
        select: Some(Projection { fields: vec![field(CHUNKS)] }),
        from: vec![CollectionSelector { collection_id: collection.into(), all_descendants: false }],
        limit: Some(limit.try_into().unwrap_or(i32::MAX)),
        ..StructuredQuery::default()
    }
}

/// Firestore merges the ranges of an `IN` in the order asked for, as in its "Sharded timestamps".
pub fn of_scan(collection: &str, scan: &Scan) -> StructuredQuery {
    let values = scan.ranges.iter().map(|range| value_of(Cell::Text(range.clone()))).collect();
    let ranges = value(ValueType::ArrayValue(ArrayValue { values }));
    let bounds = scan.bounds.iter().map(|&(column, bound)| {
        let (operator, number) = match bound {
            Bound::Above(number) => (Operator::GreaterThan, number),
            Bound::AtMost(number) => (Operator::LessThanOrEqual, number),
        };
        comparison(column, operator, value_of(Cell::Number(number)))
    });
    let filters = [comparison(scan.index.range, Operator::In, ranges)].into_iter().chain(bounds);
    let all =
        CompositeFilter { op: composite_filter::Operator::And.into(), filters: filters.collect() };
    let rising = |column: &&str| Order {
        field: Some(field(column)),
        direction: Direction::Ascending.into(),
    };
    let keys = first_keys(collection, scan.limit);
    StructuredQuery {
        select: keys.select.clone().filter(|_| scan.keys_only),
        r#where: Some(Filter { filter_type: Some(FilterType::CompositeFilter(all)) }),
        order_by: scan.index.order.iter().map(rising).collect(),
        ..keys
    }
}
