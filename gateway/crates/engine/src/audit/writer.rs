//! Writing lines on a thread of their own, so that a slow or broken log holds up no call.

use parking_lot::{Condvar, Mutex};
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const MOST_WAITING_BYTES: usize = 4 << 20;

/// The last part of the buffer takes no frequent lines, so a flood of those hides no change.
const RESERVED_BYTES: usize = 1 << 20;

/// Lines gather for this long between writes, so that a busy gateway makes few system calls.
const PAUSE: Duration = Duration::from_millis(10);

const LONGEST_FLUSH: Duration = Duration::from_secs(3);

pub struct Writer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
    dropped_lines: u64,
}

impl Writer {
    /// With no file, lines go to stderr. The thread lasts as long as the process.
    pub fn start(file: Option<PathBuf>) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let (own, output) = (Arc::clone(&shared), Output { path: file, ..Output::default() });
        std::thread::Builder::new().name("audit".into()).spawn(move || own.keep_writing(output))?;
        Ok(Self(shared))
    }

    pub fn add(&self, line: &[u8], is_frequent: bool) {
        let room = MOST_WAITING_BYTES - if is_frequent { RESERVED_BYTES } else { 0 };
        let mut state = self.0.state.lock();
        if state.waiting.len() + line.len() > room {
            state.dropped_lines += 1;
        } else {
            state.waiting.extend_from_slice(line);
            self.0.arrived.notify_one();
        }
    }

    pub fn dropped_lines(&self) -> u64 {
        self.0.state.lock().dropped_lines
    }

    pub fn flush(&self) {
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        let waited =
            self.0.written.wait_while_for(&mut self.0.state.lock(), is_busy, LONGEST_FLUSH);
        if waited.timed_out() {
            tracing::warn!("stopping without the last lines of the audit log");
        }
    }
}

impl Shared {
    fn keep_writing(&self, mut output: Output) {
        let mut lines = Vec::new();
        // The first round has no lines. It shows at once whether the file can be opened.
        loop {
            let unwritten = output.write(&lines);
            let dropped = unwritten.iter().filter(|byte| **byte == b'\n').count();
            lines.clear();
            {
                let mut state = self.state.lock();
                state.dropped_lines += dropped as u64;
                state.is_writing = false;
            }
            self.written.notify_all();
            #[expect(
                clippy::disallowed_methods,
                reason = "the simulator never starts this thread"
            )]
            std::thread::sleep(PAUSE);

            let mut state = self.state.lock();
            self.arrived.wait_while(&mut state, |state| state.waiting.is_empty());
            std::mem::swap(&mut lines, &mut state.waiting);
            state.is_writing = true;
        }
    }
}

#[derive(Default)]
struct Output {
    path: Option<PathBuf>,
    file: Option<File>,
    is_failing: bool,
    /// A failed write left part of a line, which must not run into the next one.
    ends_within_a_line: bool,
}

impl Output {
    /// Returns the part that could not be written.
    fn write<'a>(&mut self, lines: &'a [u8]) -> &'a [u8] {
        let mut rest = lines;
        let outcome = self.try_write(&mut rest);
        if let Some(last) = lines[..lines.len() - rest.len()].last() {
            self.ends_within_a_line = *last != b'\n';
        }
        match &outcome {
            Err(error) if !self.is_failing => {
                tracing::error!(%error, "the audit log cannot be written, so its lines are dropped");
            }
            Ok(()) if self.is_failing => tracing::info!("the audit log is being written again"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
        rest
    }

    fn try_write(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        let to: &mut dyn Write = match &self.path {
            None => &mut io::stderr().lock(),
            Some(path) => {
                // After a rotation, the path leads to another file or to none.
                let id = |it: io::Result<Metadata>| it.ok().map(|it| (it.dev(), it.ino()));
                let open = self.file.take().filter(|it| id(it.metadata()) == id(path.metadata()));
                let reopen = || File::options().append(true).create(true).mode(0o600).open(path);
                self.file.insert(open.map_or_else(reopen, Ok)?)
            }
        };
        if self.ends_within_a_line {
            to.write_all(b"\n")?;
            self.ends_within_a_line = false;
        }
        while !rest.is_empty() {
            match to.write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => *rest = &rest[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_log_holds_a_bounded_amount_and_keeps_room_for_changes() {
        let (writer, line) = (Writer(Arc::default()), [b'x'; 1 << 10]);
        (0..4096).for_each(|_| writer.add(&line, true));
        assert_eq!(writer.dropped_lines(), 1024);
        (0..1025).for_each(|_| writer.add(&line, false));
        assert_eq!(writer.dropped_lines(), 1025);
    }
}
