//! A lab whose tests are rules.

use std::time::Duration;

use flakelab_diagnosis::hunt::{Lead, Options, hunt};
use flakelab_diagnosis::report::Report;
use flakelab_diagnosis::shard::Shard;
use flakelab_diagnosis::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use strum::VariantArray;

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
}

pub struct Simulation {
    rules: Vec<Rule>,
    chance: ChaCha8Rng,
    pub trials: Vec<Trial>,
    /// The lab stops after this many trials.
    pub budget: usize,
    pub shard: Option<Shard>,
}

impl Simulation {
    pub fn new(rules: Vec<Rule>, seed: u64) -> Self {
        Self { rules, chance: ChaCha8Rng::seed_from_u64(seed), trials: Vec::new(), budget: usize::MAX, shard: None }
    }

    pub fn hunt(&mut self, seed: u64, leads: Vec<Vec<TestId>>) -> Report {
        let test = |id: usize| Test { name: name(id), unit: format!("f{}.py", id / 5), ..Test::default() };
        let suite = Suite {
            tests: (0..self.rules.len()).map(test).collect(),
            zones: vec!["East".into(), "West".into()],
            locales: vec!["C".into()],
            watchable: true,
            ruled_out: vec![Cause::Race, Cause::Parallel],
            start_up: Duration::from_millis(300),
            trial_overhead: Duration::from_millis(10),
            ..Suite::default()
        };
        let now = "2026-06-16T12:00[UTC]".parse().unwrap();
        let leads = leads.into_iter().map(|order| Lead { order, ..Lead::default() }).collect();
        let (dimensions, shard) = (Dimension::VARIANTS.to_vec(), self.shard);
        hunt(
            self,
            &suite,
            &Options { seed, thorough: false, dimensions, only: None, shard, leads, workers: 2, jobs: 2, now },
        )
    }

    fn fails(&mut self, test: TestId, before: &[TestId], conditions: &Conditions) -> bool {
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
        }
    }

    fn perform(&mut self, trial: &Trial) -> Run {
        let mut run = Run::default();
        if self.stopped().is_some() {
            return run;
        }
        self.trials.push(trial.clone());
        for (place, &test) in trial.tests.iter().enumerate() {
            let fails = self.fails(test, &trial.tests[..place], &trial.conditions);
            let outcome = if fails {
                Failure { signature: "assert".into(), ..Failure::default() }.into()
            } else {
                Outcome::Passed
            };
            let is_culprit = |rule: &Rule| matches!(rule, Rule::Polluted { culprits, .. } if culprits.contains(&test));
            let leaks = (trial.probe == Probe::Watch && self.rules.iter().any(is_culprit)).then(|| vec![name(test)]);
            let habits = leaks.map(|leaks| Box::new(Habits { leaks, ..Habits::default() }));
            let duration = Duration::from_millis(1);
            run.results.push(TestResult {
                test,
                outcome,
                process: 0,
                started: duration * place as u32,
                duration,
                habits,
            });
        }
        run
    }
}

pub fn name(test: TestId) -> String {
    format!("f{}.py::t{test}", test / 5)
}

impl Lab for Simulation {
    fn run(&mut self, trials: &[Trial]) -> Vec<Run> {
        trials.iter().map(|trial| self.perform(trial)).collect()
    }

    fn commands(&mut self, claims: &[Claim]) -> Vec<Option<String>> {
        let mut holds = |claim: &Claim| {
            let test = *claim.trial.tests.last().unwrap();
            (0..claim.attempts).any(|_| self.perform(&claim.trial).outcome(test).failed()) == claim.failure.is_some()
        };
        claims.iter().map(|claim| holds(claim).then(|| format!("{:?}", claim.trial.tests))).collect()
    }

    fn stopped(&self) -> Option<Stop> {
        (self.trials.len() >= self.budget).then_some(Stop::BudgetSpent)
    }
}
