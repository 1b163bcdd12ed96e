//! `go test -json`: one event a line, with packages interleaved.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Deserialize;

use super::Malformed;
use crate::{Attempt, Case, Format, Place, Report, Status};

/// Of a test's output, the end is kept.
const LONGEST_OUTPUT: usize = 1 << 16;

const FLAKY_MARK: &str = "flakytest: this is a known flaky test";

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event {
    pub action: String,
    pub time: Option<Timestamp>,
    pub package: Option<String>,
    pub test: Option<String>,
    #[serde(default)]
    pub output: String,
    #[serde(default)]
    pub elapsed: f64,
}

/// One run of a test binary.
#[derive(Default)]
pub struct Package {
    name: String,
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
    parents: Vec<String>,
    is_paused: bool,
    has_failed_subtest: bool,
    is_marked_flaky: bool,
}

pub(super) fn is_event(line: &str) -> bool {
    line.contains("\"Action\"")
        && (line.contains("\"Package\"") || line.contains("\"ImportPath\""))
        && line.len() < LONGEST_OUTPUT
        && !line.contains("\"testResults\"")
}

pub(super) fn parse(text: &str) -> Result<Report, Malformed> {
    let mut report = Report { format: Format::Go, ..Report::default() };
    let mut packages: BTreeMap<String, Package> = BTreeMap::new();
    let mut places = HashMap::new();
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
                let package = packages.remove(&name).unwrap_or_else(|| Package::new(&name));
                add(&mut report, &mut places, package.finish(event.action == "fail"));
            }
            _ => packages.entry(name).or_insert_with_key(|name| Package::new(name)).hear(event),
        }
    }
    match packages.keys().next() {
        Some(name) => Err(Malformed::at(text, text.len(), format!("the report ends before package {name} does"))),
        None => Ok(report),
    }
}

/// A package comes again when gotestsum reruns the tests that failed.
fn add(report: &mut Report, places: &mut HashMap<(Place, String), usize>, package: Report) {
    let key = |case: &Case| (case.place.clone(), case.name.clone());
    let has_failed = |case: &Case| places.get(&key(case)).is_some_and(|&place| report.cases[place].ever_failed());
    let is_retry = package.cases.iter().all(has_failed);
    for case in package.cases {
        match *places.entry(key(&case)).or_insert(report.cases.len()) {
            first if first < report.cases.len() => report.cases[first].add_run(case, is_retry),
            _ => report.cases.push(case),
        }
    }
    report.errors.extend(package.errors);
    report.cached += package.cached;
}

impl Package {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Whether the binary got through its tests without a panic or a time-out.
    pub fn has_finished(&self) -> bool {
        self.verdict.is_some()
    }

    /// The test that a running one is a subtest of.
    pub fn parent(&self, test: &str) -> Option<&String> {
        self.running.get(test)?.parents.first()
    }

    pub fn hear(&mut self, event: Event) {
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
            ("run", _) => self.start(test),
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
            ("pass", _) => self.end(test, Status::Pass, event.elapsed),
            ("fail", _) => self.end(test, Status::Fail, event.elapsed),
            ("skip", _) => self.end(test, Status::Skip, event.elapsed),
            _ => {}
        }
    }

    fn start(&mut self, test: String) {
        let is_at_work = |name: &&str| self.running.get(*name).is_some_and(|running| !running.is_paused);
        let prefixes = test.rmatch_indices('/').map(|(slash, _)| &test[..slash]);
        let parents: Vec<_> = prefixes.filter(is_at_work).map(String::from).collect();
        // Go does not say when a benchmark has passed, but they run one at a time.
        if is_benchmark(&test) {
            self.running.retain(|name, _| !is_benchmark(name) || parents.contains(name));
        }
        self.running.insert(test, Running { parents, ..Running::default() });
    }

    fn end(&mut self, test: String, status: Status, seconds: f64) {
        let running = self.running.remove(&test).unwrap_or_default();
        for parent in running.parents.iter().filter(|_| status == Status::Fail) {
            self.running.get_mut(parent).into_iter().for_each(|parent| parent.has_failed_subtest = true);
        }
        let place = *self.places.entry(test.clone()).or_insert(self.cases.len());
        if place == self.cases.len() {
            // With -count, a test is repeated whatever happened, and any failure fails the package.
            self.cases.push(Case {
                every_attempt_counts: true,
                parents: running.parents,
                ..Case::new(Place::Imported(self.name.clone()), test, Vec::new())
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

    pub fn finish(mut self, has_failed: bool) -> Report {
        let mut report = Report { format: Format::Go, ..Report::default() };
        // A crash leaves tests without an ending. One that was waiting for its turn never ran.
        let has_crashed = has_failed && !self.has_finished();
        let unfinished = self.running.iter().rev().filter(|(_, running)| has_crashed && !running.is_paused);
        for test in unfinished.map(|(test, _)| test.clone()).collect::<Vec<_>>() {
            self.end(test, Status::Fail, 0.0);
        }
        let is_explained =
            self.verdict == Some(Status::Fail) && self.remarks.is_empty() && self.cases.iter().any(Case::ever_failed);
        if has_failed && !is_explained {
            let unsaid = if self.verdict.is_none() {
                "ended before all of its tests had run"
            } else {
                "failed outside any test"
            };
            report.errors.push(format!("{}: {}", self.name, self.remarks.first().map_or(unsaid, String::as_str)));
        }
        if self.is_cached {
            report.cached += self.cases.len();
        } else {
            report.cases = self.cases;
        }
        report
    }
}

fn is_benchmark(test: &str) -> bool {
    test.starts_with("Benchmark")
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
