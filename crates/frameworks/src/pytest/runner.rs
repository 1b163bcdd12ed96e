//! Runs pytest through a fork server: a process that has collected once, and forks for each trial.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Collect, Parallel, Parts, Suite, TestId, Trial, Uncollected};
use flakelab_secrets::conceal;

use super::events::Ending;
use super::launch::{Launcher, Purpose};
use super::protocol::{Collected, Named, Overlap, Request};
use super::server::{Key, MOST_KILOBYTES, Server, ServerPool};
use flakelab_common::shell;
use flakelab_engine::Recorder;
use flakelab_engine::Runner;
use flakelab_engine::checks::Syntax;
use flakelab_engine::surroundings::variables_in_a_shell;
use flakelab_engine::workspace::{Job, remove};

/// A suite that starts faster than this is collected whole, so that one server does for any of its tests.
const QUICK_START: Duration = Duration::from_millis(700);
/// How long a worker may stand still, beyond what the other test needs.
const STALL: Duration = Duration::from_millis(250);

pub struct PytestRunner {
    pub(super) launcher: Launcher,
    pub(super) suite: Suite,
    pub(super) ids: HashMap<String, TestId>,
    /// By test: its place among its function's cases, and its `xdist_group`.
    pub(super) cases: Vec<usize>,
    pub(super) groups: Vec<Option<String>>,
    pub(super) has_groups: bool,
    /// Every test file, in the order of the suite.
    pub(super) units: Vec<String>,
    pub(super) facts: Collected,
    pub(super) may_fork: bool,
    pub(super) servers: ServerPool,
}

impl PytestRunner {
    pub(super) fn new(
        launcher: Launcher,
        suite: Suite,
        groups: Vec<Option<String>>,
        first: Server,
        may_fork: bool,
    ) -> Self {
        let ids = suite.ids().map(|id| (suite.tests[id].name.clone(), id)).collect();
        let mut counts = HashMap::new();
        let cases = suite
            .tests
            .iter()
            .map(|test| *counts.entry(test.function()).and_modify(|count| *count += 1).or_insert(0))
            .collect();
        let (units, facts) = (suite.units(suite.ids()), first.collected.clone());
        let servers = ServerPool::default();
        servers.put_back(0, Some(first));
        let has_groups = groups.iter().any(Option::is_some);
        Self { launcher, suite, ids, cases, groups, has_groups, units, facts, may_fork, servers }
    }

    /// The files to collect, in the order in which a plain command imports them.
    fn files(&self, trial: &Trial) -> Vec<String> {
        let mut tests: Vec<_> = trial.involved().copied().collect();
        let Collect::Also(extra) = &trial.collect else {
            tests.sort_unstable();
            return self.suite.units(tests);
        };
        let own = self.suite.units(tests);
        let first_own = self.units.iter().position(|unit| own.contains(unit)).unwrap_or(0);
        let extra_in = |units: &[String]| {
            units.iter().filter(|unit| extra.contains(unit) && !own.contains(unit)).cloned().collect::<Vec<_>>()
        };
        [extra_in(&self.units[..first_own]), own.clone(), extra_in(&self.units[first_own..])].concat()
    }

    /// The server to start if none fits.
    pub(super) fn key(&self, trial: &Trial) -> Key {
        let is_whole = match trial.collect {
            Collect::Suite => true,
            Collect::Any => self.suite.capabilities.forks && self.suite.start_up < QUICK_START,
            Collect::Also(_) => false,
        };
        let files = (!is_whole).then(|| self.files(trial)).filter(|files| *files != self.launcher.paths);
        Key { conditions: trial.conditions.at_start(), files, fixtures: trial.early_fixtures.clone() }
    }

    fn fits<'a>(&'a self, trial: &'a Trial) -> impl Fn(&Key) -> bool + 'a {
        let key = self.key(trial);
        move |other| {
            let has_its_tests =
                |files: &Vec<String>| trial.involved().all(|&test| files.contains(&self.suite.tests[test].unit));
            (&other.conditions, &other.fixtures) == (&key.conditions, &key.fixtures)
                && (other.files == key.files
                    || trial.collect == Collect::Any && other.files.as_ref().is_none_or(has_its_tests))
        }
    }

    fn named(&self, test: TestId) -> Named<'_> {
        (&self.suite.tests[test].name, self.cases[test])
    }

    pub(super) fn request<'a>(
        &'a self,
        job: &Job,
        trial: &'a Trial,
        recorder: &Recorder,
        fork: bool,
    ) -> Result<Request<'a>> {
        let named = |tests: &[TestId]| tests.iter().map(|&test| self.named(test)).collect::<Vec<_>>();
        let mut request = Request {
            tests: named(&trial.tests),
            elsewhere: Vec::new(),
            fork,
            ends_at_failure: trial.ends_at_failure,
            keeps_output: trial.keeps_output,
            settings: &trial.conditions,
            each: &trial.each,
            probe: &trial.probe,
            exclusive: Vec::new(),
            overlap: None,
        };
        if let Some(Parallel::Beside { other, pause, over }) = &trial.parallel {
            let longest = trial.involved().map(|&test| recorder.stats.duration(test)).max().unwrap_or_default();
            request.elsewhere = vec![named(&[*other])];
            let longest_pause = (STALL + longest).as_secs_f64();
            request.overlap = Some(Overlap { other: self.named(*other).0, pause: *pause, over, longest_pause });
            remove(&job.folder.join("meeting"))?;
            fs::create_dir(job.folder.join("meeting"))?;
        } else {
            let outside = trial.tests.iter().filter(|&&test| recorder.stats.reaches_outside(test));
            request.exclusive = outside.map(|&test| self.named(test).0).collect();
        }
        if let Some(Parallel::Workers(workers)) = trial.parallel.as_ref().filter(|_| fork) {
            request.elsewhere = self.hand_out(&trial.tests, *workers, recorder).iter().map(|it| named(it)).collect();
            request.tests = request.elsewhere.remove(0);
        }
        Ok(request)
    }
}

