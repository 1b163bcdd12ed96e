//! Runs one trial in one job.

use std::collections::HashMap;
use std::process::Command;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::{Action, Answer, Cause, Probe, Run, Setting, Suite, TestId, Trial, Work};

use super::masking::mask_run;
use super::{Engine, Recorder};
use crate::process::Process;
use crate::workspace::Job;

impl Engine<'_> {
    /// Does `work` for the trial, beside other trials unless its files would reach them.
    pub(super) fn in_job<A>(&self, number: usize, trial: &Trial, work: impl Fn(&mut Job) -> Result<A>) -> Result<A> {
        let shared = self.outside.read();
        let shared = (!self.pollutes_outside(trial)).then_some(shared);
        let _alone = shared.is_none().then(|| self.outside.write());
        self.in_clean_job(number, work)
    }

    /// Does `work` in a clean copy, and again if it reached for files that were too bulky to copy at first.
    pub(super) fn in_clean_job<A>(&self, number: usize, work: impl Fn(&mut Job) -> Result<A>) -> Result<A> {
        loop {
            let mut job = self.workspace.job(number)?;
            let answer = self.run_reset_command(&job).and_then(|()| work(&mut job));
            job.finish_trial()?;
            if !job.fetch_what_it_lacked()? {
                return job.check_space(false).and(answer);
            }
            self.runner.release(number);
        }
    }

    pub(super) fn recorder<'r>(&'r self, job: &Job, trial: &'r Trial) -> Recorder<'r> {
        Recorder::new(trial, job.tripwire(), &self.stats, &self.limits, &self.workspace.halt, self.progress)
    }

    /// Puts the files back and runs the user's reset command.
    pub(super) fn prepare(&self, job: &mut Job) -> Result<()> {
        job.reset()?;
        self.run_reset_command(job)
    }

    fn run_reset_command(&self, job: &Job) -> Result<()> {
        let Some(reset) = &self.limits.reset else { return Ok(()) };
        match Process::capture(job.shell(reset))?.finish(self.limits.timeout, &self.workspace.halt)? {
            (_, Some(status)) if status.success() => Ok(()),
            (output, _) => {
                let cause = format!("the reset command failed: {reset}\n{}", output.trim_end());
                Err(UserError::new(cause.trim_end(), "Make it exit 0 when run from this folder.").into())
            }
        }
    }

    pub(super) fn perform(&self, job: &mut Job, trial: &Trial) -> Result<Run> {
        if !trial.earlier.is_empty() {
            let earlier =
                Trial { tests: trial.earlier.clone(), earlier: Vec::new(), probe: Probe::None, ..trial.clone() };
            self.run_all(job, &earlier)?;
            if let Probe::Explain { action: Action::Restore(restore), .. } = &trial.probe {
                job.revert(restore)?;
            }
        }
        let probe = if trial.earlier.is_empty() { trial.probe.clone() } else { Probe::None };
        let mut run = self.run_all(job, &Trial { earlier: Vec::new(), probe, ..trial.clone() })?;
        let mut messages = run.results.iter().filter_map(|result| Some(&result.outcome.failure()?.message));
        job.check_space(messages.any(|message| message.to_lowercase().contains("no space left on device")))?;
        run.files_left = job.files_left();
        mask_run(&mut run, job);
        Ok(run)
    }

    /// Processes that keep the cores busier than all the jobs would, until they are dropped.
    fn load(&self) -> Result<Vec<Process>> {
        let spin = |_| {
            let mut command = Command::new("sh");
            command.args(["-c", "while :; do :; done"]);
            Process::capture(command)
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (0..2 * cores.max(self.workspace.jobs())).map(spin).collect()
    }

    fn start(&self, job: &mut Job, trial: &Trial, recorder: &mut Recorder) -> Result<()> {
        if let Some(Setting::Without(paths)) = trial.conditions.iter().find(|it| it.cause() == Cause::Leftover) {
            paths.iter().try_for_each(|path| job.remove(path))?;
        }
        self.runner.run(job, trial, recorder)
    }

    /// Goes on after a crash or a hang, in a new process, with the tests that are left.
    fn run_all(&self, job: &mut Job, trial: &Trial) -> Result<Run> {
        let mut recorder = self.recorder(job, trial);
        let _load = trial.under_load.then(|| self.load()).transpose()?;
        self.start(job, trial, &mut recorder)?;
        let has_its_failure =
            |run: &Run| trial.ends_at_failure && trial.tests.last().is_some_and(|&last| run.outcome(last).failed());
        while std::mem::take(&mut recorder.was_cut_short) && !has_its_failure(&recorder.run) {
            let mut done: HashMap<TestId, usize> = HashMap::new();
            recorder.run.results.iter().for_each(|result| *done.entry(result.test).or_default() += 1);
            let mut rest = trial.clone();
            let is_left = |test| done.get_mut(test).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
            let left: Vec<_> = trial.tests.iter().map(is_left).zip(0..).filter(|it| it.0).map(|it| it.1).collect();
            rest.tests = left.iter().map(|&place: &usize| trial.tests[place]).collect();
            rest.each = left.iter().filter_map(|&place| trial.each.get(place).cloned()).collect();
            if rest.tests.is_empty() {
                break;
            }
            if self.stats.early_fixtures(&Trial::of([rest.tests[0]])) != trial.early_fixtures {
                rest.early_fixtures.clear();
            }
            self.prepare(job)?;
            recorder.next_process();
            self.start(job, &rest, &mut recorder)?;
        }
        recorder.run.results.sort_by_key(|result| result.started);
        recorder.run.results.shrink_to_fit();
        Ok(recorder.run)
    }
}

pub(super) fn describe(suite: &Suite, work: &Work, answer: &Answer) -> String {
    let trial = work.trial();
    let mut parts = vec![match &trial.tests[..] {
        [] => "getting ready".into(),
        few if few.len() <= 3 => few.iter().map(|&test| suite.tests[test].short_name()).collect::<Vec<_>>().join(", "),
        many => format!("{} tests", many.len()),
    }];
    parts.extend((!trial.conditions.is_empty()).then(|| format!("with {}", suite.wording.settings(&trial.conditions))));
    parts.extend(trial.each.first().map(|first| format!("with {first} and so on")));
    parts.extend(trial.parallel.as_ref().map(|parallel| format!("{parallel:?}")));
    parts.extend((trial.probe != Probe::None).then(|| format!("{:.100}", format!("{:?}", trial.probe))));
    parts.extend(trial.exclusive.then(|| "with no other trial".into()));
    let (what, held) = (parts.join(" "), answer.commands.iter().flatten());
    match (work, &answer.commands[..]) {
        (Work::Commands(_), [Some(command)]) => command.clone(),
        (Work::Commands(_), all) => format!("{what}: {} of {} commands did as claimed", held.count(), all.len()),
        _ => format!("{what}: {} failed", answer.run.results.iter().filter(|result| result.outcome.failed()).count()),
    }
}
