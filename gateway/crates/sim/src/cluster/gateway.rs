//! Starting a real replica, and calling its actions with JSON in place of HTTP.

use super::clock::MachineClock;
use super::control::RemoteControl;
use super::settings::RemoteSettings;
use crate::function::Function;
use crate::observer::Observer;
use crate::scenario::TriggerPlan;
use crate::scenario::{QueuePlan, Scenario, TOPIC_BACKEND, name_for};
use anyhow::{Context, anyhow};
use qferry_access::Access;
use qferry_delivery::Destinations;
use qferry_delivery::functions::{FunctionSettings, Functions};
use qferry_engine::routes::{BackendSettings, Route, Router};
use qferry_moves::plan::check::Resolved;
use qferry_moves::plan::waves;
use qferry_moves::report;
use qferry_moves::{Rejection, finish, request};
use qferry_profiles::{BackendKind, Library};
use qferry_replica::declared::Declared;
use qferry_replica::{Replica, Settings, StoreSettings, Stores};
use qferry_rules::accounts::Accounts;
use qferry_rules::error::{ApiError, Code};
use qferry_triggers::declared::DeclaredTrigger;
use serde::Serialize;
use serde_json::{Value, json};
use std::sync::Arc;

const ACCOUNT: &str = "000000000000";
const REGION: &str = "us-east-1";

pub fn url_of(queue: &str) -> String {
    format!("http://localhost/{ACCOUNT}/{queue}")
}

pub fn arn_of(queue: &str) -> String {
    format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{queue}")
}

pub fn topic_arn(scenario: &Scenario) -> String {
    format!("arn:aws:sns:{REGION}:{ACCOUNT}:{}", name_for("topic", scenario.queue_type))
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    CreateQueue,
    DeleteQueue,
    PurgeQueue,
    GetQueueAttributes,
    SetQueueAttributes,
    SendMessageBatch,
    ReceiveMessage,
    ChangeMessageVisibilityBatch,
    DeleteMessageBatch,
    CreateTopic,
    Subscribe,
    PublishBatch,
    /// The admin API's calls, each with the `queue`, and the first also with `to`.
    BeginMove,
    ShowMove,
    FinishMove,
    StartPlan,
    ShowPlan,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("no replica is up")]
    NotSent,
    /// The call may have had its effect, and may succeed if it is repeated.
    #[error("{0}")]
    Uncertain(String),
    #[error("{0}")]
    NoSuchQueue(String),
    #[error("{0}")]
    Rejected(String),
}

impl From<ApiError> for Failure {
    fn from(ApiError { code, message, .. }: ApiError) -> Self {
        let text = format!("{code:?}: {message}");
        match code {
            Code::QueueDoesNotExist => Self::NoSuchQueue(text),
            _ if code.is_senders_fault() => Self::Rejected(text),
            _ => Self::Uncertain(text),
        }
    }
}

impl From<qferry_contract::Error> for Failure {
    fn from(error: qferry_contract::Error) -> Self {
        Self::Uncertain(error.message)
    }
}

/// The configuration that all replicas of a run share.
pub struct Blueprint {
    routes: Vec<Route>,
    library: Library,
    functions: Vec<FunctionSettings>,
    triggers: Vec<DeclaredTrigger>,
    function: Arc<Function>,
}

impl Blueprint {
    pub fn of(scenario: &Scenario, observer: &Arc<Observer>) -> anyhow::Result<Self> {
        let mut library = Library::built_in();
        for backend in &scenario.backends {
            let card = backend.card(scenario.queue_type).context("there is no card of SQS")?;
            library.add(card).map_err(|faults| anyhow!("a card is not valid: {faults:?}"))?;
        }
        let route = |queue: &QueuePlan| Route {
            account: None,
            region: None,
            pattern: queue.name.clone(),
            backend: queue.backend.into(),
            profile: None,
            tolerate: Vec::new(),
        };
        let function = |plan: TriggerPlan| json!({ "name": "f", "url": "http://function", "timeout_seconds": plan.timeout_seconds });
        let trigger = |plan: TriggerPlan| {
            json!({
                "queue": name_for("main", scenario.queue_type), "function": "f", "report_batch_item_failures": true,
                "batch_size": plan.batch_size, "batch_window_seconds": plan.window_seconds, "max_concurrency": plan.max_concurrency,
            })
        };
        Ok(Self {
            routes: scenario.queues.iter().map(route).collect(),
            library,
            functions: serde_json::from_value(
                scenario.trigger.map(function).into_iter().collect(),
            )?,
            triggers: serde_json::from_value(scenario.trigger.map(trigger).into_iter().collect())?,
            function: Function::new(scenario.trigger, observer).into(),
        })
    }
}

pub struct Gateway(Replica);

