//! The history of a queue or a topic. It is read from the control store, so every replica shows the same.

use super::Console;
use crate::admin::{Answer, Json, number};
use crate::metrics::rates::Chart;
use axum::extract::{Path, State};
use http::Uri;
use qferry_cloudwatch::metric::Source::{self, Added, Counted};
use qferry_cloudwatch::metric::{Count, Namespace};
use qferry_cloudwatch::series::{Minute, Reader};
use qferry_contract::Result;
use qferry_rules::accounts::FullName;
use serde_json::{Map, Value, json};
use std::ops::Range;

/// Each series is the sum of some metrics.
type Series = (&'static str, &'static [Source]);

/// In the order of a [`Chart`]'s steps.
const TRAFFIC: [Series; 4] = [
    ("added", &[Added, Counted(Count::DeadLettersAdded)]),
    ("received", &[Counted(Count::Received)]),
    ("deleted", &[Counted(Count::Deleted)]),
    ("dead_lettered", &[Counted(Count::DeadLettered)]),
];

const DEPTHS: [Series; 3] = [
    ("visible", &[Source::Visible]),
    ("in_flight", &[Source::InFlight]),
    ("delayed", &[Source::Delayed]),
];

const OF_TOPICS: [Series; 4] = [
    ("published", &[Added]),
    ("filtered", &[Counted(Count::FilteredOut)]),
    ("delivered", &[Counted(Count::Delivered)]),
    ("failed", &[Counted(Count::Failed)]),
];

/// How far back a row of the table of queues looks.
const ROW_MINUTES: usize = 15;

pub async fn of_queue(
    State(console): State<Console>,
    Path(name): Path<String>,
    uri: Uri,
) -> Answer<Value> {
    let name = &console.queue(&name).await?.record.name;
    show(&console, &uri, (Namespace::Sqs, name), &[&TRAFFIC[..], &DEPTHS].concat()).await
}

pub async fn of_topic(
    State(console): State<Console>,
    Path(name): Path<String>,
    uri: Uri,
) -> Answer<Value> {
    show(&console, &uri, (Namespace::Sns, &console.topic(&name).await?.record.name), &OF_TOPICS)
        .await
}

async fn show(
    console: &Console,
    uri: &Uri,
    of: (Namespace, &FullName),
    all: &[Series],
) -> Answer<Value> {
    let minutes = last_minutes(console, number(uri, "minutes", 1..=24 * 60)?.unwrap_or(60));
    let mut reader = Reader::new(&console.replica.history, minutes.clone()).await?;
    let mut series = Map::new();
    for (name, sources) in all {
        series.insert((*name).into(), json!(read(&mut reader, of, sources, &minutes).await?));
    }
    Ok(Json(json!({ "first_ms": minutes.start * 60_000, "step_seconds": 60, "series": series })))
}

/// A queue's recent traffic on all replicas, if it has had any.
pub async fn recent_traffic(console: &Console, queue: &FullName) -> Result<Option<Chart>> {
    let minutes = last_minutes(console, ROW_MINUTES);
    let mut reader = Reader::new(&console.replica.history, minutes.clone()).await?;
    let mut steps = vec![[None; 4]; ROW_MINUTES];
    for (at, (_, sources)) in TRAFFIC.iter().enumerate() {
        let values = read(&mut reader, (Namespace::Sqs, queue), sources, &minutes).await?;
        steps.iter_mut().zip(values).for_each(|(step, value)| step[at] = value);
    }
    // The minutes that are not complete yet have no values.
    while steps.pop_if(|step| *step == [None; 4]).is_some() {}
    let steps: Vec<_> = steps.into_iter().map(|step| step.map(Option::unwrap_or_default)).collect();
    Ok(steps.iter().any(|step| *step != [0; 4]).then_some(Chart { step_seconds: 60, steps }))
}

fn last_minutes(console: &Console, count: usize) -> Range<Minute> {
    let end = console.replica.history.present_minute() + 1;
    end - count as Minute..end
}

/// One value for each minute, or `None` where nothing is known of it.
async fn read(
    reader: &mut Reader<'_>,
    (namespace, name): (Namespace, &FullName),
    sources: &[Source],
    minutes: &Range<Minute>,
) -> Result<Vec<Option<u64>>> {
    let mut values = vec![None; minutes.clone().count()];
    for source in sources {
        for (minute, summary) in reader.points(namespace, name, *source).await? {
            if let Some(value) = values.get_mut((minute - minutes.start) as usize) {
                *value.get_or_insert(0) += summary.sum;
            }
        }
    }
    Ok(values)
}
