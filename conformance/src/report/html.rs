//! The report and the matrix as pages that need no other file, and run no script. The templates
//! are in the crate's `templates` folder.

use super::matrix::{LEGEND, Matrix};
use super::{Outcome, Report, printable};
use askama::Template;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    report: &'a Report,
    features: Vec<&'a str>,
}

#[derive(Template)]
#[template(path = "matrix.html")]
struct MatrixPage<'a> {
    runs: &'a [Report],
    features: Vec<&'a str>,
}

pub fn report(report: &Report) -> askama::Result<String> {
    let features = report.by_feature().map(|(feature, _)| feature).collect();
    render(&ReportPage { report, features })
}

pub fn matrix(matrix: &Matrix) -> askama::Result<String> {
    render(&MatrixPage { runs: matrix.runs(), features: matrix.features() })
}

/// The templates escape markup, but leave an endpoint's control characters as they are.
fn render(page: &impl Template) -> askama::Result<String> {
    Ok(page.render()?.lines().map(|line| printable(line) + "\n").collect())
}
