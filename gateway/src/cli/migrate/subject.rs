//! What the command is about: some queues, all of them, or a plan.

use crate::cli::gateway::{Gateway, Trouble};
use crate::cli::plan_file::Loaded;
use qferry_api::admin::plans::{PlanAction, PlanAnswer, PlanRequest};
use qferry_moves::plan::waves::PlanStatus;
use qferry_moves::report::Reports;
use qferry_rules::accounts::FullName;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::path::Path;

pub struct Subject<'a> {
    pub gateway: &'a Gateway,
    path: String,
    plan: Option<Plan>,
}

struct Plan {
    file: Loaded,
    /// As the gateway names them.
    queues: BTreeSet<FullName>,
    /// The id of the gateway's latest plan, if that is this one.
    id: Option<String>,
}

#[derive(Serialize)]
pub struct Standing {
    #[serde(flatten)]
    pub reports: Reports,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanStatus>,
    /// The plan's queues that have no move to its target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_begun: Vec<FullName>,
}

impl From<Reports> for Standing {
    fn from(reports: Reports) -> Self {
        Self { reports, plan: None, not_begun: Vec::new() }
    }
}

impl Standing {
    pub fn falls_short(&self) -> bool {
        self.reports.moves.iter().any(|report| !report.progress.stuck.is_empty())
            || self.plan.as_ref().is_some_and(|plan| plan.waves_done < plan.waves)
    }
}

impl<'a> Subject<'a> {
    pub fn new(
        gateway: &'a Gateway,
        pattern: Option<&str>,
        plan: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let path = pattern.map_or_else(
            || "/api/moves".into(),
            |it| format!("/api/moves/{}", it.replace('?', "%3F")),
        );
        let plan = plan.map(Loaded::read).transpose()?;
        Ok(Self {
            gateway,
            path,
            plan: plan.map(|file| Plan { file, queues: BTreeSet::new(), id: None }),
        })
    }

    pub fn is_plan(&self) -> bool {
        self.plan.is_some()
    }

    /// `action` is the last step of the route, with its slash.
    pub async fn post<T: DeserializeOwned>(
        &self,
        action: &str,
        body: &impl Serialize,
    ) -> Result<T, Trouble> {
        self.gateway.post(&format!("{}{action}", self.path), body).await
    }

    pub async fn ask_of_plan(&mut self, action: PlanAction) -> anyhow::Result<()> {
        let Some(Plan { file, queues, id }) = &mut self.plan else { return Ok(()) };
        let request = PlanRequest { plan: file.plan.clone(), action };
        let answer: PlanAnswer =
            self.gateway.post_with_progress("/api/plan", &request, "checking").await?;
        file.refuse_if_any(answer.mismatches)?;
        (*queues, *id) =
            (answer.queues.into_iter().collect(), answer.status.map(|status| status.id));
        Ok(())
    }

    pub async fn standing(&self) -> Result<Standing, Trouble> {
        let Some(Plan { file, queues, id }) = &self.plan else {
            return self.gateway.get::<Reports>(&self.path).await.map(Standing::from);
        };
        // The plan is read first, so that the moves of every wave that it has begun are listed.
        let latest: Option<PlanStatus> = self.gateway.get("/api/plan").await?;
        let mut reports: Reports = self.gateway.get(&self.path).await?;
        reports.moves.retain(|report| queues.contains(&report.queue) && report.to == file.plan.to);
        reports.moves.sort_by(|a, b| a.queue.cmp(&b.queue));
        reports.inlets.retain(|inlet| queues.contains(&inlet.queue));
        let begun: BTreeSet<_> = reports.moves.iter().map(|report| &report.queue).collect();
        let not_begun = queues.iter().filter(|name| !begun.contains(name)).cloned().collect();
        Ok(Standing {
            plan: latest.filter(|status| Some(&status.id) == id.as_ref()),
            reports,
            not_begun,
        })
    }
}
