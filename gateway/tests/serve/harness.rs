//! A gateway process, and a plain JSON client for it.

use qferry_conformance::{GatewayCommand, GatewayProcess};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_qferry");

/// A status and a Query error code.
pub type Refusal = (u16, String);

/// A configuration file, a data folder and a log.
pub struct Install(pub TempDir);

impl Install {
    pub fn new(config: &str) -> Self {
        let install = Self(TempDir::new().unwrap());
        install.configure(config);
        install
    }

    pub fn configure(&self, config: &str) {
        fs::write(self.path("qferry.toml"), config).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, binary: impl Into<PathBuf>) -> GatewayCommand {
        let command =
            GatewayCommand::new(binary, self.path("log")).config(self.path("qferry.toml"));
        command.data_dir(self.path("data"))
    }

    /// The exit code and the output of `validate --online`.
    pub fn validate_online(&self) -> (i32, String) {
        let mut command = std::process::Command::new(BINARY);
        command.args(["validate", "--online", "--config"]).arg(self.path("qferry.toml"));
        let output = command.env("QFERRY_DATA_DIR", self.path("data")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    /// What a gateway that cannot start says.
    pub async fn refusal_to_start(&self) -> String {
        self.command(BINARY).start().await.err().expect("the gateway started").to_string()
    }

    pub async fn start(self) -> Gateway {
        let command = self.command(BINARY);
        self.start_with(command).await
    }

    pub async fn start_with(self, command: GatewayCommand) -> Gateway {
        let process = command.start().await.unwrap();
        Gateway { api: Api::at(process.endpoint()), process, install: self }
    }
}

pub struct Gateway {
    pub api: Api,
    pub process: GatewayProcess,
    pub install: Install,
}

impl std::ops::Deref for Gateway {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// A configuration with every queue on one backend. `route` has more keys of its route.
pub fn config_for(settings: &str, route: &str) -> String {
    format!(
        "cooldowns = false\nbackends.main = {settings}\n\
         routes = [{{ match = '*', backend = 'main', {route} }}]\n"
    )
}

pub async fn start(config: &str) -> Gateway {
    Install::new(config).start().await
}

impl Gateway {
    pub async fn restart(&mut self) {
        self.process.restart().await.unwrap();
        self.api = Api::at(self.process.endpoint());
    }

    pub fn hang_up(&self) {
        let id = Pid::from_raw(self.process.id().unwrap() as i32).unwrap();
        kill_process(id, Signal::HUP).unwrap();
    }

    /// Replaces the file, and waits until the gateway has reloaded it.
    pub async fn reload(&self, config: &str) {
        self.until_reloaded(|| self.install.configure(config)).await;
    }

    pub async fn until_reloaded(&self, cause: impl FnOnce()) {
        let reloads = || self.log().matches("reloaded the configuration").count();
        let before = reloads();
        cause();
        eventually(async || reloads() > before).await;
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(async || self.log().contains(text)).await;
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.install.path("log")).unwrap()
    }

    pub fn metrics_url(&self) -> String {
        format!("{}/metrics", self.admin_url())
    }

    pub fn admin_url(&self) -> String {
        let lines = self.log();
        let mut events =
            lines.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let serving = events.find(|event| event["message"] == "serving").unwrap();
        format!("http://{}", serving["admin"].as_str().unwrap())
    }

    pub async fn scrape(&self) -> String {
        self.http.get(self.metrics_url()).send().await.unwrap().text().await.unwrap()
    }

    /// The value of one series, or 0.
    pub async fn metric(&self, series: &str) -> u64 {
        let text = self.scrape().await;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        value.unwrap_or(0)
    }

    /// How often the backend `main` has called this operation of its service.
    pub async fn native_calls(&self, operation: &str) -> u64 {
        let labels = format!("backend=\"main\",operation=\"{operation}\"");
        self.metric(&format!("qferry_backend_calls_total{{{labels}}}")).await
    }

    pub async fn events(&self, queue: &str, event: &str) -> u64 {
        self.metric(&format!("qferry_messages_total{{queue=\"{queue}\",event=\"{event}\"}}")).await
    }

    pub async fn until_parked(&self, queue: &str, count: u64) {
        let series = format!("qferry_waiting_receives{{queue=\"{queue}\"}}");
        eventually(async || self.metric(&series).await == count).await;
    }
}

#[derive(Clone)]
pub struct Api {
    pub http: reqwest::Client,
    pub url: String,
}

impl Api {
    pub fn at(url: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60));
        Self { http: http.build().unwrap(), url: url.into() }
    }

    pub async fn post(&self, action: &str, body: impl Into<reqwest::Body>) -> reqwest::Response {
        let request =
            self.http.post(&self.url).header("x-amz-target", format!("AmazonSQS.{action}"));
        request.body(body).send().await.unwrap()
    }

