//! A whole estate goes from SQS to PostgreSQL by `import`, `plan` and `migrate --plan`, under load,
//! while replicas are killed. `QF_ESTATE_QUEUES` sets its size.

use super::load::{Clients, Load, Queue};
use super::origin::fed_by_bucket;
use super::scale::{binary, size, start_built};
use crate::accounts::{arn_of, origin_settings};
use crate::harness::Gateway;
use crate::import::import;
use futures::future::join_all;
use qferry_servers::Postgres;
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const ACCOUNTS: [&str; 3] = ["000000000000", "111111111111", "222222222222"];
const REGIONS: [&str; 2] = ["us-east-1", "eu-west-1"];

/// Each producer and consumer has its own share of the queues, so that sends to a group are in order.
const WORKERS: usize = 8;

/// How often each queue is sent to.
const ROUND: Duration = Duration::from_secs(4);

/// How long a command runs before it is killed together with a replica.
const BETWEEN_KILLS: Duration = Duration::from_secs(25);

/// Each wave of FIFO queues takes over six minutes.
const LIMIT: Duration = Duration::from_secs(2400);

fn namespaces() -> Vec<(&'static str, &'static str)> {
    REGIONS.into_iter().flat_map(|region| ACCOUNTS.map(|account| (account, region))).collect()
}

fn clients_of(gateways: &[&str]) -> Vec<Clients> {
    namespaces()
        .into_iter()
        .map(|(account, region)| Clients::new(gateways, account, region))
        .collect()
}

/// Queues come in fives, and every account and region has the same names.
fn queues(count: usize) -> Vec<Queue> {
    let queue = |number: usize| {
        let (namespace, five) = (number / 5 % 6, number / 30);
        let (account, region) = namespaces()[namespace];
        let arn = |name: &str| arn_of("sqs", account, region, name);
        let name = [
            format!("dead{five}"),
            format!("jobs{five}"),
            format!("orders{five}.fifo"),
            format!("inbox{five}"),
            format!("plain{five}"),
        ];
        let (source, name) =
            (number.is_multiple_of(5).then(|| arn(&name[1])), name[number % 5].clone());
        Queue { namespace, arn: arn(&name), name, source, has_dead_letter_queue: number % 5 == 1 }
    };
    (0..count).map(queue).collect()
}

/// A topic, by its namespace and ARN, and its subscriber. Every other one is in another account.
type Topic = (usize, String, Queue);

/// One FIFO queue has a sender that makes it an inlet, as the topics' subscribers become.
fn is_fed_by_bucket(queue: &Queue) -> bool {
    queue.namespace == 0 && queue.name == "orders0.fifo"
}

async fn create_at_origin(origin: &[Clients], queues: &[Queue]) -> Vec<Topic> {
    for queue in queues {
        let mut attributes = vec![("VisibilityTimeout", "20".to_owned())];
        if queue.name.ends_with(".fifo") {
            attributes.extend(
                ["FifoQueue", "ContentBasedDeduplication"].map(|name| (name, "true".into())),
            );
            if is_fed_by_bucket(queue) {
                attributes.push(("Policy", fed_by_bucket()["Policy"].as_str().unwrap().into()));
            }
        } else if queue.has_dead_letter_queue {
            let policy = json!({ "deadLetterTargetArn": queue.arn.replace("jobs", "dead"), "maxReceiveCount": 3 });
            attributes.push(("RedrivePolicy", policy.to_string()));
        }
        let create = origin[queue.namespace].sqs(0).create_queue().queue_name(&queue.name);
        attributes
            .into_iter()
            .fold(create, |it, (name, value)| it.attributes(name.into(), value))
            .send()
            .await
            .unwrap();
    }
    let mut topics = Vec::new();
    let inboxes =
        queues.iter().filter(|queue| queue.name.starts_with("inbox")).take(queues.len() / 10);
    for (number, inbox) in inboxes.enumerate() {
        let namespace = (inbox.namespace + number % 2 * 4) % 6;
        let (sns, name) =
            (origin[namespace].sns(0), format!("events{}-{}", number / 6, number % 2));
        let arn = sns.create_topic().name(name).send().await.unwrap().topic_arn.unwrap();
        let statement = json!({
            "Effect": "Allow", "Principal": { "Service": "sns.amazonaws.com" }, "Action": "sqs:SendMessage",
            "Condition": { "ArnEquals": { "aws:SourceArn": arn } }
        });
        let set = origin[inbox.namespace].sqs(0).set_queue_attributes().queue_url(inbox.url());
        set.attributes("Policy".into(), json!({ "Statement": [statement] }).to_string())
            .send()
            .await
            .unwrap();
        let subscribe = sns.subscribe().topic_arn(&arn).protocol("sqs").endpoint(&inbox.arn);
        subscribe.attributes("RawMessageDelivery", "true").send().await.unwrap();
        topics.push((namespace, arn, inbox.clone()));
    }
    topics
}

async fn command(gateway: &Gateway, arguments: &[&str]) -> (bool, String) {
    let mut command = tokio::process::Command::new(binary());
    command.args(arguments).env("QFERRY_ADMIN_LISTEN", gateway.admin_url().replace("http://", ""));
    let output = command.kill_on_drop(true).output().await.unwrap();
    let text = if output.status.success() {
        output.stdout
    } else {
        [output.stdout, output.stderr].concat()
    };
    (output.status.success(), String::from_utf8(text).unwrap())
}

