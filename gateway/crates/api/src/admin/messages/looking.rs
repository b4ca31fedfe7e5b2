//! Looking at messages without claiming them.

use super::shown::Shown;
use crate::admin::{
    Answer, Failure, Json, bad_request, number, parameter, parameters, queue_named,
};
use axum::extract::{Path, State};
use http::Uri;
use qferry_contract::Position;
use qferry_engine::audit;
use qferry_replica::Replica;
use qferry_rules::accounts::FullName;
use qferry_rules::error::Result as ApiResult;
use qferry_sqs::single::removal::MOST_MESSAGES;
use qferry_sqs::single::search::{self, Filter};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

const USUAL_LIMIT: usize = 20;

/// After this long a request answers with what it has, so that its caller can show progress, or stop.
const TIME_FOR_A_PAGE: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    pub messages: Vec<Shown>,
    /// The `after` of the next request. A page can be empty although more follow.
    pub next: Option<String>,
    /// How many messages this request passed over, those that it returns included.
    pub examined: usize,
    /// What the page may be missing, and why.
    pub notes: Vec<String>,
}

impl Page {
    pub const MOST_MESSAGES: usize = 1000;

    /// Returns where the search of that queue goes on.
    fn add(&mut self, queue: &FullName, page: search::Page) -> Option<Position> {
        if !page.found.is_empty() {
            audit::note_queue(queue);
            audit::note_messages(page.found.iter().map(|it| it.seen.message.id));
        }
        self.messages.extend(page.found.into_iter().map(|found| Shown::of(queue, found)));
        self.examined += page.examined;
        self.notes.extend(page.notes);
        page.next
    }
}

pub async fn list(
    State(replica): State<Arc<Replica>>,
    Path(name): Path<String>,
    uri: Uri,
) -> Answer<Page> {
    let after = parameter(&uri, "after").map(|text| read_cursor(&text)).transpose()?;
    let limit = number(&uri, "limit", 1..=Page::MOST_MESSAGES)?.unwrap_or(USUAL_LIMIT);
    let split = |text: String| match text.split_once('=') {
        Some((name, value)) => (name.into(), Some(value.into())),
        None => (text, None),
    };
    let filter = Filter {
        contains: parameter(&uri, "contains"),
        attributes: parameters(&uri, "attribute").map(split).collect(),
        group: parameter(&uri, "group"),
        ids: ids_in(&uri)?,
    };
    let queue = queue_named(&replica, &name).await?;
    let (span, until) = ((after.unwrap_or_default(), limit), Instant::now() + TIME_FOR_A_PAGE);
    let found = search::page(&replica.sqs, &queue, &filter, span, until).await?;
    let mut page = Page::default();
    page.next = page.add(&queue.record.name, found).map(cursor);
    Ok(Json(page))
}

/// Searches every queue, in the order of their names. The cursor has a queue's name behind a slash.
pub async fn find(State(replica): State<Arc<Replica>>, uri: Uri) -> Answer<Page> {
    let filter = Filter { ids: ids_in(&uri)?, ..Filter::default() };
    if filter.ids.len() != 1 {
        return Err(bad_request("One id is needed."));
    }
    let given = parameter(&uri, "after");
    let (after, first) = match given.as_deref().map(|it| it.split_once('/').unwrap_or_default()) {
        Some((after, first)) => (read_cursor(after)?, first),
        None => Default::default(),
    };
    let mut names = replica.catalog.store.all_queue_names().await?;
    names.retain(|name| name.as_str() >= first);
    names.sort();
    let (mut page, until) = (Page::default(), Instant::now() + TIME_FOR_A_PAGE);
    for name in names {
        let mut next = Some(if name.as_str() == first { after } else { Position::default() });
        if let Some(after) = next.filter(|_| Instant::now() < until && page.messages.is_empty()) {
            next = match search_in(&replica, &name, &filter, after, until).await {
                Ok(found) => page.add(&name, found),
                Err(error) => {
                    page.notes.push(format!("{name} was not searched. {error}"));
                    None
                }
            };
        }
        if let Some(next) = next {
            page.next = Some(format!("{}/{name}", cursor(next)));
            break;
        }
    }
    Ok(Json(page))
}

async fn search_in(
    replica: &Replica,
    name: &FullName,
    filter: &Filter,
    after: Position,
    until: Instant,
) -> ApiResult<search::Page> {
    match replica.catalog.cached(name).await? {
        Some(queue) => search::page(&replica.sqs, &queue, filter, (after, 1), until).await,
        None => Ok(search::Page::default()),
    }
}

fn ids_in(uri: &Uri) -> Result<BTreeSet<Uuid>, Failure> {
    let ids: Result<BTreeSet<_>, _> = parameters(uri, "id").map(|id| id.parse()).collect();
    let ids = ids.map_err(|_| bad_request("id must be a MessageId, which is a UUID."))?;
    let too_many = || bad_request(format!("A request may name {MOST_MESSAGES} ids."));
    Some(ids).filter(|ids| ids.len() <= MOST_MESSAGES).ok_or_else(too_many)
}

fn cursor((sent_at, id): Position) -> String {
    format!("{sent_at}_{id}")
}

fn read_cursor(text: &str) -> Result<Position, Failure> {
    let position =
        text.split_once('_').and_then(|(time, id)| time.parse().ok().zip(id.parse().ok()));
    position.ok_or_else(|| bad_request("after must be the `next` of an earlier page."))
}
