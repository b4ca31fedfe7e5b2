//! `ListMetrics`: the metrics of the queues and topics that exist.

use super::parameters::{Dimension, MetricName, bad_token};
use super::query::Call;
use crate::metric::Namespace;
use qferry_rules::accounts::FullName;
use qferry_rules::error::Result;
use serde::Deserialize;
use serde_json::{Value, json};

const PER_PAGE: usize = 500;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Request {
    #[serde(flatten)]
    filter: MetricName,
    next_token: Option<String>,
}

pub async fn list_metrics(
    call: &Call<'_>,
    Request { filter, next_token }: Request,
) -> Result<Value> {
    let (account, store) = (call.account()?, &call.history.catalog.store);
    // A token is the position that its page starts at.
    let first =
        match next_token.as_deref().map(|it| it.splitn(3, '/').collect::<Vec<_>>()).as_deref() {
            None => (0, "", ""),
            Some(&[namespace, name, metric]) => {
                (namespace.parse().map_err(|_| bad_token())?, name, metric)
            }
            Some(_) => return Err(bad_token()),
        };
    let mut page = Vec::new();
    for (position, namespace) in Namespace::ALL.into_iter().enumerate() {
        if filter.namespace.as_ref().is_some_and(|it| it != namespace.name()) {
            continue;
        }
        let mut names = match namespace {
            Namespace::Sqs => store.all_queue_names().await?,
            Namespace::Sns => {
                store.topic_names().await?.into_iter().map(FullName::trusted).collect()
            }
        };
        let prefix = account.prefix(namespace.service());
        let fits = |name: &str, it: &Dimension| {
            it.name == namespace.dimension() && it.value.as_ref().is_none_or(|value| value == name)
        };
        names.retain(|name| {
            name.prefix() == prefix
                && filter.dimensions.iter().flatten().all(|it| fits(name.short(), it))
        });
        names.sort();
        for name in names.iter().map(FullName::short).filter(|name| {
            (position, *name) >= (first.0, first.1)
                && call.authorize(account, namespace, name).is_ok()
        }) {
            let metrics = namespace.metrics().iter().map(|it| it.name);
            for metric in metrics.filter(|it| {
                filter.metric_name.as_ref().is_none_or(|wanted| wanted == it)
                    && (position, name, *it) >= first
            }) {
                if page.len() == PER_PAGE {
                    return Ok(
                        json!({ "Metrics": page, "NextToken": format!("{position}/{name}/{metric}") }),
                    );
                }
                let dimensions = json!([{ "Name": namespace.dimension(), "Value": name }]);
                page.push(json!({ "Namespace": namespace.name(), "MetricName": metric, "Dimensions": dimensions }));
            }
        }
    }
    Ok(json!({ "Metrics": page }))
}
