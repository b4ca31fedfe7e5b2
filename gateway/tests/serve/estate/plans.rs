//! `qferry plan`, and running what it wrote.

use super::origin::{FUNCTION, Origin, fed_by_bucket};
use crate::audit::{outline, records};
use crate::harness::{Gateway, arn, eventually, redrive_to, start};
use crate::relocation::{qferry, report, succeed};
use crate::sns_client::TOPIC;
use qferry_servers::Azurite;
use serde_json::{Value, json};

async fn plan(gateway: &Gateway, arguments: &[&str]) -> (i32, Value) {
    let (code, output, error) =
        qferry(gateway, &[&["plan", "--format", "json"], arguments].concat()).await;
    (code, serde_json::from_str(&output).unwrap_or_else(|_| panic!("{output}{error}")))
}

fn queue<'a>(plan: &'a Value, name: &str) -> &'a Value {
    plan["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == name).unwrap()
}

#[tokio::test]
async fn a_plan_names_who_else_uses_each_queue_or_the_permission_that_it_lacked() {
    let origin = Origin::start().await;
    origin.gateway.create("dead", json!({})).await;
    origin.gateway.create("jobs", redrive_to("dead")).await;
    origin.gateway.create("uploads", fed_by_bucket()).await;
    origin.gateway.sns("CreateTopic", &[("Name", "t")]).await;
    origin.gateway.sns("Subscribe", &[("Protocol", "sqs"), ("Endpoint", &arn("jobs"))]).await;
    let gateway = origin.fronted("").await;
    gateway.send("jobs", "m").await;
    gateway.take("jobs", "m").await;
    origin.take_calls();

    let (code, held) = plan(&gateway, &["--to", "local"]).await;
    assert_eq!((code, &queue(&held, "uploads")["verdict"]), (1, &json!("no")), "{held:#}");
    let (code, all) = plan(&gateway, &["--to", "local", "--leave-triggers"]).await;
    let (jobs, uploads) = (queue(&all, "jobs"), queue(&all, "uploads"));
    assert_eq!((code, &jobs["arn"], &jobs["wave"]), (0, &json!(arn("jobs")), &json!(1)), "{all:#}");
    assert_eq!((&jobs["moves_with"], &jobs["observed"]["sent"]), (&json!(["dead"]), &json!(1)));
    let lists =
        |queue: &Value| ["topics", "services", "functions"].map(|it| queue["at_aws"][it].clone());
    assert_eq!(lists(jobs), [json!([TOPIC]), json!([]), json!([])]);
    assert_eq!(lists(uploads), [json!([]), json!(["arn:aws:s3:::photos"]), json!([FUNCTION])]);
    let changes = origin
        .take_calls()
        .into_iter()
        .filter(|(action, _)| !["Get", "List"].iter().any(|it| action.starts_with(it)));
    assert_eq!(changes.collect::<Vec<_>>(), []);
    assert_eq!(report(&gateway, "jobs").await, Value::Null);
    // A pattern takes in what has to move along.
    assert_eq!(
        plan(&gateway, &["job?", "--to", "local"]).await.1["queues"].as_array().unwrap().len(),
        2
    );

    origin.relayed.lock().denied = vec!["ListSubscriptions", "ListEventSourceMappings"];
    let (_, blind) = plan(&gateway, &["--to", "local"]).await;
    assert_eq!(lists(queue(&blind, "jobs")), [Value::Null, json!([]), Value::Null]);
    let text = succeed(&gateway, &["plan", "--to", "local"]).await;
    for expected in [
        "unknown without sns:ListSubscriptions",
        "unknown without lambda:ListEventSourceMappings",
        "arn:aws:s3:::photos",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[tokio::test]
async fn a_queue_that_does_not_fit_gets_no_wave_and_holds_back_its_family() {
    let azurite = Azurite::start().unwrap();
    let gateway = start(&crate::relocation::with_far(&azurite.settings())).await;
    gateway.create("dead", json!({})).await;
    gateway.create("jobs", redrive_to("dead")).await;
    gateway.create("unseen", json!({ "MaximumMessageSize": "1024" })).await;
    gateway.send("dead", &"x".repeat(100_000)).await;
    let file = gateway.install.path("plan.toml");
    let (code, all) = plan(&gateway, &["--to", "far", "--out", file.to_str().unwrap()]).await;
    let verdicts = ["dead", "jobs", "unseen"]
        .map(|it| (queue(&all, it)["verdict"].clone(), queue(&all, it)["wave"].clone()));
    assert_eq!(json!(verdicts), json!([["no", null], ["no", null], ["unknown", 1]]), "{all:#}");
    assert_eq!(code, 1);
    succeed(&gateway, &["migrate", "--plan", file.to_str().unwrap(), "--dry-run"]).await;
}

/// Twelve queues, of which `q0` has a dead-letter queue, and two more SQLite backends.
async fn planned() -> (Gateway, String, String) {
    let gateway = start("cooldowns = false\nbackends.far = { kind = 'sqlite', data_dir = 'far' }\nbackends.third = { kind = 'sqlite', data_dir = 'third' }").await;
    gateway.create("z-dead", json!({})).await;
    for number in 0..11 {
        let name = format!("q{number}");
        gateway.create(&name, if number == 0 { redrive_to("z-dead") } else { json!({}) }).await;
        gateway.send(&name, &name).await;
    }
    let path = gateway.install.path("plan.toml").display().to_string();
    succeed(&gateway, &["plan", "--to", "far", "--out", &path]).await;
    let text = std::fs::read_to_string(&path).unwrap();
    (gateway, path, text)
}

#[tokio::test]
async fn the_audit_log_says_what_was_asked_of_a_plan_and_whether_it_was_refused() {
    let (mut gateway, path, text) = planned().await;
    succeed(&gateway, &["migrate", "--plan", &path, "--dry-run"]).await;
    std::fs::write(&path, text.replace("\"q9\"", "\"gone\"")).unwrap();
    assert_eq!(qferry(&gateway, &["migrate", "--plan", &path]).await.0, 1);
    std::fs::write(&path, text).unwrap();
    succeed(&gateway, &["migrate", "--plan", &path]).await;
    let records = records(&mut gateway, "log").await;
    let mut lines = outline(&records);
    lines.retain(|line| line.starts_with("POST /api/plan") && !line.contains("(status)"));
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_eq!(lines[0], "POST /api/plan (dry run) Operator");
    assert!(lines[1].starts_with("POST /api/plan (start) Operator Conflict"), "{lines:?}");
    assert_eq!(lines[2], format!("POST /api/plan (start) Operator {}", arn("q0")));
    let started = records.iter().rfind(|it| it["eventName"] == "POST /api/plan (start)").unwrap();
    assert_eq!(started["resources"].as_array().unwrap().len(), 12);
}

#[tokio::test]
async fn a_plan_that_is_damaged_or_out_of_date_is_refused_with_its_line() {
    let (gateway, path, text) = planned().await;
    let line_of = |part: &str| text.lines().position(|line| line.contains(part)).unwrap() + 1;
    let refused = async |edited: &str, exit: i32, line: usize, cause: &str| {
        std::fs::write(&path, edited).unwrap();
        let (code, _, why) = qferry(&gateway, &["migrate", "--plan", &path]).await;
        assert!(
            code == exit && why.contains(&format!("plan.toml:{line}: ")) && why.contains(cause),
            "{code}: {why}"
        );
    };
    let second_wave = text.find("[[waves]] # 2").unwrap();
    refused(&text[..second_wave], 2, line_of("[[waves]] # 2") - 1, "cut short").await;
    refused(&text.replace("\"q1\",", "\"q1,"), 2, line_of("\"q1\""), "not TOML").await;
    refused(
        &text.replace("\"q1\", from", "\"q1\", form"),
        2,
        line_of("\"q1\""),
        "did you mean `from`",
    )
    .await;
    refused(&text.replace("to = \"far\"", "to = \"fra\""), 1, line_of("to = "), "no backend named")
        .await;
    refused(&text.replace("\"q9\"", "\"q1\""), 1, line_of("\"q9\""), "in wave 1 already").await;
    refused(&text.replace("\"q9\"", "\"gone\""), 1, line_of("\"q9\""), "There is no queue").await;
    refused(
        &text.replace("    { queue = \"z-dead\"", "#"),
        1,
        line_of("\"q0\""),
        "z-dead has to move with q0",
    )
    .await;
    succeed(&gateway, &["migrate", "q9", "--to", "third"]).await;
    refused(&text, 1, line_of("\"q9\""), "q9 is on third").await;
    assert_eq!(report(&gateway, "q0").await, Value::Null);
}

#[tokio::test]
async fn a_plan_outlives_its_command_and_its_gateway_and_accounts_for_every_message() {
    let (mut gateway, path, text) = planned().await;
    std::fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    // A message in flight keeps the first wave from ending.
    let held = gateway.take("q1", "q1").await;
    let arguments = ["migrate", "--plan", &path];
    tokio::select! {
        ended = qferry(&gateway, &arguments) => panic!("{ended:?}"),
        () = eventually(async || report(&gateway, "q1").await["waiting"].is_string()) => {}
    }
    let status = succeed(&gateway, &["migrate", "--plan", &path, "--status"]).await;
    assert!(
        status.contains("copied 0 of 2 waves") && status.contains("q1: messages are in flight"),
        "{status}"
    );
    assert_eq!(report(&gateway, "q9").await, Value::Null);

    gateway.restart().await;
    gateway.delete("q1", &held).await;
    crate::relocation::until(&gateway, "q9", "phase", "done").await;
    let account = succeed(&gateway, &arguments).await;
    let total: Vec<_> = account
        .lines()
        .find(|line| line.starts_with("12 queues"))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(total[2..], ["10", "1", "0", "0", "0", "0"], "{account}");
    gateway.take("q9", "q9").await;
}

#[tokio::test]
async fn a_plan_stops_before_a_wave_that_would_fail_or_when_it_is_told_to() {
    let (gateway, path, _) = planned().await;
    let (held, arguments) = (gateway.take("q1", "q1").await, ["migrate", "--plan", &path]);
    let stop = async {
        crate::relocation::until(&gateway, "q0", "phase", "done").await;
        succeed(&gateway, &["migrate", "--stop-plan"]).await;
        gateway.delete("q1", &held).await;
    };
    let ((code, account, _), ()) = tokio::join!(qferry(&gateway, &arguments), stop);
    assert!(code == 1 && account.contains("the operator stopped it"), "{account}");

    gateway.send("q1", "again").await;
    succeed(&gateway, &["migrate", "q1", "--to", "local"]).await;
    let held = gateway.take("q1", "again").await;
    let spoil = async {
        crate::relocation::until(&gateway, "q1", "to", "far").await;
        gateway.call("DeleteQueue", json!({ "QueueUrl": "q9" })).await;
        gateway.delete("q1", &held).await;
    };
    let ((code, account, _), ()) = tokio::join!(qferry(&gateway, &arguments), spoil);
    assert!(
        code == 1 && account.contains("wave 2 cannot begin") && account.contains("q9"),
        "{account}"
    );
    assert_eq!(report(&gateway, "q8").await, Value::Null);
}

#[tokio::test]
async fn a_pattern_moves_all_that_match_or_none() {
    let (gateway, ..) = planned().await;
    let said = succeed(&gateway, &["migrate", "q1*", "--to", "far", "--dry-run"]).await;
    assert_eq!(said.matches("would be copied").count(), 2, "{said}");
    let (code, _, why) = qferry(&gateway, &["migrate", "x*", "--to", "far"]).await;
    assert!(code == 1 && why.contains("No queue matches"), "{why}");
    let account = succeed(&gateway, &["migrate", "q?", "--to", "far"]).await;
    assert!(account.contains("11 queues") && account.contains("z-dead"), "{account}");
    assert_eq!(report(&gateway, "q10").await, Value::Null);
}
