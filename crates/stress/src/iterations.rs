//! Runs each test alone, many times.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use flakelab_diagnosis::stats::{Tally, chance_of_coincidence};
use flakelab_diagnosis::{
    Cause, Collect, Failure, FailureKind, Lab, Observations, Outcome, Probe, Setting, Stop, Suite, TestId,
    TimeoutPolicy, Trial,
};

/// Tests are finished a few at a time, so that little is lost if flakelab is killed. One iteration of those few
/// takes about this long.
const WINDOW: Duration = Duration::from_millis(250);
/// For seeing a failure again with nothing else running, beyond the count itself.
const RECHECK: Duration = Duration::from_secs(30);
/// Runs of a test beside itself, and how unlikely it must be that they fail more than those under load by chance.
const OVERLAPS: u32 = 20;
const CLASH_BAR: f64 = 0.01;
const MOST_DISTINCT_FAILURES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Status {
    Pending,
    Pass,
    Flake,
    /// It fails only under the race detector.
    FlakeRace,
    /// Tailscale's deflake writes this for a test that is too slow to try. flakelab leaves such a row as it is.
    FlakeSlow,
    /// It never passed without the race detector.
    Fail,
    Skip,
}

impl Status {
    pub fn is_flaky(self) -> bool {
        matches!(self, Self::Flake | Self::FlakeRace)
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    pub jobs: usize,
    /// Whether to go on under the race detector with the tests that pass without it.
    pub race: bool,
    /// Whether a first run has shown which tests use a service or a port.
    pub has_watched: bool,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub test: TestId,
    pub baseline: Duration,
    pub timeout: Duration,
    /// Iterations still to run in each mode.
    pub count: u32,
    /// How many it has passed before. New iterations get seeds that those did not have.
    pub passed: u32,
    /// Whether it passed when the tests were timed, together.
    pub passed_timing: bool,
}

#[derive(Clone, Debug)]
pub struct Stressed {
    pub test: TestId,
    pub status: Status,
    /// In both modes, the earlier ones included.
    pub passes: u32,
    /// The iterations of the mode that decided the status.
    pub tally: Tally,
    pub timeout: Duration,
    /// Each distinct failure, with the seeds that it had. With the status `Pass`, these were clashes between
    /// iterations. With `Pending`, that could not be told.
    pub failures: Vec<(Failure, Vec<Setting>)>,
}

/// Calls `finished` with each group of tests as it is done, until that returns false.
pub fn stress(
    lab: &mut dyn Lab,
    suite: &Suite,
    orders: &[Order],
    options: &Options,
    finished: &mut dyn FnMut(Vec<Stressed>) -> bool,
) -> Result<(), Stop> {
    let (mut rest, all_units) = (orders, suite.units(suite.ids()).len());
    while !rest.is_empty() {
        // A new hash seed takes a new process, which a window has to be worth.
        let window = if suite.capabilities.forks { WINDOW.max(suite.start_up * 3) } else { WINDOW };
        let mut spent = Duration::ZERO;
        let size = rest.iter().position(|order| {
            spent += order.baseline + suite.trial_overhead;
            spent >= window
        });
        let (orders, later) =
            rest.split_at(size.map_or(rest.len(), |last| (last + 1).max(options.jobs).min(rest.len())));
        rest = later;

        // One process for each seed serves all the tests of a window, and needs no other file than theirs.
        let units =
            if suite.capabilities.forks { suite.units(orders.iter().map(|order| order.test)) } else { Vec::new() };
        let mut mode = Mode {
            lab: &mut *lab,
            suite,
            options,
            race: false,
            collects_all: suite.capabilities.forks && units.len() == all_units,
            units,
        };
        let mut results = mode.run(orders)?;
        if options.race {
            mode.race = true;
            let passed = orders.iter().zip(&results).filter(|(_, result)| result.status == Status::Pass);
            let slower = |(order, result): (&Order, &Stressed)| Order {
                passed: result.passes,
                timeout: order.timeout.max(order.baseline * 40),
                ..order.clone()
            };
            for raced in mode.run(&passed.map(slower).collect::<Vec<_>>())? {
                let plain = results.iter_mut().find(|plain| plain.test == raced.test);
                plain.into_iter().for_each(|plain| plain.add_race(&raced));
            }
        }
        if !finished(results) {
            break;
        }
    }
    Ok(())
}

impl Stressed {
    fn add_race(&mut self, raced: &Self) {
        self.passes = raced.passes;
        self.failures.extend(raced.failures.iter().cloned());
        if matches!(raced.status, Status::Flake | Status::Fail) {
            (self.status, self.tally, self.timeout) = (Status::FlakeRace, raced.tally, raced.timeout);
        } else if raced.status == Status::Pending {
            (self.status, self.tally) = (Status::Pending, raced.tally);
        }
    }
}

struct Mode<'a> {
    lab: &'a mut dyn Lab,
    suite: &'a Suite,
    options: &'a Options,
    race: bool,
    units: Vec<String>,
    collects_all: bool,
}

