//! `go test -json`: one event a line, with packages interleaved.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Deserialize;

use super::Malformed;
use crate::{Attempt, Case, Format, Place, Report, Status};

/// Of a test's output, the end is kept.
const LONGEST_OUTPUT: usize = 1 << 16;

const FLAKY_MARK: &str = "flakytest: this is a known flaky test";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    time: Option<Timestamp>,
    package: Option<String>,
    test: Option<String>,
    #[serde(default)]
    output: String,
    #[serde(default)]
    elapsed: f64,
}

#[derive(Default)]
struct Package {
    cases: Vec<Case>,
    places: HashMap<String, usize>,
    running: BTreeMap<String, Running>,
    is_cached: bool,
    /// The test binary's own last word, which it does not get to say after a panic or a time-out.
    verdict: Option<Status>,
    /// What it printed outside any test after that, or without getting that far.
    remarks: Vec<String>,
}

#[derive(Default)]
struct Running {
    output: String,
    is_paused: bool,
    has_failed_subtest: bool,
    is_marked_flaky: bool,
}

pub fn is_event(line: &str) -> bool {
    line.contains("\"Action\"")
        && (line.contains("\"Package\"") || line.contains("\"ImportPath\""))
        && line.len() < LONGEST_OUTPUT
        && !line.contains("\"testResults\"")
}

pub fn parse(text: &str) -> Result<Report, Malformed> {
    let mut report = Report { format: Format::Go, ..Report::default() };
    let mut packages: BTreeMap<String, Package> = BTreeMap::new();
    for (number, line) in text.lines().enumerate() {
        if !line.trim_start().starts_with('{') {
            // Older versions of Go print a failed build as plain text.
            report.errors.extend(line.starts_with("FAIL").then(|| line.replace('\t', " ")));
            continue;
        }
        let event: Event =
            serde_json::from_str(line).map_err(|error| Malformed { line: number + 1, ..error.into() })?;
        report.started = report.started.or(event.time);
        let Some(name) = event.package.clone() else { continue };
        match (&event.test, event.action.as_str()) {
            (None, "pass" | "fail" | "skip") => {
                packages.remove(&name).unwrap_or_default().finish(&name, event.action == "fail", &mut report);
            }
            _ => packages.entry(name.clone()).or_default().hear(&name, event),
        }
    }
    match packages.keys().next() {
        Some(name) => Err(Malformed::at(text, text.len(), format!("the report ends before package {name} does"))),
        None => Ok(report),
    }
}

impl Package {
    fn hear(&mut self, package: &str, event: Event) {
        let Some(test) = event.test else {
            match event.output.trim_end() {
                "PASS" => (self.verdict, self.remarks) = (Some(Status::Pass), Vec::new()),
                "FAIL" => (self.verdict, self.remarks) = (Some(Status::Fail), Vec::new()),
                line if line.starts_with("ok ") => self.is_cached |= line.contains("\t(cached)"),
                line if line.ends_with(" failed]") => {
                    self.remarks.push(line.rsplit_once('[').map_or(line, |it| it.1).replace(']', ""))
                }
                line if line.is_empty() || ["FAIL\t", "exit status 1"].iter().any(|it| line.starts_with(it)) => {}
                line if is_coverage(line) => {}
                line => self.remarks.extend((self.remarks.len() < 5).then(|| line.into())),
            }
            return;
        };
        match (event.action.as_str(), self.running.get_mut(&test)) {
            ("run", _) => drop(self.running.insert(test, Running::default())),
            ("pause" | "cont", Some(running)) => running.is_paused = event.action == "pause",
            ("output", Some(running)) if event.output.trim_start().starts_with(FLAKY_MARK) => {
                running.is_marked_flaky = true
            }
            ("output", Some(running)) if !is_framing(&event.output) => {
                running.output.push_str(&event.output);
                if running.output.len() > 2 * LONGEST_OUTPUT {
                    running.output.drain(..running.output.floor_char_boundary(LONGEST_OUTPUT));
                }
            }
            ("pass", _) => self.end(package, test, Status::Pass, event.elapsed),
            ("fail", _) => self.end(package, test, Status::Fail, event.elapsed),
            ("skip", _) => self.end(package, test, Status::Skip, event.elapsed),
            _ => {}
        }
    }

    fn end(&mut self, package: &str, test: String, status: Status, seconds: f64) {
        let running = self.running.remove(&test).unwrap_or_default();
        for (slash, _) in test.match_indices('/').filter(|_| status == Status::Fail) {
            self.running.get_mut(&test[..slash]).into_iter().for_each(|parent| parent.has_failed_subtest = true);
        }
        let place = *self.places.entry(test.clone()).or_insert(self.cases.len());
        if place == self.cases.len() {
            // With -count, a test is repeated whatever happened, and any failure fails the package.
            self.cases.push(Case {
                every_attempt_counts: true,
                ..Case::new(Place::Imported(package.into()), test, Vec::new())
            });
        }
        let case = &mut self.cases[place];
        case.is_marked_flaky |= running.is_marked_flaky;
        if status == Status::Fail {
            let is_innocent = running.has_failed_subtest && running.output.trim().is_empty();
            case.failed_through_subtests = is_innocent && (case.failed_through_subtests || !case.ever_failed());
        }
        let message = if case.failed_through_subtests { "a subtest failed" } else { &running.output };
        case.attempts.push(Attempt::new(status, seconds * 1000.0, message));
    }

    fn finish(mut self, package: &str, has_failed: bool, report: &mut Report) {
        // A crash leaves tests without an ending. One that was waiting for its turn never ran.
        let unfinished = self.running.iter().rev().filter(|(_, running)| has_failed && !running.is_paused);
        for test in unfinished.map(|(test, _)| test.clone()).collect::<Vec<_>>() {
            self.end(package, test, Status::Fail, 0.0);
        }
        let is_explained =
            self.verdict == Some(Status::Fail) && self.remarks.is_empty() && self.cases.iter().any(Case::ever_failed);
        if has_failed && !is_explained {
            let unsaid = if self.verdict.is_none() {
                "ended before all of its tests had run"
            } else {
                "failed outside any test"
            };
            report.errors.push(format!("{package}: {}", self.remarks.first().map_or(unsaid, String::as_str)));
        }
        if self.is_cached {
            report.cached += self.cases.len();
        } else {
            report.cases.append(&mut self.cases);
        }
    }
}

/// Go's own line, as opposed to one from a `TestMain` that enforces a threshold.
fn is_coverage(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("coverage: ") else { return false };
    rest == "[no statements]"
        || rest.split_once("% of statements").is_some_and(|(_, end)| end.is_empty() || end.starts_with(" in "))
}

fn is_framing(output: &str) -> bool {
    ["=== ", "--- PASS", "--- FAIL", "--- SKIP"].iter().any(|mark| output.trim_start().starts_with(mark))
}
