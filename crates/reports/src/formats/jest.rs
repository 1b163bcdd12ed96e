//! Jest's `--json`, and Vitest's JSON reporter, which has the same shape.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Malformed, attempts_behind};
use crate::{Attempt, Case, Format, Place, Report, Status};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    test_results: Vec<File>,
    start_time: Option<f64>,
    /// Only Jest has this.
    was_interrupted: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    #[serde(default)]
    status: String,
    #[serde(default)]
    message: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    #[serde(default)]
    ancestor_titles: Vec<String>,
    title: String,
    status: Verdict,
    duration: Option<f64>,
    failure_messages: Option<Vec<String>>,
    /// Jest's count of attempts, and why the earlier ones failed if it was asked to say.
    invocations: Option<u8>,
    #[serde(default)]
    retry_reasons: Vec<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Passed,
    Failed,
    #[serde(alias = "pending", alias = "todo", alias = "disabled", alias = "focused")]
    Skipped,
}

pub fn parse(text: &str) -> Result<Report, Malformed> {
    let document: Document = serde_json::from_str(text)?;
    let mut report = Report {
        format: if document.was_interrupted.is_some() { Format::Jest } else { Format::Vitest },
        started: document.start_time.and_then(|millis| Timestamp::from_millisecond(millis as i64).ok()),
        errors: document
            .was_interrupted
            .filter(|&was| was)
            .map(|_| "the run was interrupted".into())
            .into_iter()
            .collect(),
        ..Report::default()
    };
    for file in document.test_results {
        let has_failed_test = file.assertion_results.iter().any(|test| test.status == Verdict::Failed);
        let has_own_error = report.format == Format::Vitest && !file.message.is_empty();
        if file.status == "failed" && (has_own_error || !has_failed_test) {
            let message = file.message.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("a hook failed");
            report.errors.push(format!("{}: {message}", file.name));
        }
        for test in file.assertion_results {
            let titles = test.ancestor_titles.iter().filter(|title| !title.is_empty()).chain([&test.title]);
            let name = titles.map(|title| title.trim()).collect::<Vec<_>>().join(" > ");
            report.cases.push(Case::new(Place::File(file.name.clone()), name, test.attempts()));
        }
    }
    Ok(report)
}

impl Test {
    fn attempts(&self) -> Vec<Attempt> {
        let status = match self.status {
            Verdict::Passed => Status::Pass,
            Verdict::Failed => Status::Fail,
            Verdict::Skipped => return vec![Attempt::new(Status::Skip, 0.0, "")],
        };
        let errors = || self.failure_messages.iter().flatten().map(String::as_str);
        let mut failures: Vec<&str> = match self.invocations {
            Some(count) => {
                let retried =
                    (1..count.into()).map(|nth: usize| self.retry_reasons.get(nth - 1).map_or("", String::as_str));
                retried.chain(errors().take(1).filter(|_| status == Status::Fail)).collect()
            }
            // Vitest keeps the errors of every attempt, even when the last one passed.
            None => attempts_behind(errors()),
        };
        if status == Status::Fail && failures.is_empty() {
            failures.push("");
        }
        let count = failures.len() + usize::from(status == Status::Pass);
        let millis = self.duration.unwrap_or(0.0) / if self.invocations.is_some() { 1.0 } else { count as f64 };
        let failed = failures.into_iter().map(|message| Attempt::new(Status::Fail, millis, message));
        failed.chain((status == Status::Pass).then(|| Attempt::new(Status::Pass, millis, ""))).collect()
    }
}
