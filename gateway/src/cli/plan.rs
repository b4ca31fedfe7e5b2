//! `qferry plan`.

use super::gateway::{Gateway, queue_pattern};
use super::output::{Output, columns, section};
use super::{ConfigFile, plan_file};
use anyhow::Context;
use indicatif::HumanCount;
use qferry_api::admin::plans::SurveyRequest;
use qferry_moves::carrying;
use qferry_moves::origin::Dependants;
use qferry_moves::plan::survey::{Assessment, Costs, Survey};
use qferry_profiles::explain::Verdict;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// A queue's name or ARN, or a pattern with * and ?
    #[arg(value_parser = queue_pattern, default_value = "*")]
    pattern: String,
    /// The backend that the queues would move to
    #[arg(long, value_name = "BACKEND")]
    to: String,
    /// Write the waves to this file, for `qferry migrate --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Give a queue a wave even if a Lambda function that polls it at AWS would then get nothing
    #[arg(long)]
    leave_triggers: bool,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    output: Output,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(
    Arguments { pattern, to, out, leave_triggers, file, output }: Arguments,
) -> anyhow::Result<ExitCode> {
    let (gateway, request) =
        (Gateway::named_in(&file)?, SurveyRequest { pattern, to, leave_triggers });
    let survey: Survey = gateway.post_with_progress("/api/survey", &request, "looking at").await?;
    match out {
        Some(path) if survey.queues.iter().any(|queue| queue.wave.is_some()) => {
            let written = std::fs::write(&path, plan_file::as_toml(&survey));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Some(path) => eprintln!("No queue would move, so {} was not written.", path.display()),
        None => {}
    }
    output.print(&survey, as_lines)?;
    let is_refused = survey.queues.iter().any(|queue| queue.verdict == Verdict::No);
    Ok(if is_refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn as_lines(survey: &Survey) -> Vec<String> {
    let Survey {
        to,
        queues,
        monthly_cost_usd: Costs { before, after, while_sweeping },
        cost_leaves_out,
    } = survey;
    let head = [
        "QUEUE",
        "FROM",
        "VERDICT",
        "WAVE",
        "SENT/MONTH",
        "PEAK/S",
        "LARGEST",
        "$ BEFORE",
        "$ AFTER",
    ];
    let mut lines = columns([head.map(String::from)].into_iter().chain(queues.iter().map(row)));
    let reasons = |verdict| {
        by_text(
            queues,
            move |queue| if queue.verdict == verdict { queue.reasons.clone() } else { Vec::new() },
        )
    };
    lines.extend(section("Cannot move", reasons(Verdict::No)));
    lines.extend(section("Not known to fit", reasons(Verdict::Unknown)));
    lines.extend(section("Move together", families(queues)));
    lines.extend(section("Others at AWS", by_text(queues, others)));
    let triggers = queues.iter().flat_map(|queue| &queue.at_aws).flat_map(|it| &it.triggers);
    lines.extend(section(
        "To keep the Lambda functions running, add this to the configuration",
        carrying::as_toml(triggers),
    ));
    let unknown = |queue: &Assessment| {
        let all = queue.at_aws.iter().flat_map(|it| &it.unknown);
        all.map(|it| format!("unknown without {} ({})", it.permission, it.error)).collect()
    };
    lines.extend(section("Could not look", by_text(queues, unknown)));
    let costs =
        [("now", before), (&*format!("on {to}"), after), ("until the finish", while_sweeping)];
    lines.extend(section(
        "Monthly cost at list prices, with the free allowances that the table leaves out",
        columns(costs.map(|(when, usd)| [when.into(), format!("${usd:.2}")])),
    ));
    lines.extend(section("The costs leave out", cost_leaves_out));
    let count = |verdict| queues.iter().filter(|queue| queue.verdict == verdict).count();
    let [fit, unknown, no] = [Verdict::Fits, Verdict::Unknown, Verdict::No].map(count);
    let waves = queues.iter().filter_map(|queue| queue.wave).max().unwrap_or(0);
    lines.extend([
        String::new(),
        format!("Verdicts: {fit} fits, {unknown} unknown, {no} no. Waves: {waves}."),
    ]);
    lines
}

fn row(queue: &Assessment) -> [String; 9] {
    let Assessment { full_name, from, verdict, wave, observed, monthly_cost_usd: usd, .. } = queue;
    let seen = |count: Option<u64>| count.map_or("unknown".into(), |it| HumanCount(it).to_string());
    [
        full_name.to_string(),
        from.clone(),
        verdict.to_string(),
        wave.map_or("-".into(), |wave| wave.to_string()),
        seen(observed.messages_per_month),
        seen(observed.peak_messages_per_second.map(|peak| peak as u64)),
        seen(observed.max_message_bytes),
        format!("{:.2}", usd.before),
        format!("{:.2}", usd.after),
    ]
}

/// Each text once, with the queues that it is about.
fn by_text(queues: &[Assessment], texts: impl Fn(&Assessment) -> Vec<String>) -> Vec<String> {
    let mut about = BTreeMap::<_, Vec<_>>::new();
    for queue in queues {
        texts(queue)
            .into_iter()
            .for_each(|text| about.entry(text).or_default().push(queue.full_name.as_str()));
    }
    let lines = about.into_iter().flat_map(|(text, names)| {
        let all = (names.len() > 1 && names.len() == queues.len()).then(|| "every queue".into());
        [
            text.replace(char::is_control, " "),
            format!("    {}", all.unwrap_or_else(|| names.join(", "))),
        ]
    });
    lines.collect()
}

fn families(queues: &[Assessment]) -> BTreeSet<String> {
    let family = |queue: &Assessment| {
        let members = BTreeSet::from_iter(
            queue.moves_with.iter().chain([&queue.full_name]).map(|it| it.as_str()),
        );
        Vec::from_iter(members).join(", ")
    };
    queues.iter().filter(|queue| !queue.moves_with.is_empty()).map(family).collect()
}

fn others(queue: &Assessment) -> Vec<String> {
    let Some(Dependants { topics, services, functions, direct_senders, .. }) = &queue.at_aws else {
        return Vec::new();
    };
    let lists = [
        (topics, "delivers there, so the finish needs an inlet"),
        (services, "may send there by the policy, so the finish needs an inlet"),
        (functions, "polls there, and gets nothing that is sent after the move"),
        (direct_senders, "may send straight to SQS by the policy"),
    ];
    let named = lists
        .into_iter()
        .flat_map(|(list, what)| list.iter().flatten().map(move |who| format!("{who} {what}")));
    let own_account = match queue.observed.sent == 0 && queue.observed.received > 0 {
        true => {
            "someone sends straight to SQS: messages were received, and none was sent through the gateway"
        }
        false => {
            "senders in the queue's own account need no policy, and are unknown until a sweep meets them"
        }
    };
    named.chain([own_account.into()]).collect()
}
