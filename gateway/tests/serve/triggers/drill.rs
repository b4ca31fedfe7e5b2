//! Replicas are killed while a function fails, hangs and throttles at random.

use crate::harness::{Api, Gateway, eventually, start};
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use qferry_servers::Postgres;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const QUEUES: [&str; 2] = ["jobs", "jobs.fifo"];
const LIMIT: usize = 4;
const GROUPS: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Seen {
    handled: BTreeSet<usize>,
    repeats: usize,
    out_of_order: Vec<usize>,
    open_calls: usize,
    most_open_calls: usize,
    open_groups: BTreeSet<usize>,
    groups_called_twice: usize,
}

struct Function {
    /// By queue.
    seen: Mutex<BTreeMap<String, Seen>>,
    random: Mutex<StdRng>,
}

impl Function {
    fn with<T>(&self, queue: &str, look: impl FnOnce(&mut Seen) -> T) -> T {
        look(self.seen.lock().entry(queue.into()).or_default())
    }

    async fn handle(self: Arc<Self>, request: Request<Bytes>) -> Response<Bytes> {
        let event: Value = serde_json::from_slice(request.body()).unwrap();
        let records = event["Records"].as_array().unwrap();
        let queue = records[0]["eventSourceARN"].as_str().unwrap().rsplit(':').next().unwrap();
        let numbers: Vec<usize> =
            records.iter().map(|it| it["body"].as_str().unwrap().parse().unwrap()).collect();
        let groups: BTreeSet<_> =
            numbers.iter().map(|it| it % GROUPS).filter(|_| queue == QUEUES[1]).collect();
        self.with(queue, |seen| {
            seen.open_calls += 1;
            seen.most_open_calls = seen.most_open_calls.max(seen.open_calls);
            seen.groups_called_twice +=
                groups.iter().filter(|it| !seen.open_groups.insert(**it)).count();
        });
        let (fate, stops_at) = {
            let mut random = self.random.lock();
            (
                random.random_range(0..100),
                random.random_range(0..numbers.len() * 12).min(numbers.len()),
            )
        };
        // Like Lambda, it ends a hanging handler by the timeout, and then it gives no answer.
        sleep(if fate < 3 { TIMEOUT / 2 } else { Duration::from_millis(fate) }).await;
        let answer = self.with(queue, |seen| {
            seen.open_calls -= 1;
            seen.open_groups.retain(|it| !groups.contains(it));
            match fate {
                0..3 => return None,
                3..8 => return Some(reply(429, "")),
                8..12 => return Some(reply(200, r#"{"errorType": "Error"}"#)),
                _ => {}
            }
            for number in &numbers[..stops_at] {
                let overtook = !groups.is_empty()
                    && number.checked_sub(GROUPS).is_some_and(|it| !seen.handled.contains(&it));
                seen.out_of_order.extend(overtook.then_some(number));
                seen.repeats += usize::from(!seen.handled.insert(*number));
            }
            let failed: Vec<_> = records[stops_at..]
                .iter()
                .map(|it| json!({ "itemIdentifier": it["messageId"] }))
                .collect();
            Some(reply(200, json!({ "batchItemFailures": failed }).to_string()))
        });
        if answer.is_none() {
            sleep(TIMEOUT * 2).await;
        }
        answer.unwrap_or_else(|| reply(500, ""))
    }
}

async fn fill(api: &Api, queue: &str, count: usize) {
    for first in (0..count).step_by(10) {
        let entry = |number: usize| {
            let group = (queue == QUEUES[1]).then(|| (number % GROUPS).to_string());
            json!({ "Id": number.to_string(), "MessageBody": number.to_string(), "MessageGroupId": group })
        };
        api.call("SendMessageBatch", json!({ "QueueUrl": queue, "Entries": (first..first + 10).map(entry).collect::<Vec<_>>() })).await;
    }
}

async fn has_open_calls(replica: &Gateway) -> bool {
    replica
        .scrape()
        .await
        .lines()
        .any(|line| line.starts_with("qferry_trigger_open_calls{") && !line.ends_with(" 0"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_or_reordered_and_the_limit_holds() {
    let count: usize = std::env::var("QF_TRIGGER_MESSAGES").map_or(3000, |it| it.parse().unwrap());
    let function =
        Arc::new(Function { seen: Mutex::default(), random: StdRng::seed_from_u64(7).into() });
    let shared = Arc::clone(&function);
    // In a task of its own, so that a call goes on when its caller is killed.
    let url = serve(None, move |request| {
        let call = tokio::spawn(Arc::clone(&shared).handle(request));
        async { call.await.ok() }
    })
    .await;
    let database = Postgres::start().unwrap();
    let trigger = |queue| {
        format!(
            "{{ queue = '{queue}', function = 'f', max_concurrency = {LIMIT}, report_batch_item_failures = true }}"
        )
    };
    let config = format!(
        "control.url = '{0}'\nbackends.main = {{ kind = 'postgres', url = '{0}' }}\nroutes = [{{ match = '*', backend = 'main' }}]\nsns.backend = 'main'\n\
         functions = [{{ name = 'f', url = '{url}', timeout_seconds = {1} }}]\ntriggers = [{2}]",
        database.url,
        TIMEOUT.as_secs(),
        QUEUES.map(trigger).join(", "),
    );
    let mut replicas = [start(&config).await, start(&config).await, start(&config).await];
    for queue in QUEUES {
        replicas[0].create(queue, json!({ "VisibilityTimeout": "1" })).await;
    }
    futures::future::join_all(QUEUES.map(|queue| fill(&replicas[0], queue, count))).await;

    let handled = || {
        QUEUES.map(|queue| function.with(queue, |seen| seen.handled.len())).iter().sum::<usize>()
    };
    let mut kills = 0;
    while handled() < 2 * count {
        let goal = (handled() + 1000).min(2 * count);
        for replica in &mut replicas {
            if has_open_calls(replica).await {
                replica.process.kill().await.unwrap();
                replica.restart().await;
                kills += 1;
                break;
            }
        }
        eventually(async || handled() >= goal).await;
    }
    for queue in QUEUES {
        let is_empty = |all: Value| {
            all["ApproximateNumberOfMessages"] == "0"
                && all["ApproximateNumberOfMessagesNotVisible"] == "0"
        };
        eventually(async || is_empty(replicas[0].attributes(queue).await)).await;
        function.with(queue, |seen| {
            println!(
                "{queue}: {count} handled, {} again, {kills} kills, at most {} calls at once",
                seen.repeats, seen.most_open_calls
            );
            assert_eq!(
                (seen.handled.len(), &seen.out_of_order[..], seen.groups_called_twice),
                (count, &[][..], 0)
            );
            assert_eq!(seen.most_open_calls, LIMIT);
        });
    }
    assert!(kills >= 2);
}