/// Whose doing a failure among other iterations was.
#[derive(PartialEq)]
enum Blame {
    Test,
    Clash,
    Unknown,
}

/// One test's iterations in one mode.
#[derive(Default)]
struct Iterations {
    tally: Tally,
    skips: u32,
    /// Each with its iteration.
    failures: Vec<(Failure, u32)>,
}

impl Iterations {
    fn record(&mut self, outcome: &Outcome, iteration: u32) {
        match outcome {
            Outcome::Skipped => self.skips += 1,
            outcome => self.tally.record(outcome.failed()),
        }
        let is_new = |new: &&Failure| self.failures.iter().all(|(old, _)| old.signature != new.signature);
        if let Some(failure) = outcome.failure().filter(is_new).filter(|_| self.failures.len() < MOST_DISTINCT_FAILURES)
        {
            self.failures.push((failure.clone(), iteration));
        }
    }

    /// Each further hang would cost a whole time-out, and add nothing.
    fn has_said_enough(&self) -> bool {
        let has_hung = self.failures.iter().any(|(failure, _)| failure.kind == FailureKind::Hang);
        has_hung && (self.tally.passes() > 0 || self.tally.runs >= 10)
    }
}

impl Mode<'_> {
    fn run(&mut self, orders: &[Order]) -> Result<Vec<Stressed>, Stop> {
        let mut seen: Vec<Iterations> = orders.iter().map(|_| Iterations::default()).collect();
        let mut done = 0;
        if self.suite.capabilities.observes && !self.options.has_watched {
            for (order, seen) in orders.iter().zip(&mut seen) {
                seen.record(&self.run_solo(&self.trial(order, 0).probing(Probe::Watch))?, 0);
            }
            done = 1;
        }
        while orders.iter().any(|order| order.count > done) {
            let round = done..done + done.clamp(self.options.jobs as u32, 256.max(self.options.jobs as u32));
            let is_open = |nth: &usize| !seen[*nth].has_said_enough();
            let open: Vec<_> = (0..orders.len()).filter(is_open).collect();
            let mut turns: Vec<_> =
                round.clone().flat_map(|iteration| open.iter().map(move |&nth| (nth, iteration))).collect();
            turns.retain(|&(nth, iteration)| iteration < orders[nth].count);
            let trials: Vec<_> = turns.iter().map(|&(nth, iteration)| self.trial(&orders[nth], iteration)).collect();
            for ((nth, iteration), outcome) in turns.into_iter().zip(self.outcomes(&trials)?) {
                seen[nth].record(&outcome, iteration);
            }
            done = round.end;
        }
        orders.iter().zip(seen).map(|(order, seen)| self.judge(order, seen)).collect()
    }

    fn trial(&self, order: &Order, iteration: u32) -> Trial {
        let mut rng = ChaCha8Rng::seed_from_u64(self.options.seed);
        rng.set_stream((order.passed + iteration).into());
        let [hash, import, random] = [(); 3].map(|()| rng.random_range(1..u32::MAX));
        let seeds = [Setting::HashSeed(hash), Setting::ImportSeed(import), Setting::RandomSeed(random)];
        let seeds = seeds.into_iter().filter(|_| !self.suite.ruled_out.contains(&Cause::HashSeed));
        Trial {
            conditions: seeds.chain(self.race.then_some(Setting::Race)).collect(),
            collect: if self.collects_all { Collect::Suite } else { Collect::Also(self.units.clone()) },
            timeout: TimeoutPolicy::Exactly(order.timeout),
            keeps_output: true,
            ..Trial::of([order.test])
        }
    }

    /// Runs trials of one test each, side by side.
    fn outcomes(&mut self, trials: &[Trial]) -> Result<Vec<Outcome>, Stop> {
        let runs = self.lab.run(trials);
        self.lab.stopped().map_or(Ok(()), Err)?;
        Ok(trials.iter().zip(&runs).map(|(trial, run)| outcome(run, trial.tests[0])).collect())
    }

    fn run_solo(&mut self, trial: &Trial) -> Result<Outcome, Stop> {
        Ok(self.outcomes(std::slice::from_ref(trial))?.remove(0))
    }

    fn judge(&mut self, order: &Order, mut seen: Iterations) -> Result<Stressed, Stop> {
        let is_race = seen.failures.iter().any(|(failure, _)| failure.kind == FailureKind::Race);
        let ran_solo = self.options.jobs == 1 && seen.tally.passes() > 0;
        let is_in_doubt = seen.tally.failures > 0 && !is_race && !ran_solo;
        let blame = if is_in_doubt { self.blame(order, &mut seen)? } else { Blame::Test };
        let status = match seen.tally {
            _ if blame == Blame::Unknown => Status::Pending,
            Tally { runs: 0, .. } if order.passed == 0 => Status::Skip,
            Tally { failures: 0, .. } => Status::Pass,
            tally if tally.passes() + order.passed == 0 && !order.passed_timing => Status::Fail,
            _ => Status::Flake,
        };
        let with_seeds = |(failure, iteration)| (failure, self.trial(order, iteration).conditions.to_vec());
        let failures = seen.failures.into_iter().map(with_seeds).collect();
        Ok(Stressed {
            test: order.test,
            status,
            passes: order.passed + seen.tally.passes(),
            tally: seen.tally,
            timeout: order.timeout,
            failures,
        })
    }

    /// Iterations that run side by side load the machine, as CI does, but may also clash over a port or a path, as
    /// they never would in CI. Corrects the tally where they did.
    fn blame(&mut self, order: &Order, seen: &mut Iterations) -> Result<Blame, Stop> {
        let solo = self.recheck(order, seen, false)?;
        let passes = solo.passes().min(order.count);
        let alone = Tally { runs: passes + solo.failures, failures: solo.failures };
        if solo.failures > 0 {
            if seen.tally.passes() == 0 && passes > 0 {
                seen.tally = alone;
            }
            return Ok(Blame::Test);
        }
        let loaded = self.recheck(order, seen, true)?;
        if loaded.failures > 0 {
            seen.tally.runs += if seen.tally.passes() == 0 { passes } else { 0 };
            return Ok(Blame::Test);
        }
        let trial = self.trial(order, seen.failures.first().map_or(0, |&(_, iteration)| iteration));
        let mut together = seen.tally;
        let clashes = |together| {
            chance_of_coincidence(together, Tally { runs: solo.runs + loaded.runs, failures: 0 }) < CLASH_BAR
        };
        if !clashes(together) {
            together = Tally::default();
            let outcomes = self.outcomes(&vec![trial.clone(); OVERLAPS as usize])?;
            outcomes.iter().for_each(|outcome| together.record(outcome.failed()));
        }
        if clashes(together) {
            seen.tally = alone;
            return Ok(Blame::Clash);
        }
        if !self.suite.capabilities.observes {
            return Ok(Blame::Unknown);
        }
        // A test that uses nothing outside its copy has nothing to clash over.
        let watched = self.lab.run(&[trial.probing(Probe::Watch)]).remove(0);
        let seen = watched.result(order.test).map(|result| result.observations.as_deref());
        let keeps_to_itself = seen.is_some_and(|seen| !seen.is_some_and(Observations::may_share));
        Ok(if keeps_to_itself { Blame::Test } else { Blame::Unknown })
    }

    /// Repeats the failed iterations with no other running, in a process that has loaded only this test's file.
    fn recheck(&mut self, order: &Order, seen: &Iterations, under_load: bool) -> Result<Tally, Stop> {
        let slowdown = if under_load { 3 } else { 1 };
        let affordable = RECHECK.div_duration_f64((order.baseline + self.suite.start_up) * slowdown) as u32;
        let mut solo = Iterations::default();
        let failed = seen.failures.iter().map(|&(_, iteration)| iteration);
        for (nth, iteration) in
            failed.cycle().take(affordable.min(order.count * 5 + 30).max(order.count) as usize).enumerate()
        {
            // The first is a fresh process. The rest can be forks of one, if that turns out to pass.
            let trial = Trial { fresh: nth == 0, under_load, ..self.trial(order, iteration).importing(&[]) };
            solo.record(&self.run_solo(&trial)?, iteration);
            if solo.tally.failures > 0 {
                break;
            }
        }
        Ok(solo.tally)
    }
}

/// A test that did not run at all, because its file or its package failed to start, has not passed.
fn outcome(run: &flakelab_diagnosis::Run, test: TestId) -> Outcome {
    let Some(result) = run.result(test) else {
        let message = run
            .uncollected
            .first()
            .map_or("it did not run".into(), |file| format!("{} did not load: {}", file.unit, file.error));
        return Failure { signature: "did not run".into(), message, ..Failure::default() }.into();
    };
    result.outcome.clone()
}
