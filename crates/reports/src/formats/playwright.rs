//! Playwright's JSON reporter.

use jiff::Timestamp;
use serde::Deserialize;

use super::Malformed;
use crate::{Attempt, Case, Format, Place, Report, Status};

#[derive(Deserialize)]
struct Document {
    suites: Vec<Suite>,
    #[serde(default)]
    errors: Vec<Error>,
    stats: Option<Stats>,
    config: Option<Config>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    root_dir: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    start_time: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Suite {
    title: String,
    #[serde(default)]
    specs: Vec<Spec>,
    #[serde(default)]
    suites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Spec {
    title: String,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    expected_status: String,
    #[serde(default)]
    project_name: String,
    results: Vec<Try>,
}

#[derive(Deserialize)]
struct Try {
    status: Option<String>,
    #[serde(default)]
    duration: f64,
    error: Option<Error>,
}

#[derive(Deserialize)]
struct Error {
    #[serde(default)]
    message: String,
}

pub fn parse(text: &str) -> Result<Report, Malformed> {
    let document: Document = serde_json::from_str(text)?;
    let mut report = Report {
        format: Format::Playwright,
        started: document.stats.and_then(|stats| stats.start_time),
        errors: document.errors.iter().map(|error| error.message.lines().next().unwrap_or("an error").into()).collect(),
        ..Report::default()
    };
    let folder = document.config.and_then(|config| config.root_dir);
    for suite in &document.suites {
        let file = suite.title.clone();
        let place = folder.clone().map_or(Place::File(file.clone()), |folder| Place::Below { folder, file });
        add(&mut report, (&suite.title, &place), "", suite);
    }
    report.fold_repeats();
    Ok(report)
}

fn add(report: &mut Report, (file, place): (&str, &Place), prefix: &str, suite: &Suite) {
    for (spec, test) in suite.specs.iter().flat_map(|spec| spec.tests.iter().map(move |test| (spec, test))) {
        let name = format!("{prefix}{}", spec.title.trim());
        let attempts: Vec<_> = test.results.iter().map(|result| test.attempt(result)).collect();
        // After a failure in a serial group or a worker's hook, or with --max-failures, tests are left out.
        if test.expected_status != "skipped" && attempts.last().is_none_or(|last| last.status == Status::Skip) {
            report.errors.push(format!("{file}: {name} did not run"));
        }
        let environment = Some(test.project_name.clone()).filter(|project| !project.is_empty());
        report
            .cases
            .extend((!attempts.is_empty()).then(|| Case { environment, ..Case::new(place.clone(), name, attempts) }));
    }
    for inner in &suite.suites {
        let prefix = if inner.title.is_empty() { prefix.into() } else { format!("{prefix}{} › ", inner.title) };
        add(report, (file, place), &prefix, inner);
    }
}

impl Test {
    fn attempt(&self, result: &Try) -> Attempt {
        let status = match result.status.as_deref() {
            None | Some("skipped" | "interrupted") => Status::Skip,
            Some(status) if status == self.expected_status => Status::Pass,
            Some(_) => Status::Fail,
        };
        Attempt::new(
            status,
            result.duration,
            result.error.as_ref().map_or("expected to fail, but passed", |error| &error.message),
        )
    }
}
