//! Follows a test binary's verbose output.

use std::collections::{HashMap, HashSet};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Failure, FailureKind, Outcome, TestId};
use nix::sys::signal::Signal;

use super::failure::{RACE_REPORT, RACE_VERDICT, failure};
use super::runner::Built;
use flakelab_engine::Halt;
use flakelab_engine::Recorder;
use flakelab_engine::process::{Heard, Process, describe};

/// With `-test.v=test2json`, the lines that Go itself writes start with this. A test's own lines do not.
const MARK: char = '\u{16}';
/// Of one test's output, the end is kept.
const LONGEST_OUTPUT: usize = 1 << 20;

pub struct Reader<'a> {
    built: &'a Built,
    wanted: &'a [TestId],
    /// False for the output of `go test -v`.
    has_marks: bool,
    outputs: HashMap<TestId, String>,
    /// The test that lines belong to.
    current: Option<TestId>,
    /// Lines that belong to none.
    pub rest: String,
    /// The race detector's latest report. It is printed under whichever parallel test spoke last.
    race: String,
    /// Whether the binary got as far as its own last word.
    has_finished: bool,
    failed: Vec<TestId>,
    /// Those that have called `t.Parallel`, or whose parent has.
    pub parallel: HashSet<TestId>,
}

impl<'a> Reader<'a> {
    pub fn new(built: &'a Built, wanted: &'a [TestId], has_marks: bool) -> Self {
        Self {
            built,
            wanted,
            has_marks,
            outputs: HashMap::new(),
            current: None,
            rest: String::new(),
            race: String::new(),
            has_finished: false,
            failed: Vec::new(),
            parallel: HashSet::new(),
        }
    }

    pub fn follow(&mut self, process: &mut Process, recorder: &mut Recorder) -> Result<Option<ExitStatus>> {
        let first = recorder.run.results.len();
        let status = loop {
            match recorder.listen(process)? {
                Heard::Line(line) => self.hear(&line, recorder),
                Heard::End => break process.wait(Duration::from_secs(30))?,
                Heard::Nothing => {
                    self.dump_goroutines(process, recorder.halt)?;
                    let outputs: Vec<_> = recorder.active().into_iter().map(|test| self.output(test).clone()).collect();
                    recorder.time_is_up(&outputs.concat());
                    break None;
                }
            }
        };
        if let Some(status) = status.filter(|_| !self.has_finished) {
            // Whichever test a panic is printed under, it ended all that were running.
            let last_words = self.current.map_or(self.rest.clone(), |test| self.output(test).clone());
            for test in recorder.active() {
                recorder.cut_short(
                    test,
                    Failure {
                        kind: FailureKind::Error,
                        ..failure(&last_words, &format!("its process {}", describe(status)))
                    },
                );
            }
            recorder.was_cut_short |= !self.failed.is_empty();
            recorder.crashed("", "");
        }
        // A panic is printed after the line that says that the test failed.
        for result in recorder.run.results[first..].iter_mut().filter(|result| self.failed.contains(&result.test)) {
            result.outcome =
                failure(self.outputs.get(&result.test).map_or("", String::as_str), "it failed without a message")
                    .into();
        }
        Ok(status)
    }

    fn hear(&mut self, line: &str, recorder: &mut Recorder) {
        let (printed, own) = line.split_once(MARK).unwrap_or(if self.has_marks { (line, "") } else { ("", line) });
        let mut words = own.split_whitespace();
        let (sign, action, name) =
            (words.next().unwrap_or_default(), words.next().unwrap_or_default(), words.next().unwrap_or_default());
        if !matches!(sign, "===" | "---") {
            self.has_finished |= matches!(own, "PASS" | "FAIL");
            self.current.take_if(|_| self.has_finished);
            return self.keep(&format!("{printed}{own}"));
        }
        if !printed.is_empty() {
            self.keep(printed);
        }
        self.current = self.built.test(name);
        if sign == "---" {
            self.keep(own);
        }
        if self.current.is_none() && matches!(action, "FAIL:" | "SKIP:") {
            return self.end_with_parent(name, action == "FAIL:", recorder);
        }
        if action == "PAUSE" && (self.current.is_none() || self.built.ids.contains_key(name)) {
            self.parallel.extend(self.built.tests_within(name));
        }
        let Some(&test) = self.built.ids.get(name) else { return };
        match action {
            "RUN" => recorder.started(test),
            "PAUSE" | "CONT" => recorder.set_waiting(test, action == "PAUSE"),
            "PASS:" | "SKIP:" => {
                recorder.ended(test, if action == "PASS:" { Outcome::Passed } else { Outcome::Skipped }, 0);
                self.outputs.remove(&test);
                self.current = None;
            }
            "FAIL:" => {
                recorder.ended(test, Failure::default().into(), 0);
                self.failed.push(test);
            }
            _ => {}
        }
    }

    /// A test that was split may fail or be skipped outside its subtests, as in a suite's set-up. That goes for them all.
    fn end_with_parent(&mut self, parent: &str, has_failed: bool, recorder: &mut Recorder) {
        let mut parts = self.built.tests_within(parent);
        parts.retain(|part| self.wanted.contains(part));
        parts.sort_unstable();
        // Without marks, Go reports the subtests only after their parent.
        if parts.iter().any(|part| self.failed.contains(part)) || parts.iter().any(|it| recorder.active().contains(it))
        {
            return;
        }
        for part in parts {
            if recorder.run.result(part).is_none() {
                recorder.started(part);
                recorder.ended(part, Outcome::Skipped, 0);
            }
            if has_failed {
                self.outputs.insert(part, self.rest.clone());
                self.failed.push(part);
            }
        }
    }

    fn output(&mut self, test: TestId) -> &mut String {
        self.outputs.entry(test).or_default()
    }

    fn keep(&mut self, line: &str) {
        let output = match self.current {
            Some(test) => self.outputs.entry(test).or_default(),
            None => &mut self.rest,
        };
        if line == RACE_REPORT {
            self.race = format!("{line}\n");
        } else if !self.race.is_empty() && !self.race.ends_with("=====\n") && self.race.len() < LONGEST_OUTPUT {
            self.race.extend([line, "\n"]);
        }
        if line.ends_with(RACE_VERDICT) && !output.contains(RACE_REPORT) {
            output.push_str(&self.race);
        }
        output.extend([line, "\n"]);
        if output.len() > 2 * LONGEST_OUTPUT {
            output.drain(..output.floor_char_boundary(output.len() - LONGEST_OUTPUT));
        }
    }

    /// Go prints every goroutine's stack as it dies of this signal, which shows where a test hung.
    fn dump_goroutines(&mut self, process: &mut Process, halt: &Halt) -> Result<()> {
        process.group.signal(Signal::SIGQUIT);
        let deadline = Instant::now() + Duration::from_secs(1);
        while let Heard::Line(line) = process.listen(deadline, halt)? {
            self.keep(&line);
        }
        Ok(())
    }
}
