//! A plan over many queues. `QF_PLAN_QUEUES` sets how many, and `QF_GATEWAY` names an optimised build.

use crate::harness::{BINARY, Install, redrive_to};
use crate::import::import;
use futures::{StreamExt, stream};
use qferry_servers::aws_settings;
use serde_json::{Value, json};
use std::time::Instant;

pub fn binary() -> String {
    std::env::var("QF_GATEWAY").unwrap_or(BINARY.into())
}

pub fn size(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

pub async fn start_built(config: &str) -> crate::harness::Gateway {
    let install = Install::new(config);
    let command = install.command(binary());
    install.start_with(command).await
}

#[tokio::test]
async fn a_plan_of_many_queues_stays_within_200_mib() {
    let (origin, count) = (start_built("").await, size("QF_PLAN_QUEUES", 120));
    let create_pair = async |number| {
        origin.create(&format!("dead{number}"), json!({})).await;
        origin.create(&format!("q{number}"), redrive_to(&format!("dead{number}"))).await;
    };
    stream::iter(0..count / 2).for_each_concurrent(8, create_pair).await;
    let mut gateway =
        start_built(&format!("backends.origin = {}", aws_settings(&origin.url))).await;
    assert_eq!(import(&gateway, "--from origin").await.0, 0);
    gateway.restart().await;

    let mut command = tokio::process::Command::new(binary());
    command
        .args(["plan", "--to", "local", "--format", "json", "--out"])
        .arg(gateway.install.path("plan.toml"));
    let began = Instant::now();
    let output = command
        .env("QFERRY_ADMIN_LISTEN", gateway.admin_url().replace("http://", ""))
        .output()
        .await
        .unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        plan["queues"].as_array().unwrap().iter().filter(|it| it["wave"].is_u64()).count(),
        count
    );

    let status =
        std::fs::read_to_string(format!("/proc/{}/status", gateway.process.id().unwrap())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let mib = peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10;
    println!(
        "a plan of {count} queues took {seconds:.1} s with the origin's answers, and the gateway's peak was {mib} MiB"
    );
    assert!(mib < 200, "{mib} MiB");
}
