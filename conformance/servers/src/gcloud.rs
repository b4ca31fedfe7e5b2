//! Google's emulators that come with `gcloud`, and what becomes of a test on a machine without them.

use crate::ReservedPort;
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// Where this is set, as it is in CI, a missing emulator fails its tests.
const NO_SKIPS: &str = "QF_NO_SKIPS";

/// Names a file that gets a line for each skipped test.
const SKIPPED_FILE: &str = "QF_SKIPPED";

/// Java starts slowly on a busy machine.
const START_LIMIT: Duration = Duration::from_secs(120);

/// Runs its arguments until its input closes, so that even a killed test leaves no emulator behind.
const UNTIL_INPUT_CLOSES: &str =
    r#"exec 3<&0; "$@" & server=$!; { read -r _ <&3; kill -9 $server; } & wait $server"#;

/// The tests are short, so a quick start is worth more than the optimising compiler.
const JAVA_FLAGS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gcloud {
    PubSub,
    Firestore,
    Spanner,
}

/// An emulator that listens on loopback. Dropping it stops it.
pub struct GcloudEmulator {
    shell: Child,
    pub port: u16,
}

impl Gcloud {
    /// Whether `test` must be skipped, since this emulator is missing. If so, the test is named on
    /// stderr and in `$QF_SKIPPED`. With `$QF_NO_SKIPS` it is not skipped, and so fails to start.
    pub fn skips(self, test: &str) -> bool {
        let Err(why) = self.command_line(0) else { return false };
        if env::var_os(NO_SKIPS).is_some() {
            return false;
        }
        let line = format!("skipped {test}: {why}\n");
        // Not `eprint!`, whose output the test harness hides when a test passes.
        let _ = std::io::stderr().write_all(line.as_bytes());
        if let Some(path) = env::var_os(SKIPPED_FILE) {
            let file = fs::File::options().create(true).append(true).open(path);
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
        true
    }

    /// Returns once it accepts connections.
    pub fn start(self) -> Result<GcloudEmulator> {
        // Not all of them can choose a port and print it.
        let reserved = ReservedPort::new()?;
        let port = reserved.address.port();
        let mut shell = Command::new("sh");
        shell.args(["-c", UNTIL_INPUT_CLOSES, "sh"]).args(self.command_line(port)?);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut emulator, began) =
            (GcloudEmulator { shell: shell.spawn()?, port }, Instant::now());
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if let Some(status) = emulator.shell.try_wait()? {
                bail!("{:?} ended with {status}", self.command_line(port)?);
            }
            ensure!(began.elapsed() < START_LIMIT, "the {self:?} emulator does not listen");
            thread::sleep(Duration::from_millis(50));
        }
        Ok(emulator)
    }

    fn command_line(self, port: u16) -> Result<Vec<OsString>> {
        let gcloud = on_path("gcloud").context("gcloud is not on PATH")?;
        let folder = gcloud.ancestors().nth(2).context("gcloud is not in a folder of its own")?;
        let missing = |component| format!("gcloud lacks its component {component}");
        let in_java = |least_version, what: &[OsString]| -> Result<Vec<OsString>> {
            let mut line = vec![java(least_version)?.into()];
            line.extend(JAVA_FLAGS.map(OsString::from).into_iter().chain(what.to_vec()));
            line.extend(["--host=127.0.0.1".into(), format!("--port={port}").into()]);
            Ok(line)
        };
        match self {
            Self::PubSub => {
                let jar = jar_in(&folder.join("platform/pubsub-emulator/lib"));
                in_java(11, &["-jar".into(), jar.context(missing("pubsub-emulator"))?.into()])
            }
            Self::Firestore => {
                let jar = jar_in(&folder.join("platform/cloud-firestore-emulator"));
                let jar = jar.context(missing("cloud-firestore-emulator"))?;
                let main = "com.google.cloud.datastore.emulator.firestore.CloudFirestore";
                in_java(21, &["-cp".into(), jar.into(), main.into()])
            }
            Self::Spanner => {
                let program = folder.join("bin/cloud_spanner_emulator/emulator_main");
                ensure!(program.exists(), missing("cloud-spanner-emulator"));
                Ok(vec![program.into(), format!("--host_port=127.0.0.1:{port}").into()])
            }
        }
    }
}

impl Drop for GcloudEmulator {
    fn drop(&mut self) {
        // Waiting closes the shell's input first.
        let _ = self.shell.wait();
    }
}

/// With its links followed.
fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).find_map(|folder| folder.join(program).canonicalize().ok())
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn jar_in(folder: &Path) -> Option<PathBuf> {
    entries_of(folder).find(|path| path.extension().is_some_and(|it| it == "jar"))
}

/// The first Java that is new enough: that of `$JAVA_HOME`, of `PATH`, or any in `/usr/lib/jvm`.
fn java(least_version: u32) -> Result<PathBuf> {
    let default = on_path("java").and_then(|java| java.ancestors().nth(2).map(Path::to_owned));
    let homes = env::var_os("JAVA_HOME").map(PathBuf::from).into_iter().chain(default);
    let mut homes = homes.chain(entries_of(Path::new("/usr/lib/jvm")));
    let home = homes.find(|home| major_version(home).is_some_and(|it| it >= least_version));
    let home = home.with_context(|| format!("no Java {least_version} or later was found"))?;
    Ok(home.join("bin/java"))
}

fn major_version(java_home: &Path) -> Option<u32> {
    let release = fs::read_to_string(java_home.join("release")).ok()?;
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
