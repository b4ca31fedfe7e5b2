//! `qferry-conformance trial`, on Google's emulators and with a control store in PostgreSQL.

use crate::sandbox::{Sandbox, assert_mentions};
use qferry_google_emulators::{Code, Database};
use qferry_servers::{Gcloud, Postgres};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use std::path::Path;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// Each secret of the configuration holds this.
const SECRET: &str = "hunter2";

const BRIEFLY: &[&str] = &["--messages=60", "--case=delivery/nothing-lost", "--case=purge/"];

struct Account {
    sandbox: Sandbox,
    database: Database,
    control: Postgres,
}

struct Ended {
    code: i32,
    stdout: String,
    report: Value,
}

/// Cargo builds it beside the gateway for its own package's test `cli`.
fn conformance(sandbox: &Sandbox) -> Command {
    let gateway = Path::new(env!("CARGO_BIN_EXE_qferry"));
    let mut command = Command::new(gateway.with_file_name("qferry-conformance"));
    command.args(["trial", "--config", "q.toml"]).current_dir(sandbox.path("")).env_clear();
    command.env("TMPDIR", sandbox.path("tmp")).stdin(Stdio::null()).kill_on_drop(true);
    command
}

impl Account {
    /// As a gateway in service would be set up, with a key, a token and a declared queue.
    async fn on(service: Gcloud, pattern: &str) -> Self {
        let (database, mut control) =
            (Database::create(service).await.unwrap(), Postgres::start().unwrap());
        let mut connection = PgConnection::connect(&control.url).await.unwrap();
        let change = AssertSqlSafe(format!("ALTER ROLE CURRENT_USER PASSWORD '{SECRET}'"));
        sqlx::query(change).execute(&mut connection).await.unwrap();
        let mut url: url::Url = control.url.parse().unwrap();
        url.set_password(Some(SECRET)).unwrap();
        control.url = url.to_string();
        let config = format!(
            "listen = '0.0.0.0:1'\nadmin_token_file = 'token'\ncontrol.url = '{url}'\n\
             credentials = [{{ access_key_id = 'app', secret_access_key = '{SECRET}-key' }}]\n\
             backends.main = {}\nroutes = [{{ match = '{pattern}', backend = 'main' }}]\n\
             queues = [{{ name = '{}' }}]",
            database.settings(),
            pattern.replace('*', "declared"),
        );
        let token = format!("{SECRET}-token-of-a-decent-length");
        let sandbox =
            Sandbox::new().file("q.toml", config).file("token", token).file("tmp/.keep", "");
        Self { sandbox, database, control }
    }

    /// Tells `at_line` of each line of progress, with the trial's process.
    async fn try_it(&self, flags: &[&str], mut at_line: impl FnMut(&str, Pid)) -> Ended {
        let mut command = conformance(&self.sandbox);
        command.args(["--yes", "--evidence", "vendor-emulator"]).args(flags).process_group(0);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_raw(child.id().unwrap() as i32).unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            println!("{line}");
            assert!(!line.contains(SECRET));
            at_line(&line, pid);
        }
        let output = child.wait_with_output().await.unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let report = std::fs::read_to_string(self.sandbox.path("trial.json")).unwrap();
        println!("{stdout}");
        assert!(!stdout.contains(SECRET));
        for private in [SECRET, "projects/", "postgres://"] {
            assert!(!report.contains(private), "{private} is in {report}");
        }
        Ended { code: output.status.code().unwrap(), stdout, report: report.parse().unwrap() }
    }

    /// In the backend, in the control store's database, and on this machine.
    async fn left_behind(&self) -> Vec<String> {
        let mut connection = PgConnection::connect(&self.control.url).await.unwrap();
        let schemas = "SELECT nspname::text FROM pg_namespace \
                       WHERE nspname !~ '^(pg_|public$|information_schema$)'";
        let mut left: Vec<String> =
            sqlx::query_scalar(schemas).fetch_all(&mut connection).await.unwrap();
        left.extend(self.database.contents().await.unwrap());
        let files = ["", "tmp"].map(|it| std::fs::read_dir(self.sandbox.path(it)).unwrap());
        left.extend(
            files.into_iter().flatten().map(|it| it.unwrap().file_name().display().to_string()),
        );
        let own = ["q.toml", "token", "tmp", ".keep", "trial.json", "trial.json.log"];
        left.retain(|name| !own.contains(&name.as_str()));
        left
    }
}

