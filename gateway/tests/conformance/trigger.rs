//! A trigger on a queue of any profile.

use crate::stub::{reply, serve};
use qferry_conformance::fixture::{queue_attributes, queue_name, visibility_near};
use qferry_conformance::sqs_client;
use qferry_profiles::{Card, QueueType};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;

pub struct Function {
    /// Declares it as `f`.
    pub config: String,
    /// The first body of each call.
    bodies: mpsc::Receiver<String>,
}

impl Function {
    /// It throttles its first call, and fails its second.
    pub async fn start() -> Self {
        let (sender, bodies) = mpsc::channel(100);
        let calls = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let url = serve(None, move |request| {
            let event: Value = serde_json::from_slice(request.body()).unwrap();
            sender.try_send(event["Records"][0]["body"].as_str().unwrap().into()).unwrap();
            let status = *[429, 500]
                .get(calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst))
                .unwrap_or(&200);
            async move { Some(reply(status, "null")) }
        });
        Self {
            config: format!(
                "functions = [{{ name = 'f', url = '{}', timeout_seconds = 4 }}]\n",
                url.await
            ),
            bodies,
        }
    }

    /// The message is tried until a call succeeds, and on a FIFO queue the next one follows it.
    pub async fn assert_is_triggered(mut self, endpoint: &str, card: &Card) {
        let (sqs, name) = (sqs_client(endpoint), queue_name("trigger-", card.queue_type));
        let attributes = queue_attributes(card, visibility_near(card, 4))
            .into_iter()
            .map(|(name, value)| (name.into(), value));
        sqs.create_queue()
            .queue_name(&name)
            .set_attributes(Some(attributes.collect()))
            .send()
            .await
            .unwrap();
        let mapping = json!({ "FunctionName": "f", "EventSourceArn": format!("arn:aws:sqs:us-east-1:000000000000:{name}"), "BatchSize": 1 });
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let made = http
            .post(format!("{endpoint}/2015-03-31/event-source-mappings"))
            .body(mapping.to_string())
            .send()
            .await
            .unwrap();
        assert_eq!(made.status(), 202, "{}", made.text().await.unwrap());

        for (body, calls) in [("first", 3), ("second", 1)] {
            let fifo = |text: &str| (card.queue_type == QueueType::Fifo).then(|| text.to_owned());
            let send = sqs.send_message().queue_url(&name).message_body(body);
            send.set_message_group_id(fifo("g"))
                .set_message_deduplication_id(fifo(body))
                .send()
                .await
                .unwrap();
            for _ in 0..calls {
                let called = timeout(Duration::from_secs(90), self.bodies.recv()).await;
                assert_eq!(called.ok().flatten().as_deref(), Some(body), "{}", card.name);
            }
        }
    }
}
