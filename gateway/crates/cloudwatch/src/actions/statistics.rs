//! `GetMetricStatistics`.

use super::parameters::{self, MetricName, Time};
use super::query::{Call, Query, Statistic};
use crate::series::Reader;
use qferry_rules::error::{Code, Result, missing};
use qferry_rules::params::{Int, List};
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_POINTS: i64 = 1440;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Request {
    #[serde(flatten)]
    metric: MetricName,
    start_time: Option<Time>,
    end_time: Option<Time>,
    period: Option<Int>,
    #[serde(default)]
    statistics: List<String>,
    #[serde(default)]
    extended_statistics: List<String>,
    unit: Option<String>,
}

pub async fn get_metric_statistics(call: &Call<'_>, request: Request) -> Result<Value> {
    call.account()?;
    let query = Query::of(&request.metric, request.unit.as_deref())?;
    let (minutes, period) = (
        parameters::minutes(request.start_time, request.end_time)?,
        parameters::period(request.period)?,
    );
    let names = request.statistics.0.iter().chain(&request.extended_statistics.0);
    let statistics = names.map(|name| Statistic::named(name)).collect::<Result<Vec<_>>>()?;
    if statistics.is_empty() {
        return Err(missing("Statistics"));
    }
    // A range of exactly one day touches one more minute, unless it starts on the minute.
    if (minutes.end - minutes.start - 1) / period > MOST_POINTS {
        return Err(Code::InvalidCombination.because(format!("This asks for more than {MOST_POINTS} points. Shorten the range, or lengthen the period.")));
    }
    let mut reader = Reader::new(call.history, minutes.clone()).await?;
    let points = call.read(&mut reader, query.as_ref(), minutes.start, period).await?.into_iter().map(|(minute, summary)| {
        let mut point = json!({ "Timestamp": minute * 60, "Unit": query.as_ref().map(|it| it.metric.source.unit()) });
        statistics.iter().for_each(|it| point[it.name] = (it.of)(summary).into());
        point
    });
    Ok(json!({ "Label": request.metric.metric_name, "Datapoints": points.collect::<Vec<_>>() }))
}
