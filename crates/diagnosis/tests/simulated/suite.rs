//! A lab whose tests are rules, and whose jobs work by a clock of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use flakelab_diagnosis::hunt::{Options, ReportedRun, hunt};
use flakelab_diagnosis::report::Report;
use flakelab_diagnosis::shard::Shard;
use flakelab_diagnosis::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use strum::VariantArray;

const START_UP: Duration = Duration::from_millis(300);
const OVERHEAD: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub enum Rule {
    Passes,
    Fails,
    /// Fails this often once all of the culprits have run, unless the cleaner has run since.
    Polluted {
        culprits: Vec<TestId>,
        cleaner: Option<TestId>,
        rate: f64,
    },
    Needs(TestId),
    FailsInZone(&'static str),
    FailsForOddHashSeeds,
    /// Fails this often whatever the conditions.
    Noisy(f64),
    /// Fails while the other, which holds its port, runs in a second worker.
    ClashesWith(TestId),
    /// Reads the clock, and fails whenever another trial runs.
    FailsWhenBusy,
}

pub struct Simulation {
    rules: Vec<Rule>,
    chance: ChaCha8Rng,
    /// Of the trials and commands that were started.
    pub trials: Vec<Trial>,
    /// The lab stops after this many of them.
    pub budget: usize,
    pub shard: Option<Shard>,
    pub only: Option<Vec<TestId>>,
    pub jobs: usize,
    /// What each test takes.
    pub duration: Duration,
    pub now: Duration,
    /// When each cause was announced.
    pub proofs: Vec<Duration>,
    tickets: Ticket,
    waiting: BTreeMap<(Priority, Ticket), Work>,
    /// By when it ends. Each says whether it is exclusive.
    running: BTreeMap<(Duration, Ticket), (Answer, bool)>,
}

impl Simulation {
    pub fn new(rules: Vec<Rule>, seed: u64) -> Self {
        let (trials, shard, only, now, proofs, tickets, waiting, running) = Default::default();
        let (chance, duration) = (ChaCha8Rng::seed_from_u64(seed), Duration::from_millis(1));
        Self {
            rules,
            chance,
            trials,
            budget: usize::MAX,
            shard,
            only,
            jobs: 2,
            duration,
            now,
            proofs,
            tickets,
            waiting,
            running,
        }
    }

    pub fn plain_run(&self) -> Duration {
        START_UP + self.duration * self.rules.len() as u32
    }

    pub fn hunt(&mut self, seed: u64, reported: Vec<Vec<TestId>>) -> Report {
        let test = |id: usize| {
            let (name, unit) = (name(id), format!("f{}.py", id / 5));
            Test { parts: Parts { ends: vec![unit.len(), name.len()], title: unit.len() + 2 }, name, unit, span: None }
        };
        let suite = Suite {
            tests: (0..self.rules.len()).map(test).collect(),
            zones: vec!["East".into(), "West".into()],
            locales: vec!["C".into()],
            capabilities: Capabilities {
                observes: true,
                repeats: true,
                has_workers: true,
                forks: true,
                ..Default::default()
            },
            ruled_out: vec![Cause::Race],
            start_up: START_UP,
            trial_overhead: OVERHEAD,
            ..Suite::default()
        };
        let now = "2026-06-16T12:00[UTC]".parse().unwrap();
        let reported = reported.into_iter().map(|order| ReportedRun { order, ..ReportedRun::default() }).collect();
        let (dimensions, shard, only, jobs) = (Dimension::VARIANTS.to_vec(), self.shard, self.only.clone(), self.jobs);
        hunt(
            self,
            &suite,
            &Options {
                seed,
                thorough: false,
                dimensions,
                only,
                is_change: false,
                shard,
                reported,
                workers: 2,
                jobs,
                now,
            },
        )
    }

    fn fails(&mut self, trial: &Trial, place: usize) -> bool {
        let (test, before, conditions) = (trial.tests[place], &trial.tests[..place], &trial.conditions);
        match &self.rules[test] {
            Rule::Passes => false,
            Rule::Fails => true,
            Rule::Polluted { culprits, cleaner, rate } => {
                let since_cleaning = before.rsplit(|ran| Some(*ran) == *cleaner).next().unwrap();
                culprits.iter().all(|culprit| since_cleaning.contains(culprit)) && self.chance.random_bool(*rate)
            }
            Rule::Needs(setter) => !before.contains(setter),
            Rule::FailsInZone(zone) => conditions.contains(&Setting::Timezone(zone.to_string())),
            Rule::FailsForOddHashSeeds => {
                conditions.iter().any(|it| matches!(it, Setting::HashSeed(seed) if seed % 2 == 1))
            }
            Rule::Noisy(rate) => self.chance.random_bool(*rate),
            Rule::ClashesWith(other) => trial.other() == Some(other),
            Rule::FailsWhenBusy => !self.running.is_empty(),
        }
    }

    fn observe(&self, test: TestId) -> Observations {
        let leaks =
            self.rules.iter().any(|it| matches!(it, Rule::Polluted { culprits, .. } if culprits.contains(&test)));
        let holder = match self.rules[test] {
            Rule::ClashesWith(other) => Some(other),
            _ => self.rules.iter().any(|it| matches!(it, Rule::ClashesWith(other) if *other == test)).then_some(test),
        };
        Observations {
            leaks: Vec::from_iter(leaks.then(|| name(test))),
            holds: Vec::from_iter(holder.map(|holder| format!("port {holder}"))),
            reads_clock: matches!(self.rules[test], Rule::FailsWhenBusy),
            ..Observations::default()
        }
    }

    fn perform(&mut self, trial: &Trial) -> Run {
        let result = |place: usize| {
            let test = trial.tests[place];
            let failure = Failure { signature: format!("assert in {test}"), ..Failure::default() };
            TestResult {
                test,
                outcome: if self.fails(trial, place) { failure.into() } else { Outcome::Passed },
                process: 0,
                started: self.duration * place as u32,
                duration: self.duration,
                observations: (trial.probe == Probe::Watch).then(|| self.observe(test).into()),
            }
        };
        let results = (0..trial.tests.len()).map(result).collect();
        Run { results, took: OVERHEAD + self.duration * trial.tests.len() as u32, ..Run::default() }
    }

    fn answer(&mut self, work: &Work) -> Answer {
        let Work::Commands(claim) = work else {
            return Answer { run: self.perform(work.trial()), commands: Vec::new() };
        };
        let runs: Vec<_> = (0..claim.attempts).map(|_| self.perform(&claim.trial)).collect();
        let (before, tests) = claim.split();
        let command = |(&test, failure): (&TestId, &Option<Failure>)| {
            (runs.iter().any(|run| run.outcome(test).failed()) == failure.is_some())
                .then(|| format!("{before:?} {test}"))
        };
        let commands = tests.iter().zip(&claim.failures).map(command).collect();
        Answer { run: Run { took: START_UP + runs[0].took, ..Run::default() }, commands }
    }

    fn may_start(&self, work: &Work) -> bool {
        let is_exclusive = work.trial().exclusive || self.running.values().any(|(_, is_exclusive)| *is_exclusive);
        self.stopped().is_none() && self.running.len() < if is_exclusive { 1 } else { self.jobs }
    }
}

pub fn name(test: TestId) -> String {
    format!("f{}.py::t{test}", test / 5)
}

impl Lab for Simulation {
    fn submit(&mut self, work: Work, priority: Priority) -> Ticket {
        self.tickets += 1;
        self.waiting.insert((priority, self.tickets), work);
        self.tickets
    }

    fn withdraw(&mut self, ticket: Ticket) {
        self.waiting.retain(|key, _| key.1 != ticket);
    }

    fn next_answer(&mut self) -> Option<(Ticket, Answer)> {
        while self.waiting.values().next().is_some_and(|work| self.may_start(work)) {
            let ((_, ticket), work) = self.waiting.pop_first()?;
            let answer = self.answer(&work);
            self.trials.push(work.trial().clone());
            self.running.insert((self.now + answer.run.took, ticket), (answer, work.trial().exclusive));
        }
        let ((end, ticket), (answer, _)) = self.running.pop_first()?;
        self.now = end;
        Some((ticket, answer))
    }

    fn stopped(&self) -> Option<Stop> {
        (self.trials.len() >= self.budget).then_some(Stop::BudgetSpent)
    }

    fn announce(&mut self, event: Event) {
        self.proofs.extend(matches!(event, Event::Proven(_)).then_some(self.now));
    }
}
