//! Runs Go tests: each package is built once, and each trial is a new process of its test binary.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Conditions, Outcome, Parts, Probe, Setting, Suite, TestId, Trial, Turns, Uncollected};
use flakelab_secrets::conceal;

use super::arguments::{Arguments, pattern};
use super::failure::failure_after_tests;
use super::output::Reader;
use super::provoke;
use super::relocate::Binary;
use super::toolchain::{Package, Toolchain, first_error};
use flakelab_common::shell;
use flakelab_engine::Recorder;
use flakelab_engine::Runner;
use flakelab_engine::checks::Syntax;
use flakelab_engine::process::{Process, prepend};
use flakelab_engine::surroundings::{set_variables, variables_in_a_shell};
use flakelab_engine::workspace::{Job, Project};

/// Linux takes no single argument above 128 kB.
const LONGEST_PATTERN: usize = 100_000;
/// So many parallel tests at once, as on a large machine.
const IN_LOCKSTEP: u32 = 32;

pub struct GoRunner {
    pub(super) toolchain: Toolchain,
    pub(super) arguments: Arguments,
    /// The part of the user's `-run` that selects subtests.
    pub(super) subtests: String,
    pub(super) suite: Suite,
    pub(super) packages: Vec<Built>,
    /// By test.
    pub(super) package_of: Vec<usize>,
    pub(super) project: Project,
}

pub struct Built {
    pub(super) package: Package,
    pub(super) plain: Binary,
    pub(super) raced: Option<Binary>,
    pub(super) ids: HashMap<String, TestId>,
}

impl Built {
    /// The test that has this name, or holds the subtest of this name.
    pub(super) fn test(&self, name: &str) -> Option<TestId> {
        let ends = name.match_indices('/').map(|(slash, _)| slash).chain([name.len()]);
        ends.take(2).find_map(|end| self.ids.get(&name[..end])).copied()
    }

    /// That, or else the subtests that it was split into.
    pub(super) fn tests_within(&self, name: &str) -> Vec<TestId> {
        let is_a_part = |part: &str| part.strip_prefix(name).is_some_and(|rest| rest.starts_with('/'));
        let parts = || self.ids.iter().filter(|(part, _)| is_a_part(part)).map(|(_, &test)| test).collect();
        self.test(name).map_or_else(parts, |test| vec![test])
    }
}

impl GoRunner {
    /// Starts a test binary as `go test` would, but in the job's copy.
    pub(super) fn command(&self, job: &Job, built: &Built, binary: &Binary) -> Result<Command> {
        let (mut command, folder) = (job.for_tests(job.command(binary.for_job(job)?)), job.path(&built.package.dir));
        command.current_dir(&folder).env("PWD", folder);
        prepend(&mut command, "PATH", self.toolchain.root.join("bin"), ":");
        // The race detector would otherwise sleep for a second as it exits.
        prepend(&mut command, "GORACE", "atexit_sleep_ms=0", " ");
        Ok(command)
    }

    fn names(&self, tests: &[TestId]) -> Vec<&str> {
        tests.iter().map(|&test| self.suite.tests[test].short_name()).collect()
    }

    fn ordered(&self, job: &Job, command: &mut Command, tests: &[TestId]) -> Result<()> {
        if tests.len() > 1 {
            let parents: Vec<_> = self.names(tests).iter().filter_map(|name| name.split('/').next()).collect();
            fs::write(job.folder.join("order"), parents.join("\n"))?;
            command.env("FLAKELAB_TEST_ORDER", job.folder.join("order"));
        }
        Ok(())
    }

    fn test_command(&self, job: &Job, built: &Built, tests: &[TestId], trial: &Trial) -> Result<Command> {
        let conditions = &trial.conditions;
        let binary = built.raced.as_ref().filter(|_| conditions.contains(&Setting::Race)).unwrap_or(&built.plain);
        let mut command = self.command(job, built, binary)?;
        command
            .args(["-test.paniconexit0", "-test.v=test2json", "-test.run"])
            .arg(pattern(&self.names(tests)) + &self.subtests);
        command.args(self.arguments.test.iter().map(|flag| job.redirect(&flag.spelt("test."))));
        let at_once = procs(conditions).or(conditions.moves(&Turns::SETTINGS[0]).then_some(IN_LOCKSTEP));
        command.args(at_once.map(|count| format!("-test.parallel={count}")));
        command.args(self.arguments.custom.iter().map(|word| job.redirect(word)));
        command.envs(variables(conditions));
        set_variables(&mut command, conditions, job)?;
        provoke::instruct(&mut command, job, job.path(&self.project.directory()), trial)?;
        self.ordered(job, &mut command, tests)?;
        Ok(command)
    }

