//! Runs, one by one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::{Attempt, Status};
use roaring::MultiOps;

use super::Local;
use crate::Filter;
use crate::classify::{Seen, Selection};
use crate::ledger::{Ledger, Part};
use crate::views::{self, FailedRun, Mark, RunDetail, RunFailure, RunSummary};

/// For each test that a hunt starts from.
const ORDERS: usize = 2;
const SORTED_FAILURES: usize = 3 * Pages::FAILURES;

/// Which page of each of a run's lists. The first is 0.
#[derive(Clone, Copy, Default)]
pub struct Pages {
    pub failures: usize,
    pub slowest: usize,
}

impl Pages {
    pub const FAILURES: usize = 100;
    pub const SLOWEST: usize = 10;
}

/// A test that failed in one job, or in any of that job's retries.
struct Failure<'p> {
    test: u32,
    passed_at_last: bool,
    /// The tries that ran it. It failed in one.
    parts: Vec<&'p Part>,
}

impl Local {
    /// The latest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<RunSummary>> {
        let ledger = self.ledger()?;
        let mut runs: BTreeMap<i64, Vec<&Part>> = BTreeMap::new();
        Selection::new(&ledger, filter).parts().for_each(|part| runs.entry(part.run).or_default().push(part));
        let mut runs: Vec<_> = runs.into_values().map(|parts| summary(&jobs(parts))).collect();
        runs.sort_by_key(|run| Reverse((run.at, run.run)));
        Ok(runs)
    }

    pub fn run(&self, run: i64, pages: Pages) -> Result<RunDetail> {
        let ledger = self.ledger()?;
        let jobs = jobs(ledger.parts.iter().filter(|part| part.run == run).collect());
        if jobs.is_empty() {
            return Err(UserError::new(format!("there is no run {run}"), "It may have been pruned.").into());
        }
        let parts: Vec<_> = jobs.iter().flatten().map(|part| part.id).collect();
        let mut timings: Vec<_> = self.store.timings(&self.project, &parts)?.into_values().flatten().collect();
        timings.sort_unstable_by_key(|&(test, millis)| (test, Reverse(millis)));
        timings.dedup_by_key(|&mut (test, _)| test);
        timings.sort_by_key(|&(_, millis)| Reverse(millis));
        let slowest = timings.chunks(Pages::SLOWEST).nth(pages.slowest).unwrap_or_default().iter();
        Ok(RunDetail {
            summary: summary(&jobs),
            failures: self.run_failures(&ledger, &jobs, pages.failures)?,
            slowest: slowest.map(|&(test, millis)| (ledger.tests[test as usize].clone(), millis)).collect(),
            timed_tests: timings.len(),
        })
    }

    fn run_failures(&self, ledger: &Ledger, jobs: &[Vec<&Part>], page: usize) -> Result<Vec<RunFailure>> {
        let mut all: Vec<_> = jobs.iter().flat_map(|tries| failures(tries)).collect();
        all.sort_by_key(|failure| failure.passed_at_last);
        // Kinds take time, so they order only a failure's own stretch of the list.
        let pages = SORTED_FAILURES / Pages::FAILURES;
        let stretch = all.chunks(SORTED_FAILURES).nth(page / pages).unwrap_or_default();
        let mut stored = HashMap::new();
        for part in jobs.iter().flatten() {
            let own = stretch.iter().filter(|failure| failure.parts.iter().any(|it| it.id == part.id));
            let tests: Vec<i64> = own.map(|failure| failure.test.into()).collect();
            stored.insert(part.id, self.store.attempts_in_part(&self.project, part.id, &tests)?);
        }
        let attempts = |Failure { test, parts, .. }: &Failure| -> Vec<Attempt> {
            parts.iter().filter_map(|part| stored[&part.id].get(&i64::from(*test)).cloned()).flatten().collect()
        };
        let question = |failure: &Failure| {
            let first = attempts(failure).into_iter().find(|attempt| attempt.status == Status::Fail);
            views::Failure {
                test: ledger.tests[failure.test as usize].clone(),
                environment: failure.parts[0].context.environment.clone(),
                message: first.and_then(|it| it.message.lines().next().map(String::from)).unwrap_or_default(),
                passed_on_retry: failure.passed_at_last,
            }
        };
        let trunk = Selection::of_trunk(ledger, jobs[0][0].run);
        let triaged = self.triage_against(&trunk, &stretch.iter().map(question).collect::<Vec<_>>())?;
        let mut sorted: Vec<_> = stretch.iter().zip(triaged).collect();
        sorted.sort_by_key(|(_, triaged)| triaged.rank());

        let selection = Selection::new(ledger, &Filter::default());
        let described = |(failure, triaged): (&Failure, _)| {
            let is_own = |seen: &Seen| seen.failed.is_some() && failure.parts.iter().any(|it| it.id == seen.part.id);
            let mark = selection.judge(failure.test).seen.into_iter().filter(is_own).map(|seen| seen.mark).max();
            RunFailure { triaged, mark: mark.unwrap_or(Mark::Fail), attempts: attempts(failure) }
        };
        Ok(sorted.into_iter().skip(page % pages * Pages::FAILURES).take(Pages::FAILURES).map(described).collect())
    }

    pub(super) fn runs_that_failed(&self, selection: &Selection, tests: &[u32]) -> Result<Vec<FailedRun>> {
        let name = |test: u32| selection.ledger.tests[test as usize].clone();
        let mut runs: BTreeMap<i64, FailedRun> = BTreeMap::new();
        for &test in tests {
            for seen in selection.judge(test).seen.iter().rev().filter(|seen| seen.mark == Mark::Flake).take(ORDERS) {
                let part = seen.part.id;
                let attempts = self.store.attempts_of_test(&self.project, test, &[part])?.into_values().flatten();
                let message = attempts
                    .filter(|it| it.status == Status::Fail)
                    .find_map(|it| it.message.lines().next().map(String::from));
                let order = self
                    .store
                    .timings(&self.project, &[part])?
                    .into_values()
                    .flatten()
                    .map(|(test, _)| name(test))
                    .collect();
                let run = runs.entry(part).or_insert(FailedRun {
                    order,
                    failures: Vec::new(),
                    at: Some(seen.part.context.at),
                });
                run.failures.push((name(test), message.unwrap_or_default()));
            }
        }
        Ok(runs.into_values().rev().collect())
    }
}

