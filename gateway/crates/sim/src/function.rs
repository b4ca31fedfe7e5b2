//! The function behind a trigger. It fails, hangs, throttles and is out of reach at random.
//!
//! A call goes on to its end even if its caller dies, as a real function's does.

use crate::coverage::Event;
use crate::draw::{between, millis, percent};
use crate::observer::{Observer, span};
use crate::scenario::TriggerPlan;
use async_trait::async_trait;
use parking_lot::Mutex;
use qferry_checker::history::{Id, Time};
use qferry_delivery::functions::{Answer, Failure, Invocation, Transport};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

pub struct Function {
    plan: Option<TriggerPlan>,
    observer: Arc<Observer>,
    /// When each call ends.
    calls: Mutex<Vec<Time>>,
}

impl Function {
    pub fn new(plan: Option<TriggerPlan>, observer: &Arc<Observer>) -> Self {
        Self { plan, observer: Arc::clone(observer), calls: Mutex::default() }
    }

    fn begin(&self, length: Duration) {
        let (mut calls, now) = (self.calls.lock(), self.observer.now());
        calls.retain(|end| now < *end);
        calls.push(now + span(length));
        if self.plan.is_some_and(|plan| {
            plan.checks_concurrency && calls.len() > plan.max_concurrency as usize
        }) {
            self.observer.problem(format!("the function has {} calls at once", calls.len()));
        }
    }

    /// Works through the records in order, perhaps stops at one, and reports that one and the rest.
    fn handle(&self, event: &Value) -> Value {
        let records = event["Records"].as_array().map_or(&[][..], Vec::as_slice);
        let (done, failed) =
            records.split_at(if percent(15) { between(0..=records.len()) } else { records.len() });
        let ids: Vec<Id> = done.iter().filter_map(|it| it["body"].as_str()?.parse().ok()).collect();
        tracing::info!("the function handles {ids:?}, and fails {} more", failed.len());
        self.observer.count(Event::TriggerDelivery, ids.len());
        self.observer.count(Event::TriggerItemFailure, failed.len());
        self.observer.seen.lock().handled.extend(ids);
        json!({ "batchItemFailures": failed.iter().map(|it| json!({ "itemIdentifier": it["messageId"] })).collect::<Vec<_>>() })
    }
}

#[async_trait]
impl Transport for Function {
    async fn post(
        &self,
        _: &str,
        call: Invocation,
        time_limit: Duration,
    ) -> Result<Answer, Failure> {
        let answer = |status, body: Value| {
            Ok(Answer { status, headers: Default::default(), body: Some(body.to_string().into()) })
        };
        let (event, length, outcome) = match between(0..100) {
            0..5 => {
                (Event::TriggerOutage, Duration::ZERO, Err(Failure::Unreachable("refused".into())))
            }
            5..15 => (Event::TriggerThrottle, Duration::ZERO, answer(429, Value::Null)),
            15..20 => {
                (Event::TriggerHang, time_limit, Err(Failure::Failed("no answer in time".into())))
            }
            20..25 => (
                Event::TriggerError,
                millis(1..=1_500),
                answer(200, json!({ "errorType": "Error" })),
            ),
            _ => (
                Event::TriggerCall,
                millis(1..=1_500),
                answer(200, self.handle(&serde_json::from_slice(&call.body).unwrap_or_default())),
            ),
        };
        self.observer.note(event);
        self.begin(length);
        sleep(length).await;
        outcome
    }
}