impl Gateway {
    pub async fn start(
        Blueprint { routes, library, functions, triggers, function }: &Blueprint,
        control: RemoteControl,
        backends: Vec<RemoteSettings>,
        clock: Arc<MachineClock>,
    ) -> anyhow::Result<Self> {
        let configured = |backend: RemoteSettings| {
            let name = backend.watcher.backend;
            (
                name.into(),
                BackendSettings { kind: BackendKind::named(name), settings: Arc::new(backend) },
            )
        };
        let accounts = Accounts::new(ACCOUNT, &[], REGION, &[]);
        let router = Router {
            accounts: accounts.clone(),
            routes: routes.clone(),
            backends: backends.into_iter().map(configured).collect(),
            library: library.clone(),
            missing_adapter: |_| None,
        };

        let functions = Functions::new(functions, accounts.clone(), function.clone()).into();
        let settings = Settings {
            access: Access::new(accounts.clone(), &[], &[]),
            destinations: Destinations::new(&Default::default(), &accounts, functions, true),
            topic_backend: TOPIC_BACKEND.into(),
            declared: Declared { triggers: triggers.clone(), ..Default::default() },
            public_url: None,
            own_url: "http://localhost".into(),
            peer_address: None,
            cloud_depths: false,
        };
        let for_stores = StoreSettings {
            router: router.into(),
            encryption: None,
            // The minute's bar on a deleted name would hide the races around a deletion.
            cooldowns: false,
            max_buffered_bytes: 64 << 20,
            passive: false,
            audit: Arc::default(),
        };
        let stores = Stores::open(control.open().await?, for_stores, clock).await?;
        Replica::start(stores, settings).await.map(Self)
    }

    pub async fn serve(&self, action: Action, request: Value) -> Result<Value, Failure> {
        use qferry_sqs::{queues, receipts, receive, send, settings};
        macro_rules! call {
            ($crate_name:ident.$service:ident, $permission:literal, $handler:path) => {{
                let call = $crate_name::Call::by_operator(&self.0.$service, $permission);
                let request = serde_json::from_value(request);
                let request = request.map_err(|error| Failure::Rejected(error.to_string()))?;
                Ok(json!(Box::pin($handler(&call, request)).await?))
            }};
        }
        match action {
            Action::CreateQueue => call!(qferry_sqs.sqs, "CreateQueue", queues::create_queue),
            Action::DeleteQueue => call!(qferry_sqs.sqs, "DeleteQueue", queues::delete_queue),
            Action::PurgeQueue => call!(qferry_sqs.sqs, "PurgeQueue", settings::purge_queue),
            Action::GetQueueAttributes => {
                call!(qferry_sqs.sqs, "GetQueueAttributes", settings::get_queue_attributes)
            }
            Action::SetQueueAttributes => {
                call!(qferry_sqs.sqs, "SetQueueAttributes", settings::set_queue_attributes)
            }
            Action::SendMessageBatch => {
                call!(qferry_sqs.sqs, "SendMessage", send::send_message_batch)
            }
            Action::ReceiveMessage => {
                call!(qferry_sqs.sqs, "ReceiveMessage", receive::receive_message)
            }
            Action::ChangeMessageVisibilityBatch => {
                call!(
                    qferry_sqs.sqs,
                    "ChangeMessageVisibility",
                    receipts::change_message_visibility_batch
                )
            }
            Action::DeleteMessageBatch => {
                call!(qferry_sqs.sqs, "DeleteMessage", receipts::delete_message_batch)
            }
            Action::CreateTopic => {
                call!(qferry_sns.sns, "CreateTopic", qferry_sns::topics::create_topic)
            }
            Action::Subscribe => {
                call!(qferry_sns.sns, "Subscribe", qferry_sns::subscriptions::subscribe)
            }
            Action::PublishBatch => {
                call!(qferry_sns.sns, "Publish", qferry_sns::publish::publish_batch)
            }
            Action::StartPlan => Box::pin(self.start_plan(request)).await.map(|()| Value::Null),
            Action::ShowPlan => {
                Ok(json!(waves::latest(&self.0.catalog.store).await.map_err(rejected)?))
            }
            Action::BeginMove | Action::ShowMove | Action::FinishMove => {
                Box::pin(self.serve_move(action, request)).await.map(|reports| json!(reports))
            }
        }
    }

    async fn start_plan(&self, file: Value) -> Result<(), Failure> {
        let (moves, refused) = (&self.0.moves, |why| Failure::Rejected(format!("{why:?}")));
        let file =
            serde_json::from_value(file).map_err(|error| Failure::Rejected(error.to_string()))?;
        let plan = Resolved::new(moves, &file).map_err(refused)?;
        match plan.mismatches(moves, &|_, _| ()).await.map_err(rejected)? {
            mismatches if mismatches.is_empty() => {
                waves::start(moves, &plan).await.map_err(rejected)
            }
            mismatches => Err(refused(mismatches)),
        }
    }

    async fn serve_move(&self, action: Action, request: Value) -> Result<impl Serialize, Failure> {
        let (Replica { catalog, moves, .. }, text) = (&self.0, |key: &str| request[key].as_str());
        let name = &[catalog.accounts.queue(text("queue").unwrap_or_default())?];
        if let Some(to) = text("to") {
            let request = request::Request {
                to: to.into(),
                profile: None,
                dry_run: false,
                leave_triggers: false,
            };
            request::begin(moves, name, &request).await.map_err(rejected)?;
        }
        let family = report::family_moves(&catalog.store, name).await?;
        if let Action::FinishMove = action {
            let request = finish::Request { seconds: 86_400, ..Default::default() };
            finish::ask(moves, &family, None, &request).await.map_err(rejected)?;
        }
        Ok(report::reports(&catalog.store, family).await?)
    }
}

fn rejected(rejection: Rejection) -> Failure {
    match rejection {
        Rejection::Refused(why) => Failure::Rejected(why),
        Rejection::Outage(why) => Failure::Uncertain(why),
    }
}