/// The parts of one run: for each job, its tries in order.
fn jobs(mut parts: Vec<&Part>) -> Vec<Vec<&Part>> {
    parts.sort_by_key(|part| (part.first_try, part.turn()));
    parts.chunk_by(|one, next| one.first_try == next.first_try).map(<[_]>::to_vec).collect()
}

fn failures<'p>(tries: &[&'p Part]) -> impl Iterator<Item = Failure<'p>> {
    let mut tests: Vec<_> = tries.iter().flat_map(|part| &part.failed).map(|failed| failed.test).collect();
    tests.sort_unstable();
    tests.dedup();
    tests.into_iter().map(|test| {
        let has_run = |part: &&Part| part.passed.contains(test) || part.failure_of(test).is_some();
        let parts: Vec<_> = tries.iter().copied().filter(has_run).collect();
        let passed_at_last = parts.last().and_then(|part| part.failure_of(test)).is_none_or(|it| it.passed_at_last);
        Failure { test, passed_at_last, parts }
    })
}

fn summary(jobs: &[Vec<&Part>]) -> RunSummary {
    let Part { run, context, .. } = jobs[0][0];
    let mut summary = RunSummary {
        run: *run,
        at: context.at,
        commit: context.commit.clone(),
        branch: context.branch.clone(),
        environment: context.environment.clone(),
        run_id: context.run_id.clone(),
        shards: jobs.len(),
        ..RunSummary::default()
    };
    for tries in jobs {
        let (mut passed, mut skipped) =
            (tries.iter().map(|it| &it.passed).union(), tries.iter().map(|it| &it.skipped).union());
        for failure in failures(tries) {
            *if failure.passed_at_last { &mut summary.retried } else { &mut summary.failed } += 1;
            passed.remove(failure.test);
            skipped.remove(failure.test);
        }
        summary.passed += passed.len();
        summary.skipped += skipped.difference_len(&passed);
        for (nth, part) in tries.iter().enumerate() {
            if !tries[nth + 1..].iter().any(|later| later.replaces(part)) {
                summary.errors.extend(part.errors.iter().cloned());
                summary.is_outage |= part.is_outage;
            }
        }
    }
    summary
}
