//! Stops when a test changes the checkout in a way that the preloaded library cannot see, as a static program can.
//!
//! The user edits files too, so a change only raises a suspicion. It is a test's doing if it comes again with every
//! run of that test, and never in a pause of the same length.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Run, TestId, Trial, try_shrink};

use super::Engine;
use crate::workspace::{Edit, Workspace, escape};

/// Between the time of a file and that of a result, which flakelab hears of a little later.
const SLACK: Duration = Duration::from_millis(100);
const ROUNDS: usize = 5;

#[derive(Default)]
pub(super) struct Backstop {
    /// The paths that something else changes.
    cleared: HashSet<PathBuf>,
    has_told: bool,
}

impl Backstop {
    /// What has changed in the checkout for the first time.
    pub fn news(&mut self, workspace: &Workspace) -> Vec<Edit> {
        let mut edits = workspace.edits();
        edits.retain(|edit| self.cleared.insert(edit.path.clone()));
        edits
    }

    /// `runs` are those that may have been under way. Nothing else may be running.
    pub fn check(&mut self, engine: &Engine, edits: &[Edit], runs: &[(&Trial, &Run)]) -> Result<()> {
        let paths: Vec<_> = edits.iter().map(|edit| edit.path.as_path()).collect();
        for (trial, run) in runs {
            let suspects = running_at(run, edits);
            let Some(first) = engine.changed_by(trial, &suspects, &paths)? else { continue };
            let changes = |tests: &[TestId]| anyhow::Ok(engine.changed_by(trial, tests, &[&first])?.is_some());
            let who = engine.suite.names(&try_shrink(&suspects, changes)?).join(" and ");
            return Err(escape(format!("{who} changed {} in the checkout", first.display())).into());
        }
        // What was removed or written once and for all cannot be pinned on anyone.
        let is_news = |edit: &&Edit| !edit.is_new && !edit.path.starts_with(".git");
        if let Some(edit) = edits.iter().find(is_news).filter(|_| !self.has_told) {
            self.has_told = true;
            let running: Vec<_> =
                runs.iter().flat_map(|(_, run)| running_at(run, std::slice::from_ref(edit))).collect();
            let during = match running.first() {
                Some(&test) if running.iter().all(|&it| it == test) => {
                    format!(" while {} ran", engine.suite.tests[test].name)
                }
                _ => String::new(),
            };
            let path = edit.path.display();
            engine
                .progress
                .say(format!("{path} changed in the checkout{during}. Trials go on with the files as they were."));
        }
        Ok(())
    }
}

impl Engine<'_> {
    /// One of `paths` that changes whenever these tests run, and only then.
    fn changed_by(&self, like: &Trial, tests: &[TestId], paths: &[&Path]) -> Result<Option<PathBuf>> {
        let trial = Trial { conditions: like.conditions.clone(), fresh: like.fresh, ..Trial::of(tests.to_vec()) };
        let mut paths = if tests.is_empty() { Vec::new() } else { paths.to_vec() };
        let edited = || self.workspace.edits().into_iter().map(|edit| edit.path).collect::<HashSet<_>>();
        for _ in 0..ROUNDS {
            if paths.is_empty() || self.workspace.halt.is_due() {
                return Ok(None);
            }
            let began = Instant::now();
            self.in_job(0, &trial, |job| self.perform(job, &trial))?;
            let during = edited();
            paths.retain(|&path| during.contains(path));
            let pause = Instant::now() + began.elapsed();
            while !paths.is_empty() && Instant::now() < pause && !self.workspace.halt.is_due() {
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
