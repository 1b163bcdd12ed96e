//! Runs, one by one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_reports::Status;

use super::Local;
use crate::Filter;
use crate::classify::Selection;
use crate::ledger::Part;
use crate::views::{FailedRun, Mark, RunDetail, RunFailure, RunSummary};

const MOST_FAILURES: usize = 100;
const SLOWEST: usize = 10;
/// For each test that a hunt starts from.
const ORDERS: usize = 2;

impl Local {
    /// The latest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<RunSummary>> {
        let ledger = self.ledger()?;
        let mut shards: BTreeMap<i64, Vec<&Part>> = BTreeMap::new();
        let parts = Selection::new(&ledger, filter).parts.into_iter().map(|selected| selected.part);
        for part in parts.filter(|part| filter.branch.as_ref().is_none_or(|branch| part.context.branch == *branch)) {
            shards.entry(part.run).or_default().push(part);
        }
        let mut runs: Vec<_> = shards.values().map(|shards| summary(shards)).collect();
        runs.sort_by_key(|run| Reverse((run.at, run.run)));
        Ok(runs)
    }

    pub fn run(&self, run: i64) -> Result<RunDetail> {
        let ledger = self.ledger()?;
        let shards: Vec<_> = ledger.parts.iter().filter(|part| part.run == run).collect();
        if shards.is_empty() {
            return Err(UserError::new(format!("there is no run {run}"), "It may have been pruned.").into());
        }
        let selection = Selection::new(&ledger, &Filter::default());
        let mut failures = Vec::new();
        for part in &shards {
            let tests: Vec<i64> =
                part.failed.iter().take(MOST_FAILURES - failures.len()).map(|failed| failed.test.into()).collect();
            let mut attempts = self.store.attempts_in_part(&self.project, part.id, &tests)?;
            failures.extend(tests.into_iter().map(|test| {
                RunFailure {
                    test: ledger.tests[test as usize].clone(),
                    mark: selection
                        .judge(test as u32)
                        .seen
                        .iter()
                        .find(|seen| seen.part.id == part.id)
                        .map_or(Mark::Fail, |seen| seen.mark),
                    attempts: attempts.remove(&test).unwrap_or_default(),
                }
            }));
        }
        failures.sort_by_key(|failure| Reverse(failure.mark));
        let parts: Vec<_> = shards.iter().map(|part| part.id).collect();
        let mut timings: Vec<_> = self.store.timings(&self.project, &parts)?.into_values().flatten().collect();
        timings.sort_unstable_by_key(|&(test, millis)| (Reverse(millis), test));
        let slowest =
            timings.into_iter().take(SLOWEST).map(|(test, millis)| (ledger.tests[test as usize].clone(), millis));
        Ok(RunDetail { summary: summary(&shards), failures, slowest: slowest.collect() })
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

fn summary(shards: &[&Part]) -> RunSummary {
    let context = &shards[0].context;
    let failed = |at_last: bool| {
        shards.iter().flat_map(|part| &part.failed).filter(|it| it.passed_at_last == at_last).count() as u64
    };
    RunSummary {
        run: shards[0].run,
        at: context.at,
        commit: context.commit.clone(),
        branch: context.branch.clone(),
        environment: context.environment.clone(),
        run_id: context.run_id.clone(),
        shards: shards.len(),
        passed: shards.iter().map(|part| part.passed.len()).sum(),
        retried: failed(true),
        failed: failed(false),
        skipped: shards.iter().map(|part| part.skipped.len()).sum(),
        errors: shards.iter().flat_map(|part| part.errors.clone()).collect(),
        is_outage: shards.iter().any(|part| part.is_outage),
    }
}
