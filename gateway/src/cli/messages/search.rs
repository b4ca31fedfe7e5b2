//! Going through the pages of a search, with a progress bar.

use crate::cli::gateway::{Gateway, with_query};
use crate::cli::output::progress_bar;
use indicatif::ProgressBar;
use qferry_api::admin::messages::{Page, Shown};
use serde_json::Value;
use std::collections::BTreeSet;
use uuid::Uuid;

#[derive(clap::Args)]
pub struct Filter {
    /// Only messages whose body holds this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    contains: Option<String>,
    /// Only messages of this group
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// Only messages that have this attribute. It may be given more than once
    #[arg(long, value_name = "NAME[=VALUE]")]
    attribute: Vec<String>,
    /// Only the message with this id. It may be given more than once
    #[arg(long, value_name = "ID")]
    id: Vec<Uuid>,
}

type Query = Vec<(&'static str, String)>;

impl Filter {
    pub fn into_query(self) -> Query {
        let attributes = self.attribute.into_iter().map(|it| ("attribute", it));
        attributes
            .chain(self.contains.map(|it| ("contains", it)))
            .chain(self.group.map(|it| ("group", it)))
            .chain(with_ids(&self.id))
            .collect()
    }
}

pub fn with_ids(ids: &[Uuid]) -> Query {
    ids.iter().map(|id| ("id", id.to_string())).collect()
}

pub struct Search<'a> {
    gateway: &'a Gateway,
    path: String,
    /// The queue's page, which says how many messages there are to search.
    counted_at: Option<String>,
    query: Query,
    /// `None` once the end has been reached.
    after: Option<String>,
    pub bar: ProgressBar,
    /// What the results may be missing. Each note is printed once, when it arrives.
    pub notes: BTreeSet<String>,
}

impl<'a> Search<'a> {
    pub fn in_queue(gateway: &'a Gateway, queue: &str, query: Query) -> Self {
        Self {
            path: format!("/api/queues/{queue}/messages"),
            counted_at: Some(format!("/api/queues/{queue}")),
            bar: progress_bar("{bar:30} looked at {human_pos} of {human_len} messages", 0),
            ..Self::everywhere(gateway, query)
        }
    }

    pub fn everywhere(gateway: &'a Gateway, query: Query) -> Self {
        let bar = progress_bar("{spinner} looked at {human_pos} messages", 0);
        let (path, after) = ("/api/messages".into(), Some(String::new()));
        Self { gateway, path, counted_at: None, query, after, bar, notes: BTreeSet::new() }
    }

    pub fn has_ended(&self) -> bool {
        self.after.is_none()
    }

    /// Up to `most` further messages. There may be none although the search has not ended.
    pub async fn next_page(&mut self, most: u64) -> anyhow::Result<Vec<Shown>> {
        let limit = most.min(Page::MOST_MESSAGES as u64).to_string();
        let position = [("after", self.after.take().unwrap_or_default()), ("limit", limit)];
        let path = with_query(&self.path, &[&self.query[..], &position].concat());
        let Page { messages, next, examined, notes } = self.gateway.get(&path).await?;
        self.after = next;
        if let Some(path) =
            self.counted_at.take().filter(|_| !self.has_ended() && !self.bar.is_hidden())
        {
            let page: Value = self.gateway.get(&path).await?;
            let counts = ["visible", "in_flight", "delayed"].map(|it| page["queue"][it].as_u64());
            self.bar.set_length(counts.into_iter().flatten().sum());
        }
        self.bar.inc(examined as u64);
        for note in notes.into_iter().filter(|note| self.notes.insert(note.clone())) {
            self.bar.suspend(|| eprintln!("{note}"));
        }
        Ok(messages)
    }
}
