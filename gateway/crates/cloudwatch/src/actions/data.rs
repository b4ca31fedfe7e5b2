//! `GetMetricData`.

use super::parameters::{self, Flag, MetricName, Time, bad_token};
use super::query::{Call, Query, Statistic};
use crate::series::{Minute, Reader};
use qferry_rules::error::{Code, Result, missing, required};
use qferry_rules::params::{Int, in_range};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashSet;

const MOST_QUERIES: usize = 500;
const MOST_POINTS: u32 = 100_800;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Request {
    metric_data_queries: Option<Vec<DataQuery>>,
    start_time: Option<Time>,
    end_time: Option<Time>,
    next_token: Option<String>,
    scan_by: Option<Order>,
    max_datapoints: Option<Int>,
}

#[derive(Deserialize, PartialEq)]
enum Order {
    TimestampDescending,
    TimestampAscending,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DataQuery {
    id: Option<String>,
    metric_stat: Option<MetricStat>,
    expression: Option<String>,
    label: Option<String>,
    return_data: Option<Flag>,
    account_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricStat {
    #[serde(default)]
    metric: MetricName,
    period: Option<Int>,
    stat: Option<String>,
    unit: Option<String>,
}

/// A query that has been checked.
struct Wanted<'a> {
    id: String,
    label: Option<&'a String>,
    query: Option<Query<'a>>,
    period: Minute,
    statistic: Statistic,
}

/// `None` if its data is not to be returned.
fn check<'a>(
    call: &Call,
    given: &'a DataQuery,
    ids: &mut HashSet<String>,
) -> Result<Option<Wanted<'a>>> {
    let (id, refuse) =
        (required("Id", given.id.clone())?, |why: String| Err(Code::Validation.because(why)));
    if !id.starts_with(|it: char| it.is_ascii_lowercase())
        || id.len() > 255
        || !id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
    {
        return refuse(format!(
            "An Id starts with a small letter, and has only letters, digits and underscores; got {id:?}."
        ));
    } else if !ids.insert(id.clone()) {
        return refuse(format!("Two queries have the Id {id}."));
    } else if given.expression.is_some() {
        return refuse(format!(
            "Query {id} has an Expression, and qferry has no metric math or Metrics Insights. Use MetricStat."
        ));
    } else if let Some(other) =
        given.account_id.as_ref().filter(|it| !call.account().is_ok_and(|own| own.is_known_as(it)))
    {
        return refuse(format!(
            "Query {id} has the AccountId {other:?}, and a caller reads only their own account's metrics."
        ));
    }
    let stat = given.metric_stat.as_ref().ok_or_else(|| missing("MetricStat"))?;
    let wanted = Wanted {
        id,
        label: given.label.as_ref().or(stat.metric.metric_name.as_ref()),
        query: Query::of(&stat.metric, stat.unit.as_deref())?,
        period: parameters::period(stat.period)?,
        statistic: Statistic::named(&required("Stat", stat.stat.clone())?)?,
    };
    Ok(given.return_data.as_ref().is_none_or(Flag::is_set).then_some(wanted))
}

/// The position of the query that a page starts with, and the first minute of it that is still to come.
fn read_token(token: &str) -> Option<(usize, Option<Minute>)> {
    let (query, minute) = token.split_once('.')?;
    Some((query.parse().ok()?, Some(minute.parse().ok()?)))
}

pub async fn get_metric_data(call: &Call<'_>, request: Request) -> Result<Value> {
    call.account()?;
    let given = request
        .metric_data_queries
        .filter(|it| !it.is_empty())
        .ok_or_else(|| missing("MetricDataQueries"))?;
    if given.len() > MOST_QUERIES {
        return Err(Code::Validation
            .because(format!("There may be {MOST_QUERIES} queries; got {}.", given.len())));
    }
    let mut ids = HashSet::new();
    let wanted = given
        .iter()
        .filter_map(|it| check(call, it, &mut ids).transpose())
        .collect::<Result<Vec<_>>>()?;
    let minutes = parameters::minutes(request.start_time, request.end_time)?;
    let mut room = in_range("MaxDatapoints", request.max_datapoints, 1..=u32::MAX)?
        .map_or(MOST_POINTS, |it| it.min(MOST_POINTS)) as usize;
    let (first, mut from) =
        request.next_token.as_deref().map_or(Some((0, None)), read_token).ok_or_else(bad_token)?;
    let is_ascending = request.scan_by == Some(Order::TimestampAscending);

    let (mut reader, mut results) = (Reader::new(call.history, minutes.clone()).await?, Vec::new());
    for (position, Wanted { id, label, query, period, statistic }) in
        wanted.into_iter().enumerate().skip(first)
    {
        let mut points = call.read(&mut reader, query.as_ref(), minutes.start, period).await?;
        if !is_ascending {
            points.reverse();
        }
        if let Some(from) = from.take() {
            points
                .retain(|(minute, _)| if is_ascending { *minute >= from } else { *minute <= from });
        }
        let next = points.get(room).map(|(minute, _)| format!("{position}.{minute}"));
        points.truncate(room);
        room -= points.len();
        let (times, values): (Vec<_>, Vec<_>) =
            points.into_iter().map(|(minute, it)| (minute * 60, (statistic.of)(it))).unzip();
        let status = if next.is_some() { "PartialData" } else { "Complete" };
        results.push(json!({ "Id": id, "Label": label, "Timestamps": times, "Values": values, "StatusCode": status }));
        if let Some(next) = next {
            return Ok(json!({ "MetricDataResults": results, "Messages": [], "NextToken": next }));
        }
    }
    Ok(json!({ "MetricDataResults": results, "Messages": [] }))
}
