//! JUnit XML. Its writers agree on the elements, but not on what a repeated name means. Header counts are ignored,
//! since several writers get them wrong.

use std::collections::HashMap;

use jiff::Timestamp;

use super::xml::{self, Element, Node};
use super::{Malformed, attempts_behind};
use crate::{Attempt, Case, Format, Place, Report, Status};

pub fn parse(text: &str) -> Result<Report, Malformed> {
    let mut reader = Reader::default();
    xml::walk(text, |node| reader.visit(node))?;
    if reader.has_root { Ok(reader.report) } else { Err(Malformed::at(text, text.len(), "the report has no elements")) }
}

#[derive(Default)]
struct Reader {
    report: Report,
    has_root: bool,
    suites: Vec<Suite>,
    entry: Option<Entry>,
    /// Whether text belongs to the entry's last problem.
    is_in_problem: bool,
}

#[derive(Default)]
struct Suite {
    name: String,
    hostname: String,
    entries: Vec<Entry>,
}

/// One `testcase` element.
#[derive(Default)]
struct Entry {
    class: String,
    name: String,
    millis: f64,
    is_skipped: bool,
    problems: Vec<Problem>,
}

struct Problem {
    /// Where it comes among the attempts.
    turn: Turn,
    millis: f64,
    message: String,
    text: String,
}

#[derive(PartialEq, Eq)]
enum Turn {
    BeforeThePass,
    Own,
    Rerun,
}

impl Reader {
    fn visit(&mut self, node: Node) -> Result<(), String> {
        match node {
            Node::Open(element) => self.open(&element)?,
            Node::Text(text) if self.is_in_problem => {
                self.entry
                    .iter_mut()
                    .filter_map(|entry| entry.problems.last_mut())
                    .for_each(|problem| problem.text.push_str(text));
            }
            Node::Text(_) => {}
            Node::Close("testcase") => {
                self.suites.last_mut().into_iter().for_each(|suite| suite.entries.extend(self.entry.take()))
            }
            Node::Close("testsuite" | "testsuites") => {
                self.suites.pop().into_iter().for_each(|suite| self.finish(suite))
            }
            Node::Close(_) => self.is_in_problem = false,
        }
        Ok(())
    }

    fn open(&mut self, element: &Element) -> Result<(), String> {
        if !std::mem::replace(&mut self.has_root, true) && !matches!(element.name, "testsuite" | "testsuites") {
            return Err(format!("this XML is not a JUnit report: it starts with <{}>", element.name));
        }
        match element.name {
            "testsuite" | "testsuites" => self.open_suite(element),
            "testcase" => {
                let is_skipped = matches!(element.get("status"), "disabled" | "notrun" | "skipped");
                let (class, name) = (element.get("classname").trim().into(), element.get("name").trim().into());
                self.entry = Some(Entry { class, name, millis: millis(element), is_skipped, problems: Vec::new() });
            }
            "skipped" => self.entry.iter_mut().for_each(|entry| entry.is_skipped = true),
            "stackTrace" => self.is_in_problem = true,
            // nextest's word for a test that did pass on a retry.
            "failure" if element.get("type") == "flaky failure" => {}
            "failure" | "error" => self.open_problem(element, Turn::Own),
            "flakyFailure" | "flakyError" => self.open_problem(element, Turn::BeforeThePass),
            "rerunFailure" | "rerunError" => self.open_problem(element, Turn::Rerun),
            _ => self.is_in_problem = false,
        }
        Ok(())
    }

    fn open_problem(&mut self, element: &Element, turn: Turn) {
        let message =
            [element.get("message"), element.get("type")].into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        match &mut self.entry {
            Some(entry) => entry.problems.push(Problem {
                turn,
                millis: millis(element),
                message: message.into(),
                text: String::new(),
            }),
            None => {
                self.report.errors.push(format!("{}: {message}", self.suites.last().map_or("", |suite| &suite.name)))
            }
        }
        self.is_in_problem = true;
    }

    fn open_suite(&mut self, element: &Element) {
        let name = element.get("name");
        let is_spec_file =
            [".js", ".ts", ".mjs", ".mts", ".cjs", ".jsx", ".tsx"].iter().any(|ending| name.ends_with(ending));
        self.report.format = match (name, self.report.format) {
            ("pytest" | "pytest tests", _) => Format::PytestJunit,
            ("vitest tests", _) => Format::VitestJunit,
            ("jest tests", _) => Format::JestJunit,
            (_, Format::Junit) if is_spec_file && self.suites.len() == 1 && self.suites[0].name.is_empty() => {
                Format::PlaywrightJunit
            }
            (_, format) => format,
        };
        let started = element.get("timestamp").parse::<Timestamp>().ok();
        self.report.started = self.report.started.into_iter().chain(started).min();
        self.suites.push(Suite { name: name.into(), hostname: element.get("hostname").into(), entries: Vec::new() });
    }

