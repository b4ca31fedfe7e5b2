//! Searching a queue one page at a time. The caller asks for each page, so a search that nobody
//! continues has stopped, and the gateway never holds more than one page of it.

use super::sides;
use crate::state::Sqs;
use qferry_contract::envelope::{Content, Unreadable};
use qferry_contract::{Look, Position, Seen};
use qferry_engine::queue::LiveQueue;
use qferry_rules::content::AttributeValue;
use qferry_rules::error::Result;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// After each step, a search rests this many times as long as the step took. So even if a step
/// keeps the queues' clients from the store altogether, they lose only a sixth of its time.
const REST: u32 = 5;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// A message must pass every test that is given.
#[derive(Default)]
pub struct Filter {
    /// Text that the body holds.
    pub contains: Option<String>,
    /// Names of attributes, each with the value that it must have, if any.
    pub attributes: Vec<(String, Option<String>)>,
    pub group: Option<String>,
    /// Any one of these. The search ends once it has found them all.
    pub ids: BTreeSet<Uuid>,
}

impl Filter {
    fn reads_content(&self) -> bool {
        self.contains.is_some() || !self.attributes.is_empty()
    }

    fn passes(&self, content: &Content) -> bool {
        let has = |(name, value): &(String, Option<String>)| {
            let found = content.attributes.iter().find(|attribute| attribute.name == *name);
            found.is_some_and(|found| {
                value.as_deref().is_none_or(|it| AttributeValue::from(found.clone()).text() == it)
            })
        };
        self.contains.as_deref().is_none_or(|text| content.body.contains(text))
            && self.attributes.iter().all(has)
    }

    /// How many messages one step examines, if `room` more would fit the page.
    fn step_size(&self, queue: &LiveQueue, room: usize) -> usize {
        let is_bulk = queue.holders().all(|side| side.card.capabilities.bulk_calls);
        match (self.reads_content(), self.group.is_some() || !self.ids.is_empty()) {
            // The extra one shows whether there is another page.
            (false, false) => room + 1,
            (false, true) if is_bulk => 4000,
            _ if is_bulk => 1000,
            _ => 200,
        }
    }
}

pub struct Found {
    pub seen: Seen,
    pub content: std::result::Result<Content, Unreadable>,
}

#[derive(Default)]
pub struct Page {
    /// In the order of their sends.
    pub found: Vec<Found>,
    /// Where the search goes on, unless it has reached the end.
    pub next: Option<Position>,
    pub examined: usize,
    /// What the page may be missing, and why.
    pub notes: Vec<String>,
}

/// Searches until it has `limit` messages or a page's worth of bytes, or until the time `until`.
pub async fn page(
    sqs: &Sqs,
    queue: &LiveQueue,
    filter: &Filter,
    (after, limit): (Position, usize),
    until: Instant,
) -> Result<Page> {
    let notes = sides::require_looking(queue)?.into_iter().collect();
    let mut search = Search { page: Page { notes, ..Page::default() }, bytes: 0, unsearched: 0 };
    let mut look = Look { after, most: 0, group: filter.group.clone(), ids: filter.ids.clone() };
    loop {
        let began = Instant::now();
        look.most = filter.step_size(queue, limit.saturating_sub(search.page.found.len()));
        let is_full = search.step(sqs, queue, filter, &look, limit).await?;
        let Some(next) = search.page.next else { break };
        look.after = next;
        sleep((began.elapsed() * REST).min(LONGEST_REST)).await;
        if is_full || Instant::now() >= until {
            break;
        }
    }
    let Search { mut page, unsearched, .. } = search;
    if unsearched > 0 {
        page.notes
            .push("Some messages cannot be opened, so their content was not searched.".into());
    }
    // Messages that were stored together can share their time, and their ids are in no order.
    page.found.sort_by_key(|it| (it.seen.message.sent_at, it.seen.message.sequence));
    Ok(page)
}

struct Search {
    page: Page,
    bytes: u64,
    unsearched: usize,
}

impl Search {
    /// Says whether the page is full.
    async fn step(
        &mut self,
        sqs: &Sqs,
        queue: &LiveQueue,
        filter: &Filter,
        look: &Look,
        limit: usize,
    ) -> Result<bool> {
        let (looked, page) = (sides::look(queue, look).await?, &mut self.page);
        let (mut reached, mut is_full) = (looked.examined.last().copied(), false);
        for seen in looked.found {
            let content = sqs.keys.open(&seen.message.envelope).await;
            self.unsearched += usize::from(content.is_err() && filter.reads_content());
            if content.as_ref().map_or(!filter.reads_content(), |it| filter.passes(it)) {
                let position = seen.message.position();
                self.bytes += seen.message.envelope.len() as u64;
                page.found.push(Found { seen, content });
                if page.found.len() >= limit || self.bytes >= Look::BYTE_BUDGET {
                    (reached, is_full) = (Some(position), true);
                    break;
                }
            }
        }
        let examined = looked.examined.partition_point(|position| Some(*position) <= reached);
        let is_found = |id: &Uuid| page.found.iter().any(|it| it.seen.message.id == *id);
        let has_ended = (looked.is_last && examined == looked.examined.len())
            || (!filter.ids.is_empty() && filter.ids.iter().all(is_found));
        page.examined += examined;
        page.next = reached.filter(|_| !has_ended);
        Ok(is_full)
    }
}
