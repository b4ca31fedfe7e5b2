//! Receives, sometimes extends, and then deletes, releases or lets the timeout run out.

use super::batch::{self, Entry};
use crate::cluster::{Action, Failure, url_of};
use crate::coverage::Event;
use crate::draw::{millis, one_of, percent, up_to};
use crate::observer::span;
use crate::scenario::{MAX_VISIBILITY_SECONDS, QueuePlan, Role};
use crate::world::World;
use anyhow::{Result, bail};
use qferry_checker::history::{Delete, Delivery, Id, Receive, Time};
use serde_json::{Value, json};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;
use tokio::time::sleep;
use tracing::info;

const LONGEST_POLL_SECONDS: u32 = 20;

/// A message that a consumer holds, with its receipt handle.
type Held = (Delivery, Value);

struct Consumer<'a> {
    world: &'a World,
    queue: &'a QueuePlan,
}

fn after(time: Time, seconds: u32) -> Time {
    time + span(Duration::from_secs(seconds.into()))
}

/// Works until the queues are drained.
pub async fn consume(world: &World, queue: &QueuePlan) -> Result<()> {
    let consumer = Consumer { world, queue };
    while let Some(received) = world.drained.run_until_cancelled(consumer.receive()).await {
        let (asked, messages) = received?;
        let answered = world.observer.now();
        let deliveries = consumer.work(asked, messages).await?;
        let receive = Receive { asked, answered, deliveries };
        world.records.borrow_mut().receives.entry(queue.role).or_default().push(receive);
    }
    Ok(())
}

