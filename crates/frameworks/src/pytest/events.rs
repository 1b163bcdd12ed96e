//! Follows a running trial.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::TestId;
use nix::sys::signal::Signal;

use super::protocol::Event;
use super::runner::PytestRunner;
use flakelab_engine::Halt;
use flakelab_engine::Recorder;
use flakelab_engine::process::{Group, Heard, Process, describe};

/// After an interrupt, for fixtures to tear down.
const GRACE: Duration = Duration::from_secs(3);

pub enum Ending {
    /// The server is ready for another trial.
    Ready,
    Exited(Option<ExitStatus>),
}

impl PytestRunner {
    pub(super) fn follow(&self, process: &mut Process, recorder: &mut Recorder) -> Result<Ending> {
        let mut fork = None;
        loop {
            let line = match recorder.listen(process)? {
                Heard::Line(line) => line,
                Heard::End => {
                    let status = process.wait(Duration::from_secs(30))?;
                    recorder.crashed(&status.map_or("stopped reporting".into(), describe), "");
                    return Ok(Ending::Exited(status));
                }
                Heard::Nothing => {
                    recorder.time_is_up("");
                    return interrupt(process, fork);
                }
            };
            match Event::parse(&line)? {
                Event::Forked(leader) => fork = Some(Group::adopt(leader)),
                Event::Done(status) => {
                    recorder.crashed(&describe(ExitStatus::from_raw(status)), "");
                    return Ok(Ending::Ready);
                }
                event => self.record(event, recorder),
            }
        }
    }

    fn record(&self, event: Event, recorder: &mut Recorder) {
        let results = &mut recorder.run.results;
        match event {
            Event::Started(name) => self.id(&name).into_iter().for_each(|test| recorder.started(test)),
            Event::Ended { test, outcome, worker } => {
                if let Some(test) = self.id(&test) {
                    recorder.ended(test, outcome, worker);
                }
            }
            Event::Observations(observations) => {
                results.last_mut().into_iter().for_each(|last| last.observations = Some(observations.clone()))
            }
            Event::Changed { tests, leaks, cleans } => {
                let first = results.len().saturating_sub(tests);
                for (nth, result) in results[first..].iter_mut().enumerate() {
                    let observations = result.observations.get_or_insert_default();
                    observations.leaks.extend(leaks.iter().cloned());
                    observations.cleans.extend(cleans.iter().cloned());
                    observations.leaks_with_previous = nth > 0;
                }
            }
            Event::Changes { all, likely } => (recorder.run.changes, recorder.run.likely_changes) = (all, likely),
            Event::Uncollected(file) => recorder.run.uncollected.push(file),
            Event::Collected(_) | Event::Variables(_) | Event::Forked(_) | Event::Done(_) => {}
        }
    }

    /// With `--dist loadgroup`, workers add `@group` to the id.
    fn id(&self, name: &str) -> Option<TestId> {
        self.ids.get(name).or_else(|| self.ids.get(name.rsplit_once('@')?.0)).copied()
    }
}

/// Ends the trial as Ctrl-C would, and by force if that is ignored. A fork server survives it.
fn interrupt(process: &mut Process, fork: Option<Group>) -> Result<Ending> {
    if let Some(fork) = fork {
        for signal in [Signal::SIGINT, Signal::SIGKILL] {
            fork.signal(signal);
            let deadline = Instant::now() + GRACE;
            while let Heard::Line(line) = process.listen(deadline, &Halt::default())? {
                if let Ok(Event::Done(_)) = Event::parse(&line) {
                    return Ok(Ending::Ready);
                }
            }
        }
    }
    process.stop(Signal::SIGINT, GRACE)?;
    process.group.signal(Signal::SIGKILL);
    Ok(Ending::Exited(None))
}
