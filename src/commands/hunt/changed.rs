//! `hunt --changed`: which tests a change touches, and which findings it brought.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_diagnosis::hunt::Options;
use flakelab_diagnosis::report::{ChangeSummary, Excuse, Finding, Report, SCHEMA, Verdict};
use flakelab_diagnosis::verify::already_there;
use flakelab_diagnosis::{Suite, TestId, Uncollected};
use flakelab_engine::checks::Syntax;
use flakelab_engine::{is_installed, touched};
use flakelab_history::context::{Base, ChangedFile, Repository};

use crate::commands::lab::{LabArgs, Plan};
use crate::output::progress::Display;
use crate::output::{note, text};

pub struct Change<'r> {
    repository: &'r Repository,
    base: Base<'r>,
    files: Vec<ChangedFile>,
}

impl<'r> Change<'r> {
    /// An empty `base` is found by itself.
    pub fn find(repository: &'r Repository, base: &str) -> Result<Self> {
        let base = Base::find(repository, Some(base).filter(|base| !base.is_empty()))?;
        let mut files = base.changed_files()?;
        files.retain(|file| is_the_projects(repository, &file.path));
        Ok(Self { repository, files, base })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn summary(&self, tests: usize) -> Option<ChangeSummary> {
        Some(ChangeSummary { base: self.base.commit.clone(), tests })
    }

    /// For when it touches no test.
    pub fn empty_report(&self, uncollected: &[Uncollected]) -> Report {
        let uncollected = uncollected.iter().filter(|it| self.explains(it)).cloned().collect();
        Report { schema: SCHEMA, complete: true, change: self.summary(0), uncollected, ..Report::default() }
    }

    pub fn touched(&self, syntax: &Syntax, suite: &Suite) -> Result<Vec<TestId>> {
        let whole = |path: &String| self.repository.root.join(path);
        let mut files = self.repository.files().unwrap_or_default();
        files.retain(|path| {
            Path::new(path).extension().is_some_and(|it| it == syntax.ending) && is_the_projects(self.repository, path)
        });
        let files: Vec<PathBuf> = files.iter().map(whole).collect();
        let changed: Vec<_> = self.files.iter().map(|file| (whole(&file.path), file.lines.clone())).collect();
        Ok(touched::tests(
            syntax,
            suite,
            &touched::Change { sources: &files, changed: &changed, directory: &std::env::current_dir()? },
        ))
    }

    fn explains(&self, problem: &Uncollected) -> bool {
        let is_named = |name: &str| problem.unit.ends_with(name) || problem.error.contains(name);
        self.files.iter().any(|file| is_named(file.path.rsplit('/').next().unwrap_or_default()))
    }

    /// Leaves only what the change has brought. `touched` are the names of the tests that it touches.
    pub fn blame(
        &self,
        report: &mut Report,
        touched: &HashSet<String>,
        lab: &LabArgs,
        plan: Plan,
        options: Options,
    ) -> Result<()> {
        report.uncollected.retain(|it| self.explains(it));
        let is_proven = |it: &Finding| it.explanation.trigger.is_some();
        report.excuse(Excuse::NotFromTheChange, |it| !touched.contains(&it.test) && !is_proven(it));
        let doubtful: Vec<_> = report.findings.iter().filter(|it| it.verdict != Verdict::DeterministicFail).collect();
        if doubtful.is_empty() {
            return Ok(());
        }
        if lab.in_place {
            note(
                "With --in-place, findings cannot be checked against the base. Those that involve a changed test count.",
            );
            let involves_it =
                |it: &Finding| it.explanation.culprits.iter().chain([&it.test]).any(|test| touched.contains(test));
            report.excuse(Excuse::NotFromTheChange, |it| !involves_it(it));
            return Ok(());
        }
        let rewritten = self.files.iter().map(|file| (file.path.clone(), self.base.content(&file.path))).collect();
        let display = Display::new("Checking the base", lab.verbose);
        let check = lab.with_engine(Plan { rewritten, ..plan }, &display, |bench| {
            Ok(already_there(bench.engine, bench.suite, &doubtful, options))
        });
        match check {
            Ok(Some((old, stop))) => {
                report.complete &= stop.is_none();
                report.excuse(Excuse::NotFromTheChange, |it| old.contains(&it.test));
            }
            Ok(None) => report.complete = false,
            Err(error) => {
                note(format!("No test runs at the base, so every finding counts: {}", text::line(&error.to_string())))
            }
        }
        Ok(())
    }
}

/// A project may not have told git to ignore its caches and packages.
fn is_the_projects(repository: &Repository, path: &str) -> bool {
    let is_made = |folder: &Path| {
        ["__pycache__", ".pytest_cache"].iter().any(|it| folder.ends_with(it))
            || is_installed(&repository.root.join(folder))
    };
    !Path::new(path).ancestors().skip(1).take_while(|folder| *folder != Path::new("")).any(is_made)
}