    pub async fn try_call(&self, action: &str, request: Value) -> Result<Value, Refusal> {
        let response = self.post(action, request.to_string()).await;
        match refusal_in(&response) {
            Some(refusal) => Err(refusal),
            None => Ok(serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()),
        }
    }

    pub async fn call(&self, action: &str, request: Value) -> Value {
        self.try_call(action, request).await.unwrap_or_else(|why| panic!("{action}: {why:?}"))
    }

    /// The error code of a call that must fail, without AWS's legacy prefix.
    pub async fn refused(&self, action: &str, request: Value) -> String {
        let (_, code) =
            self.try_call(action, request.clone()).await.expect_err(&request.to_string());
        code.trim_start_matches("AWS.SimpleQueueService.").into()
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = self.http.get(format!("{}{path}", self.url)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn create(&self, name: &str, mut attributes: Value) {
        if name.ends_with(".fifo") {
            attributes["FifoQueue"] = json!("true");
            attributes["ContentBasedDeduplication"] = json!("true");
        }
        self.call("CreateQueue", json!({ "QueueName": name, "Attributes": attributes })).await;
    }

    /// On a FIFO queue, to the group `g`.
    pub async fn try_send(&self, queue: &str, body: &str) -> Result<Value, Refusal> {
        let group = queue.ends_with(".fifo").then_some("g");
        let request = json!({ "QueueUrl": queue, "MessageBody": body, "MessageGroupId": group });
        self.try_call("SendMessage", request).await
    }

    pub async fn send(&self, queue: &str, body: &str) -> Value {
        self.try_send(queue, body).await.unwrap()
    }

    /// Up to ten messages, with their system attributes.
    pub async fn receive(&self, queue: &str, wait: u32) -> Vec<Value> {
        let request = json!({
            "QueueUrl": queue, "WaitTimeSeconds": wait, "MaxNumberOfMessages": 10,
            "AttributeNames": ["All"]
        });
        let answer = self.call("ReceiveMessage", request).await;
        answer["Messages"].as_array().cloned().unwrap_or_default()
    }

    /// Waits for exactly one message, which must have this body.
    pub async fn take(&self, queue: &str, body: &str) -> Value {
        let mut messages = self.receive(queue, 20).await;
        assert_eq!(bodies(&messages), [body]);
        messages.remove(0)
    }

    pub fn long_poll(&self, queue: &str) -> tokio::task::JoinHandle<Vec<Value>> {
        let (api, queue) = (self.clone(), queue.to_owned());
        tokio::spawn(async move { api.receive(&queue, 20).await })
    }

    pub async fn delete(&self, queue: &str, message: &Value) {
        self.call("DeleteMessage", with_handle(queue, message)).await;
    }

    pub async fn hide(&self, queue: &str, message: &Value, seconds: u32) {
        let mut request = with_handle(queue, message);
        request["VisibilityTimeout"] = json!(seconds);
        self.call("ChangeMessageVisibility", request).await;
    }

    pub async fn attributes(&self, queue: &str) -> Value {
        let request = json!({ "QueueUrl": queue, "AttributeNames": ["All"] });
        self.call("GetQueueAttributes", request).await["Attributes"].take()
    }

    pub async fn visible(&self, queue: &str) -> u64 {
        self.attributes(queue).await["ApproximateNumberOfMessages"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    }
}

pub fn with_handle(queue: &str, message: &Value) -> Value {
    json!({ "QueueUrl": queue, "ReceiptHandle": message["ReceiptHandle"] })
}

pub fn refusal_in(response: &reqwest::Response) -> Option<Refusal> {
    let header = response.headers().get("x-amzn-query-error")?.to_str().unwrap();
    Some((response.status().as_u16(), header.split(';').next().unwrap().into()))
}

pub fn arn(queue: &str) -> String {
    format!("arn:aws:sqs:us-east-1:000000000000:{queue}")
}

pub fn redrive_to(queue: &str) -> Value {
    json!({ "RedrivePolicy": json!({ "deadLetterTargetArn": arn(queue), "maxReceiveCount": 1 }).to_string() })
}

pub fn bodies(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["Body"].as_str().unwrap()).collect()
}

/// Polls another process until it shows what is expected.
#[track_caller]
pub fn eventually(mut holds: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    let caller = std::panic::Location::caller();
    async move {
        let give_up = Instant::now() + Duration::from_secs(90);
        while !holds().await {
            assert!(Instant::now() < give_up, "never held: {caller}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            log.lines().rev().take(20).for_each(|line| println!("{line}"));
        }
    }
}