    fn finish(&mut self, mut suite: Suite) {
        let mut entries = std::mem::take(&mut suite.entries);
        // pytest's suite can be renamed, and older versions have no other mark. Its class names give it away.
        let is_python = |entry: &Entry| {
            entry.name.starts_with("test") && entry.class.split('.').any(|part| part.starts_with("test_"))
        };
        if self.report.format == Format::Junit && !suite.hostname.is_empty() && entries.iter().any(is_python) {
            self.report.format = Format::PytestJunit;
        }
        let format = self.report.format;
        let groups: Vec<_> =
            entries.iter().filter_map(|entry| Some(entry.name.rsplit_once(" > ")?.0.to_owned())).collect();
        entries.retain(|entry| {
            let stands_for_a_file = match format {
                Format::PytestJunit => entry.class.is_empty(),
                Format::VitestJunit => {
                    let holds = |group: &String| {
                        group.strip_prefix(&entry.name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" > "))
                    };
                    !entry.problems.is_empty() && (entry.name == entry.class || groups.iter().any(holds))
                }
                _ => entry.name == "TestMain" && entry.class.is_empty(),
            };
            let errors = entry.problems.iter().filter(|_| stands_for_a_file);
            self.report.errors.extend(errors.map(|problem| format!("{}: {}", entry.name, problem.message)));
            !stands_for_a_file
        });
        for namesakes in by_name(entries) {
            self.report.cases.extend(cases(format, &suite, namesakes));
        }
    }
}

/// Seconds, which some writers give with a comma between thousands and others with a decimal comma.
fn millis(element: &Element) -> f64 {
    let time = element.get("time").trim();
    let time = if time.contains('.') { time.replace(',', "") } else { time.replace(',', ".") };
    time.parse::<f64>().unwrap_or(0.0) * 1000.0
}

fn by_name(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let mut places = HashMap::new();
    let order: Vec<usize> = entries
        .iter()
        .map(|entry| {
            let next = places.len();
            *places.entry((&entry.class, &entry.name)).or_insert(next)
        })
        .collect();
    let mut groups: Vec<Vec<Entry>> = (0..places.len()).map(|_| Vec::new()).collect();
    entries.into_iter().zip(order).for_each(|(entry, place)| groups[place].push(entry));
    groups
}

fn cases(format: Format, suite: &Suite, mut namesakes: Vec<Entry>) -> Vec<Case> {
    let case = |entry: &Entry, attempts| {
        let class = if entry.class.is_empty() { &suite.name } else { &entry.class }.clone();
        let name = if entry.name.is_empty() { "(unnamed)" } else { &entry.name };
        match format {
            Format::PytestJunit => Case::new(Place::Dotted(class), name.into(), attempts),
            Format::VitestJunit => Case::new(Place::File(class), name.into(), attempts),
            Format::PlaywrightJunit => {
                let name = name.strip_prefix(&format!("[{}] ", suite.hostname)).unwrap_or(name);
                let environment = Some(suite.hostname.clone()).filter(|project| !project.is_empty());
                Case { environment, ..Case::new(Place::File(class), name.into(), attempts) }
            }
            // jest-junit repeats the name as the class, and calls a suite without a `describe` "undefined".
            Format::JestJunit if class == name => Case::new(Place::Named(String::new()), name.into(), attempts),
            _ => Case::new(Place::Named(class), name.into(), attempts),
        }
    };
    let earlier = namesakes.len() - 1;
    if format == Format::PytestJunit {
        // A failure and then an error in teardown are one attempt. A retried attempt is left empty, like a pass.
        namesakes.dedup_by(|next, failed| {
            !failed.problems.is_empty()
                && next.problems.first().is_some_and(|it| it.message.starts_with("failed on teardown"))
        });
        let mut attempts: Vec<_> = namesakes.iter().flat_map(|entry| entry.attempts(format)).collect();
        let retried = attempts.len() - 1;
        attempts[..retried].iter_mut().for_each(|attempt| attempt.status = Status::Fail);
        return vec![case(&namesakes[0], attempts)];
    }
    // Gradle's retry plugin and gotestsum repeat a test until it passes. Anything else is tests that share a name.
    let first = &namesakes[0];
    let may_retry = format == Format::Junit && !first.name.is_empty() && !first.name.starts_with('[');
    if may_retry && earlier > 0 && namesakes[..earlier].iter().all(|entry| !entry.problems.is_empty()) {
        let attempts = namesakes.iter().flat_map(|entry| entry.attempts(format)).collect();
        return vec![Case { every_attempt_counts: true, ..case(first, attempts) }];
    }
    namesakes.iter().map(|entry| case(entry, entry.attempts(format))).collect()
}

impl Entry {
    fn attempts(&self, format: Format) -> Vec<Attempt> {
        let of = |turn: Turn| self.problems.iter().filter(move |problem| problem.turn == turn);
        let failed = |problem: &Problem, millis| {
            let text = problem.text.trim();
            let message =
                if text.starts_with(&problem.message) { text.into() } else { format!("{}\n{text}", problem.message) };
            Attempt::new(Status::Fail, millis, &message)
        };
        let mut attempts: Vec<_> = of(Turn::BeforeThePass).map(|problem| failed(problem, problem.millis)).collect();
        let own = match format {
            Format::VitestJunit => attempts_behind(of(Turn::Own).map(|problem| problem.text.as_str())).len(),
            _ => 1,
        };
        attempts.extend(of(Turn::Own).take(own).map(|problem| failed(problem, self.millis / own as f64)));
        attempts.extend(of(Turn::Rerun).map(|problem| failed(problem, problem.millis)));
        if of(Turn::Own).next().is_none() {
            attempts.push(Attempt::new(if self.is_skipped { Status::Skip } else { Status::Pass }, self.millis, ""));
        }
        attempts
    }
}
