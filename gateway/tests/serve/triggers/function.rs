//! A function whose calls the test answers one by one.

use crate::harness::{Gateway, eventually, start};
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

pub struct Function {
    pub url: String,
    calls: mpsc::Receiver<Call>,
}

pub struct Call {
    pub request: Request<Bytes>,
    answer: oneshot::Sender<Response<Bytes>>,
}

impl Function {
    pub async fn start() -> Self {
        let (sender, calls) = mpsc::channel(100);
        let url = serve(None, move |request: Request<Bytes>| {
            let (sender, (answer, answered)) = (sender.clone(), oneshot::channel());
            async move {
                // An aws backend asks SQS, at the same endpoint, whether it is there.
                if request.headers().contains_key("x-amz-target") {
                    return Some(reply(200, "{}"));
                }
                sender.send(Call { request, answer }).await.ok()?;
                answered.await.ok()
            }
        });
        Self { url: url.await, calls }
    }

    /// Declares the function `f`, and its trigger on `queue`. The other two have more keys of each.
    pub fn config(&self, queue: &str, function: &str, trigger: &str) -> String {
        format!(
            "functions = [{{ name = 'f', url = '{}', {function} }}]\ntriggers = [{{ queue = '{queue}', function = 'f', {trigger} }}]\n",
            self.url
        )
    }

    /// A gateway whose trigger begins with these messages waiting.
    pub async fn with_backlog(
        &self,
        queue: &str,
        attributes: Value,
        bodies: &[&str],
        function: &str,
        trigger: &str,
    ) -> Gateway {
        let gateway = start("").await;
        gateway.create(queue, attributes).await;
        for body in bodies {
            gateway.send(queue, body).await;
        }
        gateway.reload(&self.config(queue, function, trigger)).await;
        gateway
    }

    pub async fn next(&mut self) -> Call {
        tokio::time::timeout(Duration::from_secs(90), self.calls.recv())
            .await
            .expect("no call came")
            .unwrap()
    }

    pub fn has_no_call(&self) -> bool {
        self.calls.is_empty()
    }
}

impl Call {
    pub fn records(&self) -> Vec<Value> {
        serde_json::from_slice::<Value>(self.request.body()).unwrap()["Records"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.records().iter().map(|it| it["body"].as_str().unwrap().into()).collect()
    }

    pub fn receive_counts(&self) -> Vec<String> {
        self.records()
            .iter()
            .map(|it| it["attributes"]["ApproximateReceiveCount"].as_str().unwrap().into())
            .collect()
    }

    pub fn header(&self, name: &str) -> &str {
        str::from_utf8(
            self.request.headers().get(name).unwrap_or_else(|| panic!("no {name}")).as_bytes(),
        )
        .unwrap()
    }

    pub fn answer(self, status: u16, body: impl ToString) {
        let _ = self.answer.send(reply(status, body.to_string()));
    }

    pub fn succeed(self) {
        self.answer(200, "null");
    }

    /// Reports the messages with these bodies as failed.
    pub fn fail(self, bodies: &[&str]) {
        let failed =
            self.records().into_iter().filter(|it| bodies.contains(&it["body"].as_str().unwrap()));
        let failed: Vec<_> =
            failed.map(|it| json!({ "itemIdentifier": it["messageId"] })).collect();
        self.answer(200, json!({ "batchItemFailures": failed }));
    }
}

pub async fn until_deleted(gateway: &Gateway, queue: &str, count: u64) {
    eventually(async || gateway.events(queue, "deleted").await == count).await;
}

pub async fn of_trigger(gateway: &Gateway, metric: &str, queue: &str, more: &str) -> u64 {
    gateway
        .metric(&format!("qferry_trigger_{metric}{{queue=\"{queue}\",function=\"f\"{more}}}"))
        .await
}