    fn run_package(
        &self,
        job: &Job,
        built: &Built,
        tests: &[TestId],
        trial: &Trial,
        recorder: &mut Recorder,
    ) -> Result<()> {
        let command = self.test_command(job, built, tests, trial)?;
        recorder.next_process();
        let before = recorder.run.results.len();
        let mut reader = Reader::new(built, tests, true);
        let status = reader.follow(&mut Process::capture(command)?, recorder)?;
        for result in recorder.run.results[before..].iter_mut().filter(|_| trial.probe == Probe::Watch) {
            result.observations.get_or_insert_default().is_parallel = reader.parallel.contains(&result.test);
        }
        if matches!(trial.probe, Probe::Watch | Probe::Describe) {
            provoke::read_notes(job, built, trial, &mut recorder.run.results[before..]);
        }
        let Some(status) = status.filter(|status| !status.success()) else { return Ok(()) };
        let folder = pathdiff::diff_paths(&built.package.dir, self.project.directory()).unwrap_or_default();
        for result in &mut recorder.run.results[before..] {
            if let Outcome::Failed(failure) = &mut result.outcome {
                // Go gives only the file's name.
                failure.location.iter_mut().for_each(|it| it.file = folder.join(&it.file).to_string_lossy().into());
            }
        }
        let (results, unit) = (&recorder.run.results[before..], built.package.import_path.clone());
        if results.is_empty() {
            recorder.run.uncollected.push(Uncollected { unit, error: first_error(&reader.rest) });
        } else if results.iter().all(|result| !result.outcome.failed()) {
            // Such as a leaked goroutine that TestMain looks for, or a race that shows after the test has ended.
            let failure = failure_after_tests(&reader.rest, status);
            let culprits = match tests {
                [_] => tests.to_vec(),
                _ => self.failing_afterwards(job, built, tests, trial, recorder)?,
            };
            for result in recorder.run.results[before..].iter_mut().filter(|it| culprits.contains(&it.test)) {
                result.outcome = failure.clone().into();
            }
            recorder.run.errors.extend(culprits.is_empty().then_some(Uncollected { unit, error: failure.message }));
        }
        Ok(())
    }

    /// The tests that pass alone and then have their process fail. None, if it does so with no test at all.
    fn failing_afterwards(
        &self,
        job: &Job,
        built: &Built,
        tests: &[TestId],
        trial: &Trial,
        recorder: &Recorder,
    ) -> Result<Vec<TestId>> {
        let fails_afterwards = |alone: &[TestId]| {
            let limit = recorder.limit(*alone.first().unwrap_or(&tests[0])) + self.suite.start_up;
            let process = Process::capture(self.test_command(job, built, alone, trial)?)?;
            let (output, status) = process.finish(limit, recorder.halt)?;
            anyhow::Ok(status.is_some_and(|status| !status.success()) && !output.contains("--- FAIL"))
        };
        if fails_afterwards(&[])? {
            return Ok(Vec::new());
        }
        let mut culprits = Vec::new();
        for &test in tests {
            culprits.extend((!recorder.halt.is_due() && fails_afterwards(&[test])?).then_some(test));
        }
        Ok(culprits)
    }

    /// The `-shuffle` that gives this order, or None if there is none to be found.
    fn shuffle(&self, job: &Job, built: &Built, tests: &[TestId]) -> Result<Option<String>> {
        if tests.is_sorted() {
            return Ok(Some("off".into()));
        }
        let mut command = self.command(job, built, &built.plain)?;
        command.env("FLAKELAB_FIND_SHUFFLE", "1").args(["-test.list", "^$"]);
        self.ordered(job, &mut command, tests)?;
        let (output, _) = Process::capture(command)?.finish(Duration::from_secs(60), &self.toolchain.halt)?;
        Ok(output
            .lines()
            .find_map(|line| line.strip_prefix("shuffle "))
            .filter(|seed| *seed != "none")
            .map(String::from))
    }
}

impl Runner for GoRunner {
    fn suite(&self) -> &Suite {
        &self.suite
    }

