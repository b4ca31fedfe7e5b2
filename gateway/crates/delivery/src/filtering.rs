//! Which subscriptions' filters a message passes.

use crate::notification::text_at;
use qferry_contract::envelope::{Content, Notice};
use qferry_engine::topics::LiveSubscription;
use qferry_rules::error::{Code, Result};
use qferry_rules::sns::filter::{attributes_as_json, body_as_json};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// The most matching that is done on the async worker, as tests times bytes. This much takes a few
/// milliseconds at worst. More goes to a blocking thread.
const MOST_INLINE_WORK: usize = 2 << 20;

/// How many blocking threads may be matching at once.
static THREADS: Semaphore = Semaphore::const_new(2);
const TURN: Duration = Duration::from_millis(100);

/// Applies filters to one message, reading it as JSON no more often than they need.
struct Matcher<'a> {
    content: &'a Content,
    notice: &'a Notice,
    subjects: HashMap<Option<&'a str>, Value>,
}

impl<'a> Matcher<'a> {
    fn of(content: &'a Content, notice: &'a Notice) -> Self {
        Self { content, notice, subjects: HashMap::new() }
    }

    fn passes(&mut self, subscription: &'a LiveSubscription) -> bool {
        let (settings, content) = (&subscription.settings, self.content);
        let Some(filter) = &settings.filter else { return true };
        let protocol = settings.filters_body.then_some(subscription.record.protocol.as_str());
        let read = || match protocol {
            Some(protocol) => body_as_json(&text_at(content, self.notice, protocol)),
            None => attributes_as_json(&content.attributes),
        };
        filter.admits(self.subjects.entry(protocol).or_insert_with(read))
    }
}

type Subscriptions<'a> = Vec<&'a Arc<LiveSubscription>>;

/// Those that the message passes, and the others.
pub async fn partition_by_filter<'a>(
    all: Subscriptions<'a>,
    content: &Content,
    notice: &Notice,
) -> Result<(Subscriptions<'a>, Subscriptions<'a>)> {
    let (of_body, of_attributes) =
        (content.body.len(), content.counted_bytes() - content.body.len());
    let work = all.iter().filter_map(|it| {
        let bytes = if it.settings.filters_body { of_body } else { of_attributes };
        Some(it.settings.filter.as_ref()?.weight().saturating_mul(bytes))
    });
    if work.fold(0, usize::saturating_add) <= MOST_INLINE_WORK {
        let mut matcher = Matcher::of(content, notice);
        return Ok(all.into_iter().partition(|it| matcher.passes(it)));
    }
    let mut verdicts = Box::pin(on_a_thread(&all, content, notice)).await?.into_iter();
    Ok(all.into_iter().partition(|_| verdicts.next().unwrap_or(true)))
}

/// Matches in short turns, so that a topic with many costly filters does not hold up other topics,
/// and the work stops soon if the publish is abandoned.
async fn on_a_thread(
    all: &Subscriptions<'_>,
    content: &Content,
    notice: &Notice,
) -> Result<Vec<bool>> {
    let failed = || Code::Internal.because("The topic's filters could not be applied.");
    let mut turn = THREADS.acquire().await.map_err(|_| failed())?;
    let (message, mut verdicts) = (Arc::new((content.clone(), notice.clone())), Vec::new());
    let all: Arc<[_]> = all.iter().map(|it| Arc::clone(it)).collect();
    loop {
        let (message, subscriptions) = (Arc::clone(&message), Arc::clone(&all));
        let some = move || {
            let (_turn, began) = (turn, Instant::now());
            let mut matcher = Matcher::of(&message.0, &message.1);
            for subscription in subscriptions.iter().skip(verdicts.len()) {
                verdicts.push(matcher.passes(subscription));
                if began.elapsed() > TURN {
                    break;
                }
            }
            verdicts
        };
        verdicts = tokio::task::spawn_blocking(some).await.map_err(|_| failed())?;
        if verdicts.len() == all.len() {
            return Ok(verdicts);
        }
        turn = THREADS.acquire().await.map_err(|_| failed())?;
    }
}