/// Returns how many replicas were killed.
async fn operate(replicas: &mut [Gateway], count: usize) -> usize {
    let path = replicas[0].install.path("plan.toml").display().to_string();
    let (is_fine, text) = command(&replicas[0], &["plan", "--to", "main", "--out", &path]).await;
    assert!(is_fine, "{text}");
    let mut kills = 0;
    let (is_fine, text) = loop {
        let replica = &mut replicas[kills % 3];
        match timeout(BETWEEN_KILLS, command(replica, &["migrate", "--plan", &path])).await {
            Ok(ended) => break ended,
            Err(_) => replica.restart().await,
        }
        kills += 1;
        // A FIFO source must be seen empty for a minute by one run, so the kills come in threes.
        if kills % 3 == 0 {
            let _ =
                timeout(4 * BETWEEN_KILLS, command(&replicas[0], &["migrate", "--plan", &path]))
                    .await;
        }
    };
    assert!(is_fine && text.contains(&format!("{count} queues")), "{text}");

    let (is_fine, text) = command(&replicas[1], &["migrate", "--plan", &path, "--finish"]).await;
    assert!(!is_fine && text.matches("cannot finish").count() == count / 10 + 1, "{text}");
    let finish = ["migrate", "--plan", &path, "--finish", "--keep-inlet", "--format", "json"];
    let (is_fine, text) = command(&replicas[2], &finish).await;
    assert!(is_fine, "{text}");
    let account: Value = serde_json::from_str(&text).unwrap();
    let done = account["moves"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["phase"] == "done" && it["to"] == "main");
    assert_eq!(
        (done.count(), account["inlets"].as_array().unwrap().len()),
        (count, count / 10 + 1)
    );
    kills
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_estate_moves_under_load_while_replicas_are_killed() {
    let (count, began) = (size("QF_ESTATE_QUEUES", 30), Instant::now());
    let listed = ACCOUNTS.map(|id| format!("{{ id = '{id}', regions = {REGIONS:?} }}")).join(", ");
    let accounts = format!("accounts = [{listed}]\n");
    let (origin, database, queues) =
        (start_built(&accounts).await, Postgres::start().unwrap(), queues(count));
    let (at_origin, load) = (clients_of(&[&origin.url]), Load::default());
    let topics = create_at_origin(&at_origin, &queues).await;
    let sent_to = || queues.iter().filter(|queue| queue.source.is_none());
    for (queue, turn) in sent_to().flat_map(|queue| (0..5).map(move |turn| (queue, turn))) {
        load.send(&at_origin[queue.namespace], queue, turn).await;
    }

    let mut config = accounts + &database.config(None) + "sns.backend = 'main'\n";
    for (index, (account, region)) in namespaces().into_iter().enumerate() {
        config +=
            &format!("backends.origin{index} = {}\n", origin_settings(&origin, account, region));
    }
    let mut replicas = join_all((0..3).map(|_| start_built(&config))).await;
    // A subscription to another origin's queue is carried once that queue has been imported.
    for (round, index) in (0..2).flat_map(|round| (0..6).map(move |index| (round, index))) {
        let (code, report) = import(&replicas[0], &format!("--from origin{index}")).await;
        assert!(code == 0 || round == 0, "{report}");
    }
    let urls: Vec<_> = replicas.iter().map(|replica| replica.url.clone()).collect();
    let (clients, is_moving) =
        (clients_of(&urls.iter().map(String::as_str).collect::<Vec<_>>()), Cell::new(true));

    let produce = async |worker: usize| {
        for turn in (0..).take_while(|_| is_moving.get()) {
            let round = sleep(ROUND);
            for queue in sent_to().skip(worker).step_by(WORKERS) {
                load.send(&clients[queue.namespace], queue, turn).await;
            }
            for (namespace, topic, inbox) in topics.iter().skip(worker).step_by(WORKERS) {
                load.publish(&clients[*namespace], topic, inbox, turn).await;
            }
            round.await;
        }
    };
    let consume = async |worker: usize| {
        for turn in 0.. {
            let round = sleep(ROUND / 2);
            for queue in queues.iter().skip(worker).step_by(WORKERS) {
                load.consume(&clients[queue.namespace], queue, turn).await;
            }
            round.await;
        }
    };
    let drill = async {
        let moving = async {
            let kills = operate(&mut replicas, count).await;
            is_moving.set(false);
            kills
        };
        let (kills, _) = tokio::join!(moving, join_all((0..WORKERS).map(produce)));
        for (namespace, topic, inbox) in &topics {
            load.publish(&at_origin[*namespace], topic, inbox, 0).await;
        }
        let fed = queues.iter().find(|queue| is_fed_by_bucket(queue)).unwrap();
        // What comes through the inlet must go behind this backlog.
        for (to, turn) in [&clients[0], &at_origin[0]]
            .into_iter()
            .flat_map(|to| (0..60).map(move |turn| (to, turn)))
        {
            load.send(to, fed, turn).await;
        }
        let give_up = Instant::now() + Duration::from_secs(180);
        while !load.missing().is_empty() && Instant::now() < give_up {
            sleep(ROUND / 4).await;
        }
        kills
    };
    let kills = tokio::select! {
        kills = timeout(LIMIT, drill) => kills.expect("the estate has not moved"),
        _ = join_all((0..WORKERS).map(consume)) => unreachable!(),
    };
    assert_eq!(load.missing(), [""; 0]);
    let record = load.0.lock();
    assert_eq!(record.faults, [""; 0]);
    assert!(record.received == record.acknowledged && record.dead_letters > 0 && kills >= 3);
    println!(
        "{count} queues and {} topics moved in {:.0?}, with {kills} kills: {} messages, {} dead letters, {} repeats",
        topics.len(),
        began.elapsed(),
        record.received.len(),
        record.dead_letters,
        record.repeats
    );
}
