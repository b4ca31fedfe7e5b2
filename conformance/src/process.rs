//! A `qferry serve` process on loopback, which can be killed and started again.

use anyhow::{Context, Result, bail};
use qferry_servers::ReservedPort;
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

const READY_PREFIX: &str = "listening on ";
const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(60);
const MOST_STDOUT_BYTES: u64 = 64 << 10;
const LOG_TAIL_BYTES: i64 = 2 << 10;

/// How to start a gateway.
#[derive(Clone)]
pub struct GatewayCommand {
    binary: PathBuf,
    log: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

impl GatewayCommand {
    /// Runs `binary serve`, and appends its stderr to the file `log`.
    pub fn new(binary: impl Into<PathBuf>, log: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), log: log.into(), args: Vec::new(), env: Vec::new() }
            .env("QFERRY_ADMIN_LISTEN", "127.0.0.1:0")
    }

    pub fn config(self, file: impl AsRef<OsStr>) -> Self {
        self.arg("--config").arg(file)
    }

    pub fn data_dir(self, folder: impl AsRef<OsStr>) -> Self {
        self.arg("--data-dir").arg(folder)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Starts the gateway on a free loopback port, and waits until it is ready.
    pub async fn start(self) -> Result<GatewayProcess> {
        let port = ReservedPort::new()?;
        let running = self.launch(port.address).await?;
        Ok(GatewayProcess { command: self, running, port })
    }

    async fn launch(&self, address: SocketAddr) -> Result<Running> {
        let log = File::options().create(true).append(true).open(&self.log);
        let log = log.with_context(|| format!("cannot write {}", self.log.display()))?;
        let mut child = Command::new(&self.binary)
            .args(["serve", "--listen", &address.to_string()])
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        let mut stdout = child.stdout.take().context("the gateway has no stdout")?;
        let ready = timeout(START_LIMIT, ready_endpoint(&mut stdout)).await;
        let Ok(Some((endpoint, admin))) = ready else {
            let tail = log_tail(&self.log).unwrap_or_default();
            bail!("the gateway did not become ready; {} ends:\n{tail}", self.log.display());
        };
        Ok(Running { child, endpoint, admin, _stdout: stdout })
    }
}

/// A running gateway. Dropping it kills the process.
pub struct GatewayProcess {
    command: GatewayCommand,
    running: Running,
    port: ReservedPort,
}

struct Running {
    child: Child,
    endpoint: String,
    admin: SocketAddr,
    /// Kept open, so that a later line of output cannot fail in the gateway.
    _stdout: ChildStdout,
}

impl GatewayProcess {
    /// The URL from the ready line, such as `http://127.0.0.1:40123`.
    pub fn endpoint(&self) -> &str {
        &self.running.endpoint
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// It changes with each restart.
    pub fn admin_address(&self) -> SocketAddr {
        self.running.admin
    }

    pub fn log_path(&self) -> &Path {
        &self.command.log
    }

    /// The process id, until the process has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.running.child.id()
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.running.child.try_wait()?)
    }

    /// Sends SIGKILL, and waits for the process to end.
    pub async fn kill(&mut self) -> Result<()> {
        if self.exit_status()?.is_none() {
            self.running.child.kill().await?;
        }
        Ok(())
    }

    /// Sends SIGTERM, and waits for the process to end by itself.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        if let Some(pid) = self.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process(pid, Signal::TERM)?;
        }
        let ended = timeout(STOP_LIMIT, self.running.child.wait()).await;
        Ok(ended.context("the gateway did not stop on SIGTERM")??)
    }

    /// Kills the process if it still runs, and starts it again on the same port.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill().await?;
        self.running = self.command.launch(self.address()).await?;
        Ok(())
    }
}

/// The endpoint, and the admin listener's address from the line that follows.
async fn ready_endpoint(stdout: &mut ChildStdout) -> Option<(String, SocketAddr)> {
    let mut lines = BufReader::new(stdout.take(MOST_STDOUT_BYTES)).lines();
    while let Some(line) = lines.next_line().await.ok()? {
        if let Some(endpoint) = line.strip_prefix(READY_PREFIX) {
            let next = lines.next_line().await.ok()??;
            let admin = next.split_once("://")?.1.split('/').next()?.parse().ok()?;
            return Some((endpoint.to_owned(), admin));
        }
    }
    None
}

fn log_tail(path: &Path) -> std::io::Result<String> {
    let mut file = File::open(path)?;
    if file.seek(SeekFrom::End(-LOG_TAIL_BYTES)).is_err() {
        file.rewind()?;
    }
    let mut tail = Vec::new();
    file.take(LOG_TAIL_BYTES.unsigned_abs()).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}
