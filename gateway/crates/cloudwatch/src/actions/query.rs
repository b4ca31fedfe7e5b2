//! Reading one metric for a caller, in periods.

use super::parameters::{Dimension, MetricName};
use crate::metric::{Metric, Namespace};
use crate::recorder::History;
use crate::series::{Minute, Points, Reader};
use qferry_access::Access;
use qferry_engine::audit;
use qferry_engine::summary::Summary;
use qferry_rules::accounts::Account;
use qferry_rules::caller::Caller;
use qferry_rules::error::{Result, invalid, required};
use qferry_rules::policy::Target;

pub struct Call<'a> {
    pub history: &'a History,
    pub access: &'a Access,
    pub caller: Caller,
    /// The action's name in rules, such as `cloudwatch:ListMetrics`.
    pub permission: &'a str,
}

#[derive(Clone, Copy)]
pub struct Statistic {
    pub name: &'static str,
    pub of: fn(Summary) -> f64,
}

const STATISTICS: [Statistic; 5] = [
    Statistic { name: "SampleCount", of: |it| it.count as f64 },
    Statistic { name: "Average", of: |it| it.sum as f64 / it.count as f64 },
    Statistic { name: "Sum", of: |it| it.sum as f64 },
    Statistic { name: "Minimum", of: |it| it.min as f64 },
    Statistic { name: "Maximum", of: |it| it.max as f64 },
];

impl Statistic {
    pub fn named(name: &str) -> Result<Self> {
        STATISTICS.into_iter().find(|it| it.name == name).ok_or_else(|| {
            let names = STATISTICS.map(|it| it.name).join(", ");
            invalid(format!("qferry has no percentiles or other extended statistics. It has {names}; got {name:?}."))
        })
    }
}

/// An empty answer about another service would read as if that service were idle.
pub fn namespace_named(name: &str) -> Result<Namespace> {
    let found = Namespace::ALL.into_iter().find(|it| it.name() == name);
    found.ok_or_else(|| {
        invalid(format!("qferry has the namespaces AWS/SQS and AWS/SNS only; got {name:?}."))
    })
}

/// A metric of one queue or topic.
pub struct Query<'a> {
    namespace: Namespace,
    pub metric: &'static Metric,
    pub name: &'a str,
}

impl<'a> Query<'a> {
    /// `None` if there is no such metric. As on AWS, that is no error, and has no points.
    pub fn of(given: &'a MetricName, unit: Option<&str>) -> Result<Option<Self>> {
        let namespace = namespace_named(&required("Namespace", given.namespace.clone())?)?;
        let wanted = required("MetricName", given.metric_name.clone())?;
        let metric = namespace
            .metrics()
            .iter()
            .find(|it| it.name == wanted && unit.is_none_or(|unit| unit == it.source.unit()));
        Ok(match (metric, given.dimensions.as_deref()) {
            (Some(metric), Some([Dimension { name, value: Some(value) }]))
                if name == namespace.dimension() =>
            {
                Some(Self { namespace, metric, name: value })
            }
            _ => None,
        })
    }
}

impl Call<'_> {
    /// The caller's own, if they may use this action on anything in it.
    pub(super) fn account(&self) -> Result<&Account> {
        let account = self.caller.namespace(&self.history.catalog.accounts)?;
        self.access.listable(&self.caller, self.permission, account).map(|_| &**account)
    }

    pub(super) fn authorize(
        &self,
        account: &Account,
        namespace: Namespace,
        name: &str,
    ) -> Result<()> {
        self.access.authorize_own(
            &self.caller,
            self.permission,
            account,
            &[Target { account, service: namespace.service(), name }],
        )
    }

    /// One point for each period that has any. Periods are counted from the minute `first`.
    pub(super) async fn read(
        &self,
        reader: &mut Reader<'_>,
        query: Option<&Query<'_>>,
        first: Minute,
        period: Minute,
    ) -> Result<Points> {
        let (account, Some(&Query { namespace, metric, name })) = (self.account()?, query) else {
            return Ok(Vec::new());
        };
        let is_queue = namespace == Namespace::Sqs;
        let Ok(full_name) = (if is_queue { account.queue(name) } else { account.topic(name) })
        else {
            return Ok(Vec::new());
        };
        let note = if is_queue { audit::note_queue } else { audit::note_topic };
        self.authorize(account, namespace, name).inspect_err(|_| note(&full_name))?;
        if metric.source.is_depth() {
            reader.ask_for_depths(&full_name).await?;
        }
        let mut periods: Points = Vec::new();
        for (minute, summary) in reader.points(namespace, &full_name, metric.source).await? {
            let start = minute - (minute - first) % period;
            match periods.last_mut() {
                Some((last, sum)) if *last == start => sum.merge(summary),
                _ => periods.push((start, summary)),
            }
        }
        Ok(periods)
    }
}
