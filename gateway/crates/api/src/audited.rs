//! Which calls get a record in the audit log. Both listeners use this.

use qferry_engine::audit::{Event, Identity, Service, Subjects};
use qferry_engine::catalog::Catalog;
use qferry_rules::caller::Caller;
use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Deref;
use uuid::Uuid;

/// A call that is denied is recorded whatever its kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unrecorded,
    /// A data event, unless it returns no message.
    Receive,
    Data,
    Recorded,
}

impl Kind {
    /// An action that is not known to be harmless counts as a change.
    pub fn of_action(name: &str) -> Self {
        match name.trim_end_matches("Batch") {
            "SendMessage" | "DeleteMessage" | "Publish" => Self::Data,
            "ReceiveMessage" => Self::Receive,
            "ChangeMessageVisibility" => Self::Unrecorded,
            name if name.starts_with("Get") || name.starts_with("List") => Self::Unrecorded,
            _ => Self::Recorded,
        }
    }
}

pub enum Outcome {
    /// The client hung up before the answer. The call may have taken effect all the same.
    Abandoned,
    Done,
    Failed(Cow<'static, str>),
    Denied(Cow<'static, str>),
}

/// It is filled in while the call is served, and writes its record when it is dropped. So a call
/// cannot escape the log by hanging up.
pub struct AuditedCall<C: Deref<Target = Catalog>> {
    catalog: C,
    request_id: Uuid,
    pub subjects: Subjects,
    pub address: Option<IpAddr>,
    pub service: Service,
    pub name: Cow<'static, str>,
    pub kind: Kind,
    /// `None` unless the caller has been authenticated.
    pub caller: Option<Caller>,
    /// The caller is an operator who gave the read-only token.
    pub is_read_only: bool,
    /// The configured key that a caller named, and failed to sign with.
    pub claimed_key: Option<String>,
    pub outcome: Outcome,
}

impl<C: Deref<Target = Catalog>> AuditedCall<C> {
    pub fn begin(catalog: C, service: Service, request_id: Uuid) -> Self {
        Self {
            catalog,
            request_id,
            subjects: Subjects::default(),
            address: None,
            service,
            name: "Unknown".into(),
            kind: Kind::Unrecorded,
            caller: None,
            is_read_only: false,
            claimed_key: None,
            outcome: Outcome::Abandoned,
        }
    }
}

impl<C: Deref<Target = Catalog>> Drop for AuditedCall<C> {
    fn drop(&mut self) {
        let (log, message_ids) = (&self.catalog.backends.audit, self.subjects.take_message_ids());
        let is_denied = matches!(self.outcome, Outcome::Denied(_));
        let is_wanted = match self.kind {
            Kind::Unrecorded => false,
            Kind::Receive => log.has_data_events() && !message_ids.is_empty(),
            Kind::Data => log.has_data_events(),
            Kind::Recorded => true,
        };
        if !is_wanted && !is_denied {
            return;
        }
        let unknown = Identity::Unknown { access_key_id: self.claimed_key.as_deref() };
        let arns = self.subjects.arns(&self.catalog.accounts);
        if let Some(variant) = self.subjects.variant() {
            self.name = format!("{} ({variant})", self.name).into();
        }
        log.record(&Event {
            service: self.service,
            name: &self.name,
            identity: match &self.caller {
                Some(_) if self.is_read_only => Identity::ReadOnlyOperator,
                caller => caller.as_ref().map_or(unknown, Identity::of),
            },
            address: self.address,
            request_id: self.request_id,
            resources: &arns.iter().map(String::as_str).collect::<Vec<_>>(),
            error_code: match &self.outcome {
                Outcome::Abandoned => Some("ClientDisconnected"),
                Outcome::Done => None,
                Outcome::Failed(code) | Outcome::Denied(code) => Some(code),
            },
            message_ids: &message_ids,
            changes: &[],
            is_frequent: is_denied || self.kind != Kind::Recorded,
        });
    }
}
