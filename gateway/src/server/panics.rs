//! A panic ends the process. The task that panicked may have been serving a queue or holding a
//! lock, and would leave that queue stuck while the health checks pass. A restart loses nothing.

use std::time::Duration;

/// EX_SOFTWARE of `sysexits.h`.
const EXIT_CODE: i32 = 70;

/// How long the report may take, since stderr can be a pipe that nobody reads.
const LONGEST_REPORT: Duration = Duration::from_secs(2);

pub fn end_the_process() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _ = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(LONGEST_REPORT);
            std::process::exit(EXIT_CODE);
        });
        report(panic);
        std::process::exit(EXIT_CODE);
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It runs itself in a second process, which is the one that panics.
    #[tokio::test]
    async fn a_panic_in_a_task_that_nobody_awaits_ends_the_process() {
        if std::env::var_os("QF_PANIC").is_some() {
            end_the_process();
            let _ = tokio::spawn(async { panic!("as asked") }).await;
            return;
        }
        let mut second = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            second.args(["--nocapture", "panics::"]).env("QF_PANIC", "1").output().unwrap();
        assert_eq!(output.status.code(), Some(EXIT_CODE));
        assert!(String::from_utf8_lossy(&output.stderr).contains("as asked"));
    }
}
