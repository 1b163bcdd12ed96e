//! Stops when a test changes the checkout in a way that the preloaded library cannot see, as a static program can.
//!
//! The user edits files too, so a change only raises a suspicion. It is a test's doing if it comes again with every
//! run of that test, and never in a pause of the same length.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Run, TestId, Trial, shrink};

use super::Engine;
use crate::workspace::{Edit, escape};

/// Between the time of a file and that of a result, which flakelab hears of a little later.
const SLACK: Duration = Duration::from_millis(100);
const ROUNDS: usize = 5;

#[derive(Default)]
pub(super) struct Backstop {
    /// The paths that something else changes.
    cleared: HashSet<PathBuf>,
    has_told: bool,
}

impl Engine<'_> {
    pub(super) fn check_the_checkout(&mut self, trials: &[Trial], runs: &[Run]) -> Result<()> {
        let mut edits = self.workspace.edits();
        edits.retain(|edit| self.backstop.cleared.insert(edit.path.clone()));
        let paths: Vec<_> = edits.iter().map(|edit| edit.path.as_path()).collect();
        for (trial, run) in trials.iter().zip(runs) {
            let suspects = running_at(run, &edits);
            let Some(first) = self.changed_by(trial, &suspects, &paths)? else { continue };
            let changes = |tests: &[TestId]| Ok(self.changed_by(trial, tests, &[&first])?.is_some());
            let culprits = shrink(&suspects, 1, |lists| lists.iter().map(|it| changes(it)).collect::<Result<_>>())?;
            let who = self.suite.names(&culprits).join(" and ");
            return Err(escape(format!("{who} changed {} in the checkout", first.display())).into());
        }
        // What was removed or written once and for all cannot be pinned on anyone.
        let is_news = |edit: &&Edit| !edit.is_new && !edit.path.starts_with(".git");
        if let Some(edit) = edits.iter().find(is_news).filter(|_| !self.backstop.has_told) {
            self.backstop.has_told = true;
            let running: Vec<_> = runs.iter().flat_map(|run| running_at(run, std::slice::from_ref(edit))).collect();
            let during = match running.first() {
                Some(&test) if running.iter().all(|&it| it == test) => {
                    format!(" while {} ran", self.suite.tests[test].name)
                }
                _ => String::new(),
            };
            let path = edit.path.display();
            self.progress
                .say(format!("{path} changed in the checkout{during}. Trials go on with the files as they were."));
        }
        Ok(())
    }

    /// One of `paths` that changes whenever these tests run, and only then.
    fn changed_by(&self, like: &Trial, tests: &[TestId], paths: &[&Path]) -> Result<Option<PathBuf>> {
        let trial = Trial { conditions: like.conditions.clone(), fresh: like.fresh, ..Trial::of(tests.to_vec()) };
        let mut paths = if tests.is_empty() { Vec::new() } else { paths.to_vec() };
        let edited = || self.workspace.edits().into_iter().map(|edit| edit.path).collect::<HashSet<_>>();
        for _ in 0..ROUNDS {
            if paths.is_empty() || !self.may_go_on() {
                return Ok(None);
            }
            let began = Instant::now();
            self.in_job(0, &trial, |job| self.perform(job, &trial))?;
            let during = edited();
            paths.retain(|&path| during.contains(path));
            let pause = Instant::now() + began.elapsed();
            while !paths.is_empty() && Instant::now() < pause && self.may_go_on() {
                std::thread::sleep(Duration::from_millis(10));
                let meanwhile = edited();
                paths.retain(|&path| !meanwhile.contains(path));
            }
        }
        Ok(paths.first().map(|&path| path.into()))
    }
}

fn running_at(run: &Run, edits: &[Edit]) -> Vec<TestId> {
    let since_it_began = |edit: &Edit| (edit.at + SLACK).duration_since(run.began?).ok();
    let times: Vec<_> = edits.iter().filter_map(since_it_began).collect();
    let during =
        run.results.iter().filter(|it| times.iter().any(|at| (it.started..it.ended() + 2 * SLACK).contains(at)));
    let mut seen = HashSet::new();
    during.map(|result| result.test).filter(|&test| seen.insert(test)).collect()
}
