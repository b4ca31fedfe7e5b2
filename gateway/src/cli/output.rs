//! Writing a command's result.

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Args)]
pub struct Output {
    /// How the result is written
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn is_json(&self) -> bool {
        matches!(self.format, Format::Json)
    }

    pub fn print<T: Serialize>(
        &self,
        result: &T,
        as_lines: impl FnOnce(&T) -> Vec<String>,
    ) -> anyhow::Result<()> {
        let text = match self.format {
            Format::Text => as_lines(result).join("\n"),
            Format::Json => serde_json::to_string_pretty(result)?,
        };
        match writeln!(io::stdout(), "{text}") {
            // The reader, such as `head`, has seen all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// It shows only on a terminal, and is cleared when it is dropped.
pub fn progress_bar(template: &str, length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Lines up each row's cells.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A heading and its items after a blank line, or nothing if there are no items.
pub fn section(heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let items: Vec<_> = items.into_iter().map(|item| format!("  {}", item.as_ref())).collect();
    if items.is_empty() { items } else { [vec![String::new(), heading.into()], items].concat() }
}

pub fn yes_or_no(fact: bool) -> String {
    if fact { "yes" } else { "no" }.into()
}
