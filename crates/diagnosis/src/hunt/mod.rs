//! A hunt: run a baseline, scan for candidates, isolate each one's cause, confirm it and prove it with commands.

mod case;
mod explain;
mod isolate;
mod prove;
mod scan;
mod session;
mod sightings;
mod wording;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use jiff::{Timestamp, ZonedDateTime};

use self::case::{Conclusion, Doubt};
use self::session::Session;
use crate::report::{Report, SCHEMA, rank};
use crate::shard::Shard;
use crate::stats::Tally;
use crate::{Dimension, Failure, Lab, Stage, Stop, Suite, TestId, Trial};

#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    pub thorough: bool,
    pub dimensions: Vec<Dimension>,
    /// Diagnose only these tests. The others still run, as possible culprits.
    pub only: Option<Vec<TestId>>,
    /// Diagnose only this share of the tests.
    pub shard: Option<Shard>,
    pub leads: Vec<Lead>,
    pub workers: u32,
    /// How many trials the lab runs at once.
    pub jobs: usize,
    pub now: ZonedDateTime,
}

impl Options {
    /// The tests that get a verdict.
    pub fn wanted(&self, suite: &Suite) -> Vec<TestId> {
        match &self.only {
            Some(only) => self.shard.unwrap_or(Shard::WHOLE).deal_by(only.clone(), |&test| test),
            None => self.stretch(suite).collect(),
        }
    }

    /// The whole suite, unless this is a shard of a hunt on all of it.
    fn stretch(&self, suite: &Suite) -> Range<TestId> {
        self.shard.filter(|_| self.only.is_none()).map_or(suite.ids(), |shard| shard.stretch(suite))
    }
}

/// A run that failed elsewhere. It is replayed before anything else is tried.
#[derive(Clone, Debug, Default)]
pub struct Lead {
    pub order: Vec<TestId>,
    /// Each with the first line of its failure.
    pub failures: Vec<(TestId, String)>,
    pub at: Option<Timestamp>,
}

pub fn hunt(lab: &mut dyn Lab, suite: &Suite, options: &Options) -> Report {
    let mut hunt = Hunt { session: Session::new(lab, suite, options), conclusions: BTreeMap::new() };
    let complete = hunt.run().is_ok();
    hunt.report(complete)
}

struct Hunt<'a> {
    session: Session<'a>,
    conclusions: BTreeMap<TestId, Conclusion>,
}

