//! Google's `pstest`, behind the program in `pubsub/`.

use crate::emulator::Emulator;
use anyhow::{Result, anyhow, ensure};
use std::sync::Mutex;

pub struct PubSub {
    emulator: Mutex<Emulator>,
    pub endpoint: String,
}

impl PubSub {
    pub fn start() -> Result<Self> {
        Self::start_with("http", &[])
    }

    pub fn start_with_tls(cert_file: &str, key_file: &str) -> Result<Self> {
        Self::start_with("https", &["-cert", cert_file, "-key", key_file])
    }

    fn start_with(scheme: &str, arguments: &[&str]) -> Result<Self> {
        let mut emulator = Emulator::start("pubsub", arguments)?;
        let endpoint = format!("{scheme}://{}", emulator.next_line()?);
        Ok(Self { emulator: Mutex::new(emulator), endpoint })
    }

    /// Gives it one of the commands in `pubsub/faults.go` and `pubsub/service.go`.
    pub fn command(&self, line: &str) -> Result<String> {
        let answer = self.emulator.lock().map_err(|_| anyhow!("a test has panicked"))?.ask(line)?;
        ensure!(!answer.starts_with("unknown"), answer);
        Ok(answer)
    }

    pub fn calls(&self, method: &str) -> Result<u64> {
        Ok(self.command(&format!("calls {method}"))?.parse()?)
    }

    /// The backend's settings, as an inline table.
    pub fn settings(&self) -> String {
        format!("{{ kind = 'pubsub', project = 'test', endpoint = '{}' }}", self.endpoint)
    }
}
