//! The routes behind `qferry plan` and `qferry migrate --plan`.

use super::selection::{queues_matching, rejected};
use super::streaming::{Progress, streamed};
use super::{Answer, Failure, Json, read};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use http::StatusCode;
use qferry_engine::audit;
use qferry_moves::plan::check::{Mismatch, Resolved};
use qferry_moves::plan::file::PlanFile;
use qferry_moves::plan::survey;
use qferry_moves::plan::waves::{self, PlanStatus};
use qferry_moves::{finish, report};
use qferry_profiles::input::MAX_FILE_BYTES;
use qferry_replica::Replica;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

type Shared = State<Arc<Replica>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SurveyRequest {
    pub pattern: String,
    pub to: String,
    #[serde(default)]
    pub leave_triggers: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    pub plan: PlanFile,
    pub action: PlanAction,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanAction {
    Show,
    Check,
    Start,
    Finish(finish::Request),
}

#[derive(Default, Serialize, Deserialize)]
pub struct PlanAnswer {
    /// If there are any, nothing was done.
    pub mismatches: Vec<Mismatch>,
    pub queues: Vec<FullName>,
    pub status: Option<PlanStatus>,
}

pub fn routes() -> Router<Arc<Replica>> {
    Router::new()
        .route("/api/survey", post(survey))
        .route("/api/plan", get(latest).post(act))
        .route("/api/plan/stop", post(stop))
        .layer(DefaultBodyLimit::max(2 * MAX_FILE_BYTES as usize))
}

async fn survey(State(replica): Shared, body: Bytes) -> Result<Response, Failure> {
    let SurveyRequest { pattern, to, leave_triggers } = read(&body)?;
    let names = queues_matching(&replica, &pattern).await?;
    let work = |progress: Progress| async move {
        let surveyed = survey::survey(&replica.moves, names, &to, leave_triggers, &progress);
        surveyed.await.map_err(rejected)
    };
    Ok(streamed(work, |_| StatusCode::OK))
}

async fn latest(State(replica): Shared) -> Answer<Option<PlanStatus>> {
    Ok(Json(waves::latest(&replica.catalog.store).await.map_err(rejected)?))
}

async fn stop(State(replica): Shared) -> Answer<()> {
    Ok(Json(waves::stop(&replica.catalog.store).await.map_err(rejected)?))
}

async fn act(State(replica): Shared, body: Bytes) -> Result<Response, Failure> {
    let request: PlanRequest = read(&body)?;
    audit::note_variant(match request.action {
        PlanAction::Show => "status",
        PlanAction::Check => "dry run",
        PlanAction::Start => "start",
        PlanAction::Finish(_) => "finish",
    });
    let work = |progress| async move { carry_out(&replica, request, progress).await };
    Ok(streamed(work, |answer: &PlanAnswer| match answer.mismatches[..] {
        [] => StatusCode::OK,
        _ => StatusCode::CONFLICT,
    }))
}

async fn carry_out(
    replica: &Replica,
    PlanRequest { plan, action }: PlanRequest,
    progress: Progress,
) -> Result<PlanAnswer, Failure> {
    let (moves, store) = (&replica.moves, &replica.catalog.store);
    let refused = |mismatches| Ok(PlanAnswer { mismatches, ..PlanAnswer::default() });
    let plan = match Resolved::new(moves, &plan) {
        Ok(plan) => plan,
        Err(mismatches) => return refused(mismatches),
    };
    let queues = plan.names();
    if matches!(action, PlanAction::Start | PlanAction::Finish(_)) {
        queues.iter().for_each(audit::note_queue);
    }
    if matches!(action, PlanAction::Check | PlanAction::Start) {
        let mismatches = plan.mismatches(moves, &progress).await.map_err(rejected)?;
        if !mismatches.is_empty() {
            return refused(mismatches);
        }
    }
    match action {
        PlanAction::Show | PlanAction::Check => {}
        PlanAction::Start => waves::start(moves, &plan).await.map_err(rejected)?,
        PlanAction::Finish(request) => {
            let mut begun = report::all_moves(store).await?;
            begun.retain(|task| {
                task.to.backend == plan.to() && queues.binary_search(&task.queue).is_ok()
            });
            finish::ask(moves, &begun, None, &request).await.map_err(rejected)?;
        }
    }
    let status = waves::status(store, &plan).await.map_err(rejected)?;
    Ok(PlanAnswer { mismatches: Vec::new(), queues, status })
}