impl Consumer<'_> {
    /// The first answer that is not empty, and when it was asked for.
    async fn receive(&self) -> Result<(Time, Vec<Value>)> {
        let (world, scenario) = (self.world, &self.world.scenario);
        loop {
            let is_busy = world.is_busy() && !world.steps_done.is_cancelled();
            if is_busy {
                // This leaves a backlog for a move to copy.
                sleep(up_to(scenario.longest_between_receives)).await;
            }
            let wait = if is_busy { scenario.poll_seconds } else { LONGEST_POLL_SECONDS };
            let request = json!({
                "QueueUrl": url_of(&self.queue.name),
                "MaxNumberOfMessages": one_of([1, 3, 10, 10]),
                "WaitTimeSeconds": wait,
            });
            let (asked, wait) = (world.observer.now(), Duration::from_secs(wait.into()));
            match world.call(Action::ReceiveMessage, request, wait).await {
                Ok(mut answer) => match answer["Messages"].take() {
                    Value::Array(messages) => return Ok((asked, messages)),
                    _ => continue,
                },
                Err(Failure::NotSent | Failure::Uncertain(_)) => {}
                Err(Failure::NoSuchQueue(_))
                    if world.records.borrow().may_have_been_deleted_since(asked) => {}
                Err(failure) => {
                    bail!("a receive from {} was rejected: {failure:?}", self.queue.name)
                }
            }
            sleep(millis(50..=2_000)).await;
        }
    }

    async fn work(&self, asked: Time, messages: Vec<Value>) -> Result<Vec<Delivery>> {
        let (world, name) = (self.world, &self.queue.name);
        let mut held: Vec<Held> = messages.into_iter().map(|it| self.hold(asked, it)).collect();
        info!("a consumer of {name} gets {:?}", ids(&held));
        world.observer.count(Event::Delivery, held.len());
        let unusual = world.scenario.percent_unusual;
        if percent(unusual) {
            self.extend(held.iter_mut().collect()).await?;
        }
        if percent(unusual) {
            sleep(up_to(Duration::from_secs(world.scenario.visibility_seconds.into()))).await;
        }
        let gives_up = percent(unusual / 2);
        let (failed, done): (Vec<_>, Vec<_>) =
            held.iter_mut().partition(|(delivery, _)| gives_up || self.always_fails(delivery));
        self.delete(done).await?;
        if percent(world.scenario.percent_released) {
            self.release(failed).await?;
        }
        Ok(held.into_iter().map(|(delivery, _)| delivery).collect())
    }

    fn hold(&self, asked: Time, mut message: Value) -> Held {
        // A backend that gives copies new ids would make every moved message look like a duplicate.
        // On FIFO, a true duplicate also shows as a delivery after a delete.
        let message_id = message["MessageId"].as_str().filter(|_| !self.world.scenario.is_fifo());
        let delivery = Delivery {
            id: message["Body"].as_str().and_then(|body| body.parse().ok()),
            copy: BuildHasherDefault::<DefaultHasher>::default().hash_one(message_id),
            hidden_until: after(asked, self.world.scenario.visibility_seconds),
            late_change: None,
            delete: None,
        };
        (delivery, message["ReceiptHandle"].take())
    }

    /// One message in three is to become a dead letter. If it does not, as when the queue has been
    /// created again with no redrive policy, it is deleted in the end.
    fn always_fails(&self, delivery: &Delivery) -> bool {
        let Some((max_receives, id)) = self.world.scenario.max_receives.zip(delivery.id) else {
            return false;
        };
        let claims = self.world.observer.seen.lock().claims_for_consumers.get(&id).copied();
        self.queue.role == Role::Main
            && id.is_multiple_of(3)
            && claims <= Some(2 * max_receives + 2)
    }

    async fn extend(&self, mut held: Vec<&mut Held>) -> Result<()> {
        let (asked, seconds) = (
            self.world.observer.now(),
            (2 * self.world.scenario.visibility_seconds).min(MAX_VISIBILITY_SECONDS),
        );
        let entries = self.change(&mut held, seconds, Event::Extension).await?;
        for ((delivery, _), entry) in held.into_iter().zip(entries) {
            // After a gap, the message may have been someone else's in between.
            if entry.confirmed && self.world.observer.now() < delivery.hidden_until {
                delivery.hidden_until = after(asked, seconds);
            }
        }
        Ok(())
    }

    async fn release(&self, mut held: Vec<&mut Held>) -> Result<()> {
        let asked = self.world.observer.now();
        self.change(&mut held, 0, Event::Release).await?;
        held.into_iter().for_each(|(it, _)| it.hidden_until = it.hidden_until.min(asked));
        Ok(())
    }

    async fn change(
        &self,
        held: &mut [&mut Held],
        seconds: u32,
        event: Event,
    ) -> Result<Vec<Entry>> {
        let (observer, asked) = (&self.world.observer, self.world.observer.now());
        observer.count(event, held.len());
        let entries = self.call(Action::ChangeMessageVisibilityBatch, held, Some(seconds)).await?;
        for ((delivery, _), entry) in held.iter_mut().map(|it| &mut **it).zip(&entries) {
            // A try that got no answer may be applied at any later time.
            if entry.uncertain_tries > 0 || observer.now() >= delivery.hidden_until {
                delivery.late_change.get_or_insert(asked);
            }
        }
        Ok(entries)
    }

    async fn delete(&self, held: Vec<&mut Held>) -> Result<()> {
        let asked = self.world.observer.now();
        let entries = self.call(Action::DeleteMessageBatch, &held, None).await?;
        let answered = self.world.observer.now();
        for ((delivery, _), entry) in held.into_iter().zip(entries) {
            delivery.delete = Some(Delete { asked, answered, outcome: entry.outcome() });
        }
        Ok(())
    }

    async fn call(
        &self,
        action: Action,
        held: &[&mut Held],
        seconds: Option<u32>,
    ) -> Result<Vec<Entry>> {
        if held.is_empty() {
            return Ok(Vec::new());
        }
        let entry = |it: &&mut Held| json!({ "ReceiptHandle": it.1, "VisibilityTimeout": seconds });
        let request = |open| json!({ "QueueUrl": url_of(&self.queue.name), "Entries": open });
        let entries =
            batch::call(self.world, action, held.iter().map(entry).collect(), request).await?;
        let (name, ids) = (&self.queue.name, ids(held.iter().map(|it| &**it)));
        let outcomes = batch::outcomes(&entries);
        info!("a consumer of {name} is answered: {action:?} {seconds:?} {ids:?} {outcomes:?}");
        Ok(entries)
    }
}

fn ids<'a>(held: impl IntoIterator<Item = &'a Held>) -> Vec<Id> {
    held.into_iter().filter_map(|(delivery, _)| delivery.id).collect()
}
