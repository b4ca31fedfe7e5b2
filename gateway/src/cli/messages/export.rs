//! `qferry messages export`.

use super::counted;
use super::search::{Filter, Search};
use crate::cli::BadUsage;
use crate::cli::gateway::Gateway;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tempfile::NamedTempFile;

/// Where a FIFO message's line is in the file.
struct Line {
    sequence: u128,
    offset: u64,
    length: usize,
}

/// Says whether the file has every message that was asked for.
pub async fn run(
    gateway: &Gateway,
    queue: &str,
    filter: Filter,
    out: &Path,
) -> anyhow::Result<bool> {
    let mut file = BufWriter::new(draft_of(out)?);
    let mut search = Search::in_queue(gateway, queue, filter.into_query());
    let (mut lines, mut offset, mut written, mut unreadable) = (Vec::new(), 0, 0_u64, 0_u64);
    while !search.has_ended() {
        for message in search.next_page(u64::MAX).await? {
            if let Some(why) = &message.unreadable {
                search.bar.suspend(|| eprintln!("{} is left out: {why}", message.id));
                unreadable += 1;
                continue;
            }
            let line = serde_json::to_string(&message)? + "\n";
            file.write_all(line.as_bytes())?;
            lines.extend(message.sequence_number().map(|sequence| Line {
                sequence,
                offset,
                length: line.len(),
            }));
            (offset, written) = (offset + line.len() as u64, written + 1);
        }
    }
    search.bar.finish_and_clear();
    let mut file = file.into_inner()?;
    if lines.len() as u64 == written && !lines.is_sorted_by_key(|line| line.sequence) {
        file = in_sequence(&file, lines, draft_of(out)?)?;
    }
    file.as_file().sync_all()?;
    file.persist(out)?;
    writeln!(io::stdout(), "exported {} to {}", counted(written), out.display())?;
    Ok(unreadable == 0 && search.notes.is_empty())
}

/// A file beside `out` that only its owner can read, since it holds bodies in plain text.
fn draft_of(out: &Path) -> Result<NamedTempFile, BadUsage> {
    let unusable = |why: &dyn std::fmt::Display| BadUsage(format!("{}: {why}", out.display()));
    if out.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return Err(unusable(&"it exists, and is not a plain file"));
    }
    let folder = out.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new()
        .prefix("qferry-export-")
        .tempfile_in(folder)
        .map_err(|why| unusable(&why))
}

/// Messages are read in the order of their send times. That is not always a FIFO group's order: dead
/// letters that arrive together share one time.
fn in_sequence(
    from: &NamedTempFile,
    mut lines: Vec<Line>,
    to: NamedTempFile,
) -> anyhow::Result<NamedTempFile> {
    lines.sort_by_key(|line| line.sequence);
    let (mut to, mut buffer) = (BufWriter::new(to), Vec::new());
    for Line { offset, length, .. } in lines {
        buffer.resize(length, 0);
        from.as_file().read_exact_at(&mut buffer, offset)?;
        to.write_all(&buffer)?;
    }
    Ok(to.into_inner()?)
}
