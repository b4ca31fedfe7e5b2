//! `qferry messages load`. The gateway checks the whole file first, and only then is it sent.

use super::counted;
use crate::cli::BadUsage;
use crate::cli::gateway::Gateway;
use crate::cli::output::progress_bar;
use anyhow::Context;
use qferry_api::admin::messages::{LoadRequest, MOST_REQUEST_BYTES, NewMessage};
use qferry_rules::content::AttributeValue;
use qferry_sqs::send::Loaded;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

/// A request ends with the line that takes it beyond this size.
const BATCH_BYTES: usize = 512 << 10;
const MOST_LINE_BYTES: usize = MOST_REQUEST_BYTES - 2 * BATCH_BYTES;

/// The part of an exported message that a sender gives.
#[derive(Deserialize)]
struct Line {
    id: Option<String>,
    body: String,
    group: Option<String>,
    attributes: Option<BTreeMap<String, AttributeValue>>,
    trace_header: Option<String>,
}

pub async fn run(
    gateway: &Gateway,
    queue: &str,
    path: &Path,
    is_dry_run: bool,
) -> anyhow::Result<bool> {
    let checked = pass(gateway, queue, path, true).await?;
    if is_dry_run {
        writeln!(io::stdout(), "{queue} would take the file's {}", counted(checked.lines as u64))?;
        return Ok(true);
    }
    let Totals { sent, duplicates, .. } = pass(gateway, queue, path, false).await?;
    let dropped = match duplicates {
        0 => String::new(),
        _ => format!(", and it dropped {duplicates} more as duplicates"),
    };
    writeln!(io::stdout(), "loaded {} into {queue}{dropped}", counted(sent as u64))?;
    Ok(true)
}

#[derive(Default)]
struct Totals {
    lines: usize,
    sent: usize,
    duplicates: usize,
}

async fn pass(
    gateway: &Gateway,
    queue: &str,
    path: &Path,
    dry_run: bool,
) -> anyhow::Result<Totals> {
    let (mut reader, mut totals) = (Reader::open(path)?, Totals::default());
    let doing = if dry_run { "checking" } else { "sending" };
    let bar =
        progress_bar("{bar:30} {msg} {bytes} of {total_bytes}", reader.size).with_message(doing);
    loop {
        let (numbers, messages): (Vec<_>, Vec<_>) = reader.next_batch()?.into_iter().unzip();
        let (first, last) = (numbers.first().copied(), numbers.last().copied());
        let route = format!("/api/queues/{queue}/messages/load");
        let answer = gateway.post::<Loaded>(&route, &LoadRequest { messages, dry_run }).await;
        let Some((first, last)) = first.zip(last) else { return Ok(answer.map(|_| totals)?) };
        let unsure = |from| {
            format!("every line before {from} was sent, and any from there to {last} may have been")
        };
        let loaded = if dry_run { answer? } else { answer.with_context(|| unsure(first))? };
        if let Some((at, why)) = loaded.failure {
            let number = numbers.get(at).copied().unwrap_or(first);
            return Err(match dry_run {
                true => reader.bad_line(number, &why).into(),
                false => anyhow::anyhow!("{}:{number}: {why} ({})", path.display(), unsure(first)),
            });
        }
        totals.lines += numbers.len();
        (totals.sent, totals.duplicates) =
            (totals.sent + loaded.sent, totals.duplicates + loaded.duplicates);
        bar.set_position(reader.bytes_read);
    }
}

struct Reader<'a> {
    path: &'a Path,
    file: BufReader<File>,
    size: u64,
    bytes_read: u64,
    lines_read: usize,
}

impl<'a> Reader<'a> {
    fn open(path: &'a Path) -> Result<Self, BadUsage> {
        let unusable = |why: &dyn std::fmt::Display| BadUsage(format!("{}: {why}", path.display()));
        let about = path.metadata().map_err(|why| unusable(&why))?;
        if !about.is_file() {
            return Err(unusable(&"it must be a plain file, since it is read twice"));
        }
        let file = BufReader::new(File::open(path).map_err(|why| unusable(&why))?);
        Ok(Self { path, file, size: about.len(), bytes_read: 0, lines_read: 0 })
    }

    fn bad_line(&self, number: usize, why: &dyn std::fmt::Display) -> BadUsage {
        BadUsage(format!("{}: line {number}: {why}", self.path.display()))
    }

    /// The next messages, each with the number of its line. It is empty at the end of the file.
    fn next_batch(&mut self) -> Result<Vec<(usize, NewMessage)>, BadUsage> {
        let (mut batch, mut bytes, mut text) = (Vec::new(), 0, Vec::new());
        while bytes < BATCH_BYTES && batch.len() < LoadRequest::MOST_MESSAGES {
            text.clear();
            let read = (&mut self.file).take(MOST_LINE_BYTES as u64).read_until(b'\n', &mut text);
            let number = self.lines_read + 1;
            match read.map_err(|why| self.bad_line(number, &why))? {
                0 => break,
                MOST_LINE_BYTES => {
                    return Err(self.bad_line(number, &"it is longer than any message"));
                }
                length => {
                    (self.lines_read, self.bytes_read) = (number, self.bytes_read + length as u64)
                }
            }
            if !text.trim_ascii().is_empty() {
                batch.push((
                    number,
                    parse(text.trim_ascii_end()).map_err(|why| self.bad_line(number, &why))?,
                ));
                bytes += text.len();
            }
        }
        Ok(batch)
    }
}

fn parse(text: &[u8]) -> Result<NewMessage, String> {
    // The parser sees one line at a time, so its own line number is always 1.
    let Line { id, body, group, attributes, trace_header } = serde_json::from_slice(text)
        .map_err(|why| why.to_string().replace(" at line 1 ", " at "))?;
    let attributes = attributes.unwrap_or_default();
    Ok(NewMessage { body, group, dedup_id: id, attributes, delay_seconds: None, trace_header })
}
