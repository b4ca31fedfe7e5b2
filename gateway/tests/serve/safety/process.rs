//! What the process's surroundings may do to it.

use crate::harness::{Api, BINARY, Install, eventually, start};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

fn signal(process: Option<u32>, signal: Signal) {
    kill_process(Pid::from_raw(process.unwrap() as i32).unwrap(), signal).unwrap();
}

#[tokio::test]
async fn sighup_does_not_end_it() {
    let mut gateway = start("").await;
    signal(gateway.process.id(), Signal::HUP);
    eventually(async || {
        assert_eq!(gateway.process.exit_status().unwrap(), None);
        gateway.log().contains("SIGHUP")
    })
    .await;
    gateway.create("q", json!({})).await;
}

#[tokio::test]
async fn the_harness_keeps_a_killed_gateways_port_from_other_servers() {
    let mut gateway = start("").await;
    gateway.process.kill().await.unwrap();
    // Linux picks among some 7,000 ports, so this many would all but surely meet a free one.
    for _ in 0..50_000 {
        let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert_ne!(other.local_addr().unwrap(), gateway.process.address());
    }
    gateway.restart().await;
    gateway.create("q", json!({})).await;
}

#[tokio::test]
async fn log_lines_that_nobody_reads_are_dropped_and_counted() {
    let install = Install::new("");
    let mut command = tokio::process::Command::new(BINARY);
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(install.path("data"));
    command.env("QFERRY_ADMIN_LISTEN", "127.0.0.1:0").kill_on_drop(true);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next_url =
        async || lines.next_line().await.unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
    let (api, metrics) = (Api::at(&next_url().await), Api::at(&next_url().await));

    let address = api.url.trim_start_matches("http://");
    let (mut answers, mut requests) =
        tokio::net::TcpStream::connect(address).await.unwrap().into_split();
    tokio::spawn(async move { tokio::io::copy(&mut answers, &mut tokio::io::sink()).await });
    let refused = format!("GET /?Action=Unknown HTTP/1.1\r\nHost: {address}\r\n\r\n").repeat(1000);
    eventually(async || {
        requests.write_all(refused.as_bytes()).await.unwrap();
        !metrics.get("").await.1.contains("qferry_log_lines_dropped_total 0\n")
    })
    .await;
    assert!(metrics.get("").await.1.contains("qferry_log_lines_dropped_total "));
    api.create("q", json!({})).await;
    drop(requests);
    signal(child.id(), Signal::TERM);
    let ended = tokio::time::timeout(Duration::from_secs(60), child.wait()).await;
    assert!(ended.unwrap().unwrap().success());
}
