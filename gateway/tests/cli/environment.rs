//! What the binary does to its own environment.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The command waits for its configuration, so no backend is opened while the test looks.
#[test]
fn microsofts_driver_is_told_to_leave_the_metadata_address_alone() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_qferry"));
    command.args(["validate", "--config", "/dev/stdin"]).env_clear();
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let (path, began) = (format!("/proc/{}/environ", process.id()), Instant::now());
    let mut variables = String::new();
    while variables.is_empty() && began.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(20));
        variables = std::fs::read_to_string(&path).unwrap_or_default();
    }
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(variables, "COSMOS_DISABLE_IMDS=1\0");
}
