//! A queue's attributes and observed use, as a workload for `explain`.

use qferry_engine::queue::LiveQueue;
use qferry_engine::usage::Usage;
use qferry_profiles::explain::{DedupScope, Need, Workload};
use qferry_rules::names::queue_type;
use serde::{Deserialize, Serialize};

const MONTH_SECONDS: f64 = 730.0 * 3600.0;

#[derive(Serialize, Deserialize)]
pub struct Observation {
    pub workload: Workload,
    /// In seconds since the Unix epoch. `None` if no call was seen.
    pub period: Option<(i64, i64)>,
    pub sent: u64,
    pub received: u64,
    /// Whether any receive was seen, even one that found nothing.
    #[serde(skip)]
    pub is_polled: bool,
    pub busiest_group_share: Option<f64>,
    pub longest_settle_seconds: Option<f64>,
}

impl Observation {
    pub fn of(queue: &LiveQueue, usage: &Usage, now: i64) -> Self {
        let (attributes, mut usage) = (&queue.attributes, usage.clone());
        let period = usage.since.map(|since| (since, now.max(usage.latest) + 1));
        let length = period.map_or(1, |(since, until)| until - since) as f64;
        let share = usage.busiest_group_share();
        if share.is_some() && !attributes.fifo {
            usage.needed(Need::FairQueues);
        }
        if attributes.redrive.is_some() {
            usage.needed(Need::DeadLetter);
        }
        let is_polled = usage.visibility.is_some();
        usage.hid_for(attributes.visibility_seconds);
        let (sent, peak, share) =
            (usage.sent, usage.peak() as f64, share.filter(|_| attributes.fifo));
        let (saw_sends, saw_both) = (sent.count > 0, sent.count > 0 && usage.received > 0);
        let in_seconds = |millis: f64| millis.round() / 1000.0;
        let workload = Workload {
            queue_type: queue_type(queue.record.name.short()),
            max_message_bytes: saw_sends.then_some(sent.largest),
            mean_message_bytes: sent.mean().map(|mean| mean.round() as u64),
            max_attributes: saw_sends.then_some(usage.most_attributes),
            min_visibility_seconds: usage.visibility.map(|(shortest, _)| shortest),
            max_visibility_seconds: usage.visibility.map(|(_, longest)| longest),
            max_delay_seconds: Some(usage.longest_delay.max(attributes.delay_seconds))
                .filter(|delay| saw_sends || *delay > 0),
            retention_seconds: Some(attributes.retention_seconds),
            max_receive_count: attributes.redrive.as_ref().map(|policy| policy.max_receives),
            dedup_scope: attributes.dedup_scope.map(|scope| match scope {
                qferry_contract::DedupScope::Queue => DedupScope::Queue,
                qferry_contract::DedupScope::Group => DedupScope::MessageGroup,
            }),
            settle_seconds: usage.settle_millis.mean().map(in_seconds),
            messages_per_month: saw_sends
                .then(|| (sent.count as f64 * MONTH_SECONDS / length) as u64),
            peak_messages_per_second: saw_sends.then_some(peak),
            busiest_group_messages_per_second: share.map(|share| rounded(share * peak)),
            messages_per_request: usage.per_call.mean().map(rounded),
            count_polls_per_minute: (usage.count_polls > 0 || saw_both)
                .then(|| (usage.count_polls as f64 * 6000.0 / length).ceil() / 100.0),
            needs: (saw_both || !usage.needs.is_empty()).then_some(usage.needs),
            max_backlog_messages: None,
            max_group_backlog_messages: None,
            mean_backlog_messages: None,
            queue_creations: None,
            max_live_queues: None,
            database_usd_per_month: None,
            clients: None,
            tolerate: Vec::new(),
        };
        let settles = Some(usage.settle_millis).filter(|settles| settles.count > 0);
        Self {
            workload,
            period,
            sent: sent.count,
            received: usage.received,
            is_polled,
            busiest_group_share: share,
            longest_settle_seconds: settles.map(|settles| in_seconds(settles.largest as f64)),
        }
    }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