async fn assert_passes(service: Gcloud, pattern: &str, flags: &[&str], expected: &[&str]) {
    if service.skips(&format!("cli::trial of {}", expected.join(" and "))) {
        return;
    }
    let account = Account::on(service, pattern).await;
    let Ended { code, stdout, report } = account.try_it(flags, |_, _| ()).await;
    assert_eq!((code, &report["passed"]), (0, &true.into()));
    assert!(stdout.find("In all about $0.").unwrap() < stdout.find("conforms").unwrap());
    let profiles = report["backends"][0]["profiles"].as_array().unwrap();
    assert_eq!(profiles.len(), expected.len());
    for (tried, &profile) in profiles.iter().zip(expected) {
        assert_eq!([&tried["run"]["served_by"], &tried["drill"]["profile"]], [profile; 2]);
        assert_eq!(
            [&tried["run"]["evidence"], &tried["drill"]["evidence"]],
            ["vendor-emulator"; 2]
        );
        assert_eq!(tried["drill"]["replicas"], 2);
    }
    assert_eq!(account.left_behind().await, [""; 0]);
    assert!(!account.sandbox.path("trial.json.log").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_routed_profile_is_tried_with_two_replicas_and_nothing_is_left() {
    assert_passes(Gcloud::Firestore, "*.fifo", BRIEFLY, &["firestore-fifo"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes five minutes, and is run by .ci/full"]
async fn whole_trials_pass_on_firestore_and_spanner() {
    tokio::join!(
        assert_passes(Gcloud::Firestore, "*", &[], &["firestore-classic", "firestore-fifo"]),
        assert_passes(Gcloud::Spanner, "*", &[], &["spanner-classic", "spanner-fifo"]),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ctrl_c_leaves_nothing_and_still_gives_a_report() {
    if Gcloud::Spanner.skips("cli::trial::a_ctrl_c") {
        return;
    }
    for moment in [": passed ", "fault 1"] {
        let (account, mut is_sent) = (Account::on(Gcloud::Spanner, "*.fifo").await, false);
        let interrupt = |line: &str, trial| {
            if line.contains(moment) && !std::mem::replace(&mut is_sent, true) {
                kill_process_group(trial, Signal::INT).unwrap();
            }
        };
        let Ended { code, report, .. } = account.try_it(BRIEFLY, interrupt).await;
        let backend = &report["backends"][0];
        assert_eq!((code, &backend["stopped"]), (1, &"interrupted".into()), "at {moment}");
        assert_eq!(backend["erased"], true);
        assert_eq!(account.left_behind().await, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_is_cleaned_up_and_what_cannot_be_is_named() {
    if Gcloud::Firestore.skips("cli::trial::a_failure") {
        return;
    }
    let account = Account::on(Gcloud::Firestore, "*.fifo").await;
    let refuse = |methods: &[&'static str]| {
        let refused = methods.iter().map(|method| (*method, Code::PermissionDenied)).collect();
        account.database.switch(|switches| switches.refused = refused);
    };
    refuse(&["BatchGetDocuments"]);
    let Ended { code, report, .. } = account.try_it(BRIEFLY, |_, _| ()).await;
    assert_eq!((code, &report["backends"][0]["stopped"]), (1, &"no-queue-is-created".into()));
    assert_eq!(account.left_behind().await, [""; 0]);
    assert_mentions(
        std::fs::read_to_string(account.sandbox.path("trial.json.log")).unwrap(),
        &["a permission for BatchGet"],
    );

    refuse(&["BatchGetDocuments", "DeleteIndex"]);
    let mut advice = String::new();
    let keep_advice = |line: &str, _| advice.extend(line.strip_prefix("to try again: qferry "));
    let Ended { stdout, report, .. } = account.try_it(BRIEFLY, keep_advice).await;
    assert_eq!(report["backends"][0]["erased"], false);
    assert_mentions(stdout, &["SOMETHING MAY BE LEFT"]);
    assert_ne!(account.left_behind().await, [""; 0]);
    refuse(&[]);
    account.sandbox.qferry(&advice.split(' ').collect::<Vec<_>>()).exits(0);
    assert_eq!(account.left_behind().await, [""; 0]);
}

#[tokio::test]
async fn nothing_starts_unasked_and_only_a_trial_can_be_erased() {
    // No request is made, and the endpoint is a socket of this test that never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "data_dir = 'data'
        backends.docs = {{ kind = 'firestore', project = 'a', database = 'b', endpoint = 'http://{0}' }}
        backends.idle = {{ kind = 'firestore', project = 'a', database = 'c', endpoint = 'http://{0}' }}
        routes = [{{ match = 'a*.fifo', backend = 'docs' }}, {{ match = 'b', backend = 'local' }}]",
        silent.local_addr().unwrap()
    );
    let sandbox = Sandbox::new().file("q.toml", config);
    let mistyped = conformance(&sandbox).args(["--yes", "--case=zzzz"]).output().await.unwrap();
    assert_eq!(mistyped.status.code(), Some(2));
    assert_mentions(String::from_utf8(mistyped.stderr).unwrap(), &["zzzz", "purge/"]);
    for (flags, code) in [(&["--dry-run"][..], 0), (&[], 2)] {
        let output = conformance(&sandbox).args(flags).output().await.unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_mentions(
            &printed,
            &["firestore-fifo", "about $0.04", "sqlite-classic", "trial erase"],
        );
        assert!(
            !["firestore-classic", "sqlite-fifo", "idle"].iter().any(|it| printed.contains(it))
        );
    }
    sandbox
        .qferry(&["trial", "erase", "qferry", "--backend", "docs", "--config", "q.toml"])
        .exits(2);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err(), "a service was asked");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}