impl Hunt<'_> {
    fn run(&mut self) -> Result<(), Stop> {
        if self.session.wanted().is_empty() {
            return Ok(());
        }
        self.search()?;
        let doubted = self.conclusions.iter().filter(|(_, found)| found.may_be_the_forks_doing());
        if self.session.forks() && scan::forks_disagree(&mut self.session, doubted.map(|(&test, _)| test).collect())? {
            self.session.start_again_without_forks();
            self.conclusions.clear();
            self.search()?;
        }
        Ok(())
    }

    fn search(&mut self) -> Result<(), Stop> {
        scan::baseline(&mut self.session)?;
        for step in scan::STEPS {
            let mut scan = step(&mut self.session)?;
            loop {
                if self.is_in_a_hurry() {
                    self.diagnose(false)?;
                    if self.has_every_answer() {
                        return Ok(());
                    }
                }
                if !scan.advance(&mut self.session)? {
                    break;
                }
            }
        }
        self.diagnose(true)?;
        prove::check_broken(&mut self.session, &mut self.conclusions)?;
        self.look_harder()
    }

    /// No test is called broken before this has failed to make it pass.
    fn look_harder(&mut self) -> Result<(), Stop> {
        let broken = self.conclusions.iter().filter(|(_, found)| matches!(found, Conclusion::AlwaysFails { .. }));
        let mut still_broken = scan::look_harder(&mut self.session, broken.map(|(&test, _)| test).collect())?;
        self.conclusions.retain(|test, found| match found {
            Conclusion::AlwaysFails { tried, .. } => still_broken.remove(test).map(|more| *tried = more).is_some(),
            _ => true,
        });
        self.diagnose(false)
    }

    /// Whether candidates should be diagnosed as they turn up, since the scans may not be needed or not finish.
    fn is_in_a_hurry(&self) -> bool {
        self.session.wants_few() || self.session.lab.budget_spent().is_some_and(|spent| spent > 0.4)
    }

    fn has_every_answer(&self) -> bool {
        let is_explained = |test: &TestId| matches!(self.conclusions.get(test), Some(Conclusion::Explained(_)));
        self.session.wants_few() && self.session.wanted().iter().all(is_explained)
    }

    fn diagnose(&mut self, scans_are_done: bool) -> Result<(), Stop> {
        let session = &mut self.session;
        let candidates: Vec<TestId> = (session.candidates().into_iter())
            .filter(|&test| scans_are_done || session.sightings.tally(test).passes() > 0)
            .filter(|test| match self.conclusions.get(test) {
                Some(conclusion) => scans_are_done && !conclusion.is_settled(),
                None => true,
            })
            .collect();
        let mut unproven = Vec::new();
        for (done, &test) in candidates.iter().enumerate() {
            let name = session.suite.tests[test].name.clone();
            session.lab.announce(Stage::Isolate { test: name, done, total: candidates.len() });
            match isolate::isolate(session, test)? {
                Conclusion::Explained(cases) => unproven.push((test, cases)),
                conclusion => drop(self.conclusions.insert(test, conclusion)),
            }
            // Commands run best in a batch, but a hunt that is cut short should have something to show.
            if unproven.len() >= 4 * session.options.jobs || session.lab.budget_spent().is_some() {
                self.conclusions.extend(prove::prove(session, std::mem::take(&mut unproven))?);
            }
        }
        self.conclusions.extend(prove::prove(session, unproven)?);
        Ok(())
    }

    fn report(mut self, complete: bool) -> Report {
        let session = &self.session;
        for test in session.candidates() {
            self.conclusions.entry(test).or_insert(Conclusion::Unfinished);
        }
        // A test that failed elsewhere has not been shown to be steady just because it passes here.
        let wanted = session.wanted();
        for (test, message) in session.options.leads.iter().flat_map(|lead| &lead.failures) {
            let is_open =
                matches!(self.conclusions.get(test), None | Some(Conclusion::Cleared | Conclusion::Unrepeated));
            if is_open && wanted.contains(test) && session.sightings.has_run(*test) {
                let failure = Failure { message: message.clone(), ..Failure::default() };
                self.conclusions
                    .insert(*test, Conclusion::Unclear { failure, alone: Tally::default(), why: Doubt::OnlyElsewhere });
            }
        }
        let mut findings: Vec<_> =
            self.conclusions.iter().filter_map(|(&test, found)| wording::finding(session, test, found)).collect();
        rank(&mut findings);

        let unrepeated = self.conclusions.iter().filter(|(_, found)| matches!(found, Conclusion::Unrepeated));
        let is_skipped = |test| {
            session.sightings.has_run(test)
                && session.sightings.tally(test).runs == 0
                && !self.conclusions.contains_key(&test)
        };
        let mut units = HashSet::new();
        let errors = session.sightings.runs().flat_map(|run| &run.errors).filter(|it| units.insert(&it.unit));
        let errors = errors.cloned().collect();
        let mut report = Report {
            schema: SCHEMA,
            seed: session.options.seed,
            complete,
            tests: session.options.only.as_ref().map_or(session.suite.tests.len(), Vec::len),
            skipped_tests: wanted.iter().filter(|&&test| is_skipped(test)).count(),
            skipped: session.skipped.clone(),
            errors,
            untried: session.untried.clone(),
            uncollected: session.suite.uncollected.clone(),
            unrepeated: unrepeated.map(|(&test, _)| session.suite.tests[test].name.clone()).collect(),
            findings,
            ..Report::default()
        };
        report.count(wanted.iter().filter(|&&test| session.sightings.has_run(test)).count(), wanted.len());
        report
    }
}

/// The test that a trial is about.
fn subject(trial: &Trial) -> TestId {
    trial.tests[trial.tests.len() - 1]
}