impl Runner for PytestRunner {
    fn suite(&self) -> &Suite {
        &self.suite
    }

    fn parts(&self, name: &str) -> Parts {
        super::parts(name)
    }

    fn run(&self, job: &mut Job, trial: &Trial, recorder: &mut Recorder) -> Result<()> {
        // Forks can pose as workers, but only real ones get a database each.
        let can_pose = self.suite.capabilities.forks && !trial.fresh && !recorder.stats.uses_service(trial);
        match trial.parallel {
            Some(Parallel::Beside { other, .. })
                if trial.tests.iter().any(|&test| self.bundle(test) == self.bundle(other)) =>
            {
                return self.run(job, &Trial { parallel: None, ..trial.clone() }, recorder);
            }
            Some(_) if !can_pose => return self.run_under_xdist(job, trial, recorder),
            _ => {}
        }
        let fits = self.fits(trial);
        let prepared = self.servers.take(job.index, |server| fits(&server.key) && !(trial.fresh && server.has_forked));
        let purpose = Purpose::Running(trial.tests.first().map(|&test| self.named(test)));
        let mut server = match prepared {
            Some(server) => job.apply(&server.overlay).map(|()| server)?,
            None => match Server::start(&self.launcher, job, self.key(trial), purpose, recorder.halt)? {
                Some(server) => server,
                None => {
                    recorder.run.uncollected.push(did_not_load(job));
                    return Ok(());
                }
            },
        };
        recorder.run.uncollected.clone_from(&server.uncollected);
        let fork = self.may_fork && server.collected.can_fork && !trial.fresh;
        job.empty_log()?;
        server.send(&self.request(job, trial, recorder, fork)?)?;
        let is_ready = matches!(self.follow(&mut server.process, recorder)?, Ending::Ready) && fork;
        self.servers.put_back(job.index, is_ready.then_some(server));
        Ok(())
    }

    fn process(&self, trial: &Trial) -> Option<u64> {
        let is_forked = self.suite.capabilities.forks && !trial.fresh;
        is_forked.then(|| BuildHasherDefault::<DefaultHasher>::default().hash_one(self.key(trial)))
    }

    fn is_prepared(&self, job: usize, trial: &Trial) -> bool {
        self.servers.has(job, self.fits(trial))
    }

    fn room_for_spare_jobs(&self) -> usize {
        (MOST_KILOBYTES / 3 / self.facts.kilobytes.max(1)) as usize
    }

    fn is_exclusive(&self) -> bool {
        self.facts.is_exclusive
    }

    fn plain_command(&self, _job: &mut Job, trial: &Trial) -> Result<Option<String>> {
        let applied = super::conditions::apply(&trial.conditions)?;
        let repeats = trial.tests.last().is_some_and(|last| trial.before().contains(last));
        let is_plain = !applied.needs_flakelab && trial.parallel.is_none() && !repeats;
        let Some(variables) = variables_in_a_shell(&trial.conditions).filter(|_| is_plain) else { return Ok(None) };
        let command = |tests: &[TestId]| {
            let own = self.suite.units(tests.iter().copied());
            let files = self.files(trial);
            let (before, after) = files.split_at(files.iter().position(|file| own.contains(file)).unwrap_or(0));
            let imported = || before.iter().chain(after).filter(|file| !own.contains(file));
            let mut words = self.launcher.python.pytest(self.launcher.as_module);
            words
                .extend(conceal(&self.launcher.arguments).iter().chain(&self.facts.plain_flags).chain(before).cloned());
            words.extend(tests.iter().map(|&test| self.suite.tests[test].selector()));
            words.extend(imported().skip(before.len()).cloned());
            for test in imported().filter_map(|file| self.suite.tests.iter().find(|test| test.unit == *file)) {
                words.extend(["--deselect", test.levels().next().unwrap_or_default()].map(String::from));
            }
            format!("{variables}{}{}", shell::assignments(&applied.variables), shell::join(words))
        };
        let runs = [&trial.earlier, &trial.tests].into_iter().filter(|tests| !tests.is_empty());
        Ok(Some(runs.map(|tests| command(tests)).collect::<Vec<_>>().join(" && ")))
    }

    fn observe(&self, job: &mut Job, _trial: &Trial, command: &str, recorder: &mut Recorder) -> Result<Option<i32>> {
        Ok(match self.follow(&mut self.launcher.observe(job, command)?, recorder)? {
            Ending::Exited(status) => status.and_then(|status| status.code()),
            Ending::Ready => None,
        })
    }

    fn syntax(&self) -> Syntax {
        super::syntax::python()
    }

    fn caches(&self) -> &[&str] {
        &[".hypothesis/examples"]
    }

    fn release(&self, job: usize) {
        self.servers.release(job);
    }
}

pub fn did_not_load(job: &Job) -> Uncollected {
    Uncollected { unit: "the suite".into(), error: job.last_words(1) }
}
