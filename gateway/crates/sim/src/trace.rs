//! A run's trace: the simulator's own events and the replicas' logs, stamped with simulated time.

use std::cell::RefCell;
use std::sync::Once;
use std::{fmt, io};
use tokio::time::Instant;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

thread_local! {
    /// When the run on this thread began, and its trace so far, if it is being traced.
    static TRACE: RefCell<Option<(Instant, Vec<u8>)>> = const { RefCell::new(None) };
}

/// Begins a trace of what happens on this thread. Other threads may be running other seeds.
pub fn begin() {
    static SUBSCRIBER: Once = Once::new();
    SUBSCRIBER.call_once(|| {
        let lines = tracing_subscriber::fmt::layer().with_writer(|| ThisThread);
        let lines = lines.with_timer(write_time as fn(&mut Writer) -> fmt::Result);
        let lines = lines.with_ansi(false).with_target(false).with_level(false);
        let is_traced = dynamic_filter_fn(|_, _| TRACE.with_borrow(Option::is_some));
        tracing_subscriber::registry().with(lines).with(is_traced).init();
    });
    TRACE.set(Some((Instant::now(), Vec::new())));
}

/// Empty if no trace was begun.
pub fn end() -> String {
    TRACE.take().map(|(_, text)| String::from_utf8_lossy(&text).into()).unwrap_or_default()
}

fn write_time(line: &mut Writer) -> fmt::Result {
    let elapsed = TRACE.with_borrow(|trace| trace.as_ref().map(|(began, _)| began.elapsed()));
    write!(line, "{:9.3}", elapsed.unwrap_or_default().as_secs_f64())
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TRACE.with_borrow_mut(|trace| trace.iter_mut().for_each(|(_, text)| text.extend(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
