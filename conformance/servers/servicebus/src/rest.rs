//! The Atom API for queues.

use crate::Census;
use crate::access::{Right, path_of};
use crate::broker::Broker;
use crate::entity::Entity;
use crate::faults::{Fault, Operation, Refusal};
use crate::settings::{SCHEMA, Settings};
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, IF_MATCH};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

const ATOM: &str = "http://www.w3.org/2005/Atom";
const COUNTS_SCHEMA: &str = "http://schemas.microsoft.com/netservices/2011/06/servicebus";
const MAX_PAGE: usize = 100;

type Answer = Result<(u16, String), Refusal>;

pub async fn answer(
    State(broker): State<Arc<Mutex<Broker>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl IntoResponse {
    let mut broker = broker.lock();
    let fault = broker.faults.take(Operation::Rest);
    let answer = Fault::admits(fault).and_then(|()| broker.rest(&method, &uri, &headers, &body));
    let answer = if fault == Some(Fault::LoseReply) { Err(Refusal::BROKEN) } else { answer };
    let (status, xml) = answer.unwrap_or_else(|Refusal(status, _, detail)| {
        (status, format!("<Error><Code>{status}</Code><Detail>{detail}</Detail></Error>"))
    });
    (
        StatusCode::from_u16(status).unwrap_or_default(),
        [(CONTENT_TYPE, "application/atom+xml")],
        xml,
    )
}

impl Broker {
    fn rest(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Answer {
        let path = path_of(uri.path());
        let token = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let bearer = token.strip_prefix("Bearer ");
        self.access.check(bearer.unwrap_or(token), bearer.is_some(), &path)?;
        self.access.allows(if method == Method::GET { Right::Read } else { Right::Manage })?;
        let query: HashMap<_, _> =
            form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).collect();
        query.get("api-version").ok_or(Refusal::invalid("The api-version is missing."))?;
        let error = self.switches.scheduled_count_error;
        let number = |name| query.get(name).and_then(|text| text.parse().ok());
        match (method.as_str(), path.as_str()) {
            ("GET", "$namespaceinfo") => {
                let tier = format!("<MessagingSKU>{:?}</MessagingSKU>", self.tier);
                Ok((200, entry("fake", "NamespaceInfo", &tier)))
            }
            ("GET", "$resources/queues") => {
                let page = self.entities.iter().skip(number("$skip").unwrap_or(0));
                let page = page.take(number("$top").unwrap_or(MAX_PAGE).min(MAX_PAGE));
                Ok((
                    200,
                    feed(
                        &page
                            .map(|(name, entity)| describe(name, entity, error))
                            .collect::<String>(),
                    ),
                ))
            }
            // A queue that is missing is an empty feed, and no 404.
            ("GET", name) => {
                Ok((200, self.entities.get(name).map_or(feed(""), |it| describe(name, it, error))))
            }
            ("PUT", name) => self.put(name, headers.contains_key(IF_MATCH), body),
            ("DELETE", name) => {
                self.entities.remove(name).ok_or(Refusal::MISSING)?;
                self.detach_where(Refusal::MISSING, |_, _, link| link.queue() == name);
                Ok((200, String::new()))
            }
            _ => Err(Refusal::invalid("The fake does not have this call.")),
        }
    }

    fn put(&mut self, name: &str, is_update: bool, body: &str) -> Answer {
        let settings = Settings::parse(body, self.tier)?;
        if self.switches.partitioned && !settings.partitioned {
            return Err(Refusal::invalid(
                "SubCode=40000. Non-partitioned entities are not allowed in partitioned namespace. \
                 The property EnablePartitioning must be set to true.",
            ));
        }
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        let fixed = |it: &Settings| (it.sessions, it.dedup_window.is_some());
        match (self.entities.get_mut(name), is_update) {
            (None, false) if is_plain && (1..=260).contains(&name.len()) => {
                let entity = self.entities.entry(name.into()).or_insert(Entity::new(settings));
                Ok((201, describe(name, entity, 0)))
            }
            (None, false) => Err(Refusal::invalid("The name is not allowed.")),
            (None, true) => Err(Refusal::MISSING),
            (Some(_), false) => Err(Refusal(409, "", "SubCode=40900. The entity exists.")),
            (Some(entity), true) if fixed(&entity.settings) == fixed(&settings) => {
                entity.settings = settings;
                Ok((200, describe(name, entity, 0)))
            }
            (Some(_), true) => Err(Refusal::invalid("Sessions and duplicate detection are fixed.")),
        }
    }
}

fn describe(name: &str, entity: &Entity, scheduled_count_error: i64) -> String {
    let Census { ready, locked, scheduled, dead_lettered } = entity.census();
    let counts = [
        ("Active", (ready + locked) as i64),
        ("DeadLetter", dead_lettered as i64),
        ("Scheduled", scheduled as i64 + scheduled_count_error),
        ("Transfer", 0),
        ("TransferDeadLetter", 0),
    ];
    let total: i64 = counts.iter().map(|(_, count)| count).sum();
    let count =
        |(kind, count)| format!("<d2p1:{kind}MessageCount>{count}</d2p1:{kind}MessageCount>");
    let time = |event| format!("<{event}At>0001-01-01T00:00:00Z</{event}At>");
    let inner = format!(
        "{}<MessageCount>{total}</MessageCount>{}\
         <CountDetails xmlns:d2p1=\"{COUNTS_SCHEMA}\">{}</CountDetails>",
        entity.settings.to_xml(),
        ["Created", "Updated", "Accessed"].map(time).concat(),
        counts.map(count).concat(),
    );
    entry(name, "QueueDescription", &inner)
}

fn entry(name: &str, kind: &str, inner: &str) -> String {
    format!(
        "<entry xmlns=\"{ATOM}\"><id>https://127.0.0.1/{name}</id><title type=\"text\">{name}</title>\
         <content type=\"application/xml\"><{kind} xmlns=\"{SCHEMA}\">{inner}</{kind}></content></entry>"
    )
}

fn feed(entries: &str) -> String {
    format!("<feed xmlns=\"{ATOM}\"><title type=\"text\">Queues</title>{entries}</feed>")
}
