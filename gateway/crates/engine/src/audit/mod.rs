//! The audit log: one JSON line for each event, in the shape of a CloudTrail record.

mod event;
mod subjects;
mod writer;

pub use event::{Event, Identity, Service};
pub use subjects::{Subjects, note_function, note_messages, note_queue, note_topic, note_variant};

use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;
use uuid::Uuid;
use writer::Writer;

/// The audit log, which records changes, denied calls and what operators do.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    /// The file that records are appended to. Default: the log, on stderr.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub file: Option<PathBuf>,
    /// Also records sends, publishes, receives, deletes and dead-letterings, with message ids.
    pub data_events: bool,
}

/// The default one records nothing, and has no thread.
#[derive(Default)]
pub struct AuditLog {
    writer: Option<Writer>,
    has_data_events: bool,
}

impl AuditLog {
    pub fn start(settings: &AuditSettings) -> std::io::Result<Self> {
        let writer = Some(Writer::start(settings.file.clone())?);
        Ok(Self { writer, has_data_events: settings.data_events })
    }

    pub fn has_data_events(&self) -> bool {
        self.has_data_events
    }

    /// It never waits for the line to be written.
    pub fn record(&self, event: &Event) {
        if let Some(writer) = &self.writer {
            writer.add(&event.line(), event.is_frequent);
        }
    }

    /// A data event for what the gateway does with messages by itself. For dead letters, `resources`
    /// has the ARNs of where they were and of where they went.
    pub fn record_own_messages(
        &self,
        service: Service,
        name: &str,
        resources: &[&str],
        ids: impl IntoIterator<Item = Uuid>,
    ) {
        let ids: Vec<_> = if self.has_data_events { ids.into_iter().collect() } else { Vec::new() };
        if !ids.is_empty() {
            self.record(&Event {
                message_ids: &ids,
                is_frequent: true,
                ..Event::by_gateway(service, name, resources)
            });
        }
    }

    pub fn record_dead_letters(&self, service: Service, resources: &[&str], ids: &[Uuid]) {
        self.record_own_messages(service, "DeadLetterMessage", resources, ids.iter().copied());
    }

    pub fn dropped_lines(&self) -> u64 {
        self.writer.as_ref().map_or(0, Writer::dropped_lines)
    }

    /// Writes the lines that are waiting. It blocks, for a few seconds at most.
    pub fn flush(&self) {
        self.writer.iter().for_each(Writer::flush);
    }
}
