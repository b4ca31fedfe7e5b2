use super::matrix::Support;
use super::*;
use quick_xml::Reader;
use quick_xml::events::Event;

const MARKUP: &str = "<script>alert('x')</script> | \"&\u{0}\n";

fn report(outcomes: &[(&str, Outcome)]) -> Report {
    let case = |&(name, outcome): &(&str, Outcome)| CaseResult {
        name: name.into(),
        outcome,
        claim: "A claim.".into(),
        detail: MARKUP.into(),
        seconds: 0.5,
    };
    Report {
        profile: MARKUP.into(),
        served_by: Some(MARKUP.into()),
        evidence: MARKUP.into(),
        summary: MARKUP.into(),
        endpoint: MARKUP.into(),
        harness_version: MARKUP.into(),
        tolerate: vec![Tolerance::EstimatedCounts],
        filters: vec![MARKUP.into()],
        started_at: Timestamp::UNIX_EPOCH,
        finished_at: Timestamp::UNIX_EPOCH,
        cases: outcomes.iter().map(case).collect(),
    }
}

fn mixed() -> Report {
    report(&[
        ("full/a", Outcome::Passed),
        ("full/b", Outcome::Skipped),
        ("limited/a", Outcome::Passed),
        ("limited/b", Outcome::RefusedAsDeclared),
        ("refused/a", Outcome::RefusedAsDeclared),
        ("failed/a", Outcome::Passed),
        ("failed/b", Outcome::Failed),
        ("skipped/a", Outcome::Skipped),
    ])
}

fn elements(xml: &[u8], name: &str) -> usize {
    let mut reader = Reader::from_str(str::from_utf8(xml).unwrap());
    let events = std::iter::from_fn(|| Some(reader.read_event().unwrap()));
    let events = events.take_while(|event| *event != Event::Eof);
    let named = |event: &Event| match event {
        Event::Start(tag) | Event::Empty(tag) => tag.name().as_ref() == name,
        _ => false,
    };
    events.filter(named).count()
}

#[test]
fn only_a_run_that_checked_something_without_a_failure_conforms() {
    assert!(report(&[("a/a", Outcome::Passed), ("a/b", Outcome::Skipped)]).conforms());
    assert!(report(&[("a/a", Outcome::RefusedAsDeclared)]).conforms());
    assert!(!mixed().conforms());
    assert!(!report(&[("a/a", Outcome::Skipped)]).conforms());
    assert!(!report(&[]).conforms());
    assert!(!Matrix::new(Vec::new()).conforms());
}

#[test]
fn junit_has_an_element_for_each_outcome_and_fails_an_empty_run() {
    let xml = junit::render(&mixed()).unwrap();
    assert!(!xml.contains(&0));
    let counts = ["testcase", "failure", "skipped", "script"].map(|name| elements(&xml, name));
    assert_eq!(counts, [8, 1, 2, 0]);
    assert_eq!(elements(&junit::render(&report(&[])).unwrap(), "failure"), 1);
}

#[test]
fn text_from_outside_is_never_markup() {
    let mut report = mixed();
    report.cases[0].name = MARKUP.into();
    let matrix = Matrix::new(vec![report.clone()]);
    for page in [html::report(&report).unwrap(), html::matrix(&matrix).unwrap()] {
        assert!(page.contains("&#60;script&#62;") && !page.contains("<script"), "{page}");
        assert!(!page.contains('\0'));
    }
    for text in [markdown::report(&report), matrix.markdown()] {
        assert!(text.contains(r"\</script\> \|") && !text.contains("<script>"), "{text}");
    }
}

#[test]
fn a_cell_sums_up_its_feature_and_shows_skips() {
    let report = mixed();
    for feature in ["full", "limited", "refused", "failed", "skipped"] {
        assert_eq!(Matrix::cell(&report, feature).support().to_string(), feature);
    }
    assert_eq!(Matrix::cell(&report, "absent").support(), Support::NoCase);
    assert_eq!(Matrix::cell(&report, "full").to_string(), "full, 1 skipped");
}

#[test]
fn a_written_report_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    mixed().write(folder.path()).unwrap();
    let read = Report::read(&folder.path().join(REPORT_FILE)).unwrap();
    assert_eq!(read.totals(), Totals { passed: 3, refused: 2, failed: 1, skipped: 2 });
    assert!(Report::read(&folder.path().join("report.md")).is_err());
}