    fn parts(&self, name: &str) -> Parts {
        super::parts(name)
    }

    fn run(&self, job: &mut Job, trial: &Trial, recorder: &mut Recorder) -> Result<()> {
        let mut by_package: Vec<(usize, Vec<TestId>)> = Vec::new();
        let mut length = 0;
        for &test in &trial.tests {
            length += self.suite.tests[test].short_name().len() + 1;
            match by_package.last_mut() {
                Some((package, tests)) if *package == self.package_of[test] && length < LONGEST_PATTERN => {
                    tests.push(test)
                }
                _ => {
                    by_package.push((self.package_of[test], vec![test]));
                    length = 0;
                }
            }
        }
        for (package, tests) in by_package {
            if recorder.was_cut_short || recorder.halt.is_due() {
                break;
            }
            self.run_package(job, &self.packages[package], &tests, trial, recorder)?;
        }
        Ok(())
    }

    fn syntax(&self) -> Syntax {
        super::syntax::go()
    }

    fn plain_command(&self, job: &mut Job, trial: &Trial) -> Result<Option<String>> {
        let is_plain = trial.conditions.iter().all(provoke::is_plain);
        let Some(environment) = variables_in_a_shell(&trial.conditions).filter(|_| is_plain) else { return Ok(None) };
        let package = self.package_of[trial.tests[0]];
        let built = &self.packages[package];
        let is_one_package = trial.involved().all(|&test| self.package_of[test] == package);
        let Some(shuffle) = self.shuffle(job, built, &trial.tests)?.filter(|_| is_one_package) else { return Ok(None) };
        let directory = self.project.directory();
        let module = built.package.dir.ancestors().find(|folder| folder.join("go.mod").is_file());
        // Another module's packages can only be named from inside it.
        let inner =
            module.and_then(|module| module.strip_prefix(&directory).ok()).filter(|inner| *inner != Path::new(""));
        let start = inner.map_or(directory.clone(), |inner| directory.join(inner));
        let target = match built.package.dir.strip_prefix(start) {
            Ok(inside) if inside == Path::new("") => ".".into(),
            Ok(inside) => format!("./{}", inside.display()),
            Err(_) => built.package.import_path.clone(),
        };

        let mut words = vec![self.toolchain.name.clone()];
        words.extend(inner.into_iter().flat_map(|inner| ["-C".into(), inner.to_string_lossy().into()]));
        words.extend(["test", "-v", "-count=1"].map(String::from));
        words.extend(conceal(&self.arguments.flags().collect::<Vec<_>>()));
        words.extend(trial.conditions.contains(&Setting::Race).then(|| "-race".into()));
        words.extend((shuffle != "off").then(|| format!("-shuffle={shuffle}")));
        words.extend(["-run".into(), pattern(&self.names(&trial.tests)) + &self.subtests, target]);
        words.extend(conceal(&self.arguments.tail().collect::<Vec<_>>()));
        let command = environment + &shell::assignments(&variables(&trial.conditions)) + &shell::join(words);
        Ok(Some(if trial.earlier.is_empty() { command } else { format!("{command} && {command}") }))
    }

    fn observe(&self, job: &mut Job, trial: &Trial, command: &str, recorder: &mut Recorder) -> Result<Option<i32>> {
        let built = &self.packages[self.package_of[trial.tests[0]]];
        recorder.next_process();
        let mut reader = Reader::new(built, &trial.tests, false);
        let status = reader.follow(&mut Process::capture(job.for_tests(job.shell(command)))?, recorder)?;
        if let (Some(status), [result]) = (status.filter(|status| !status.success()), &mut recorder.run.results[..])
            && result.outcome.passed()
        {
            result.outcome = failure_after_tests(&reader.rest, status).into();
        }
        Ok(status.and_then(|status| status.code()))
    }
}

fn procs(conditions: &Conditions) -> Option<u32> {
    conditions.iter().find_map(|setting| if let Setting::Procs(count) = setting { Some(*count) } else { None })
}

/// `-test.parallel` follows `GOMAXPROCS` unless the user has set it.
fn variables(conditions: &Conditions) -> Vec<(&'static str, String)> {
    let variable = |setting: &Setting| match setting {
        Setting::Timezone(zone) => Some(("TZ", zone.clone())),
        Setting::Procs(count) => Some(("GOMAXPROCS", count.to_string())),
        _ => None,
    };
    conditions.iter().filter_map(variable).collect()
}
