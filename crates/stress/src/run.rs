//! One stress run: which rows the table has, what each still needs, and the files that it keeps up to date.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use flakelab_common::UserError;
use flakelab_common::files::{cannot_write, open_to_append};
use flakelab_diagnosis::shard::Shard;
use flakelab_diagnosis::{Cause, Dimension, Lab, Suite, TestId, Trial, Uncollected, first_run};

use crate::iterations::{Options, Order, stress};
use crate::summary::could_have_missed;
use crate::{Entry, Failed, Row, Status, Stressed, Summary, Table};

const BASELINE: &str = "baseline.json";

pub struct Request<'a> {
    pub tests: Vec<TestId>,
    /// This machine's share of the tests, and of the runs of each.
    pub of_tests: Shard,
    pub of_runs: Shard,
    pub count: u32,
    /// Whether the rows that have passed are brought up to the count.
    pub tops_up: bool,
    /// Whether it is a new run of only some of the tests, which keeps what an earlier one found about the others.
    pub adds_to_files: bool,
    pub seed: u64,
    pub jobs: usize,
    pub timeout: Timeout,
    pub min_timeout: Duration,
    pub table: &'a Path,
    pub log: &'a Path,
}

#[derive(Clone, Copy)]
pub enum Timeout {
    Multiple(f64),
    Fixed(Duration),
}

/// What an earlier run wrote.
pub enum Stored {
    Results(Table),
    Baseline(Table),
}

pub trait Listener {
    fn timing(&self, tests: usize);
    fn running(&self, tests: usize, iterations: usize);
    fn left_alone(&self, path: &Path);
    /// A test's part of the flake log.
    fn log_entry(&self, row: &Row, stressed: &Stressed) -> String;
}

/// The summary lacks what only the caller knows: the shard's label, the runner and its flags.
pub fn run(
    lab: &mut dyn Lab,
    suite: &Suite,
    request: &Request,
    stored: Option<Stored>,
    listener: &dyn Listener,
) -> Result<Summary, UserError> {
    let (has_watched, is_resumed) = (stored.is_none(), matches!(stored, Some(Stored::Results(_))));
    let (mut table, errors) = match stored {
        Some(Stored::Results(table)) => (table, Vec::new()),
        Some(Stored::Baseline(baseline)) => (request.own_rows(suite, baseline), Vec::new()),
        None => request.time(lab, suite, listener)?,
    };
    let race = !suite.ruled_out.contains(&Cause::Race);
    let (count, modes) = (request.of_runs.range(request.count as usize).len().max(1) as u32, 1 + u32::from(race));
    let rows: HashMap<_, _> = table.rows.iter().enumerate().map(|(place, row)| (row.id(), place)).collect();
    let place = |test: TestId| rows.get(&suite.tests[test].selector()).copied();
    // Alone, a test may have to build the fixtures that the slowest test of its process built for all.
    let slowest = table.rows.iter().map(Row::baseline).max().filter(|_| !suite.capabilities.isolates_units);
    let order =
        |&test: &TestId| request.order(test, &table.rows[place(test)?], count, modes, slowest.unwrap_or_default() * 2);
    let orders: Vec<_> = request.tests.iter().filter_map(order).collect();

    let mut failed = HashMap::new();
    if lab.stopped().is_none() {
        let earlier = request.adds_to_files.then(|| Table::read_csv(request.table).ok()).flatten();
        let save = |table: &Table| match &earlier {
            Some(earlier) => earlier.with(&table.rows).write_csv(request.table),
            None => table.write_csv(request.table),
        };
        save(&table)?;
        let mut log = open_to_append(request.log)?;
        if !is_resumed && !request.adds_to_files {
            log.set_len(0).ok();
        }
        let mut keep = |finished: Vec<Stressed>| {
            for (stressed, place) in finished.iter().filter_map(|stressed| Some((stressed, place(stressed.test)?))) {
                let row = &mut table.rows[place];
                (row.status, row.pass_count) = (stressed.status, stressed.passes);
                if let Some(details) = Failed::of(stressed) {
                    // The log comes first, so that no row says `flake` without its output being kept.
                    log.write_all(listener.log_entry(row, stressed).as_bytes())
                        .map_err(|it| cannot_write(request.log, &it))?;
                    failed.insert(place, details);
                }
            }
            save(&table)
        };
        listener.running(orders.len(), orders.iter().map(|order| (order.count * modes) as usize).sum());
        let (seed, mut kept) = (request.seed ^ (u64::from(request.of_runs.index - 1) << 32), Ok(()));
        let _ =
            stress(lab, suite, &orders, &Options { seed, jobs: request.jobs, race, has_watched }, &mut |finished| {
                kept = keep(finished);
                kept.is_ok()
            });
        kept?;
    }
    // Of what a hunt would skip, only the race detector matters here.
    let skipped = suite.skipped.iter().filter(|it| it.dimension == Dimension::Parallel && !suite.schedules.is_empty());
    Ok(Summary {
        schema: 1,
        complete: lab.stopped().is_none() && table.rows.iter().all(|row| row.status != Status::Pending),
        count: request.count,
        race,
        seed: request.seed,
        could_have_missed: could_have_missed(&table.rows, count, modes),
        skipped: skipped.cloned().collect(),
        uncollected: suite.uncollected.clone(),
        errors,
        tests: table
            .rows
            .into_iter()
            .zip(0..)
            .map(|(row, place)| Entry { row, failed: failed.remove(&place) })
            .collect(),
        ..Summary::default()
    })
}

impl Request<'_> {
    fn own_rows(&self, suite: &Suite, mut baseline: Table) -> Table {
        if self.adds_to_files {
            let named: HashSet<_> = self.tests.iter().map(|&test| suite.tests[test].selector()).collect();
            baseline.rows.retain(|row| named.contains(&row.id()));
        }
        Table::of(self.of_tests.deal_by(baseline.rows, Row::id))
    }

    /// Runs the tests once, together, and stores how long each took, unless they are only a shard's. Also returns
    /// what failed outside them.
    fn time(
        &self,
        lab: &mut dyn Lab,
        suite: &Suite,
        listener: &dyn Listener,
    ) -> Result<(Table, Vec<Uncollected>), UserError> {
        let tests = self.of_tests.deal_by(self.tests.clone(), |&test| suite.tests[test].selector());
        listener.timing(tests.len());
        let run = first_run(lab, suite, &Trial::of(tests.clone()));
        let results: HashMap<_, _> = run.results.iter().map(|result| (result.test, result)).collect();
        let row = |&test: &TestId| {
            let (result, test) = (results.get(&test), &suite.tests[test]);
            let millis = result.map_or(0.0, |result| result.duration.as_secs_f64() * 1000.0);
            let mut row = Row::pending(&test.unit, test.short_name(), (millis * 100.0).round() / 100.0);
            row.passed_timing = result.is_some_and(|result| result.outcome.passed());
            // Not even the longest time-out was enough, so there is nothing to repeat.
            if result.is_some_and(|result| result.outcome.failed() && result.duration.is_zero()) {
                row.status = Status::Fail;
            }
            row
        };
        let (table, path) = (Table::of(tests.iter().map(row).collect()), self.table.with_file_name(BASELINE));
        let earlier = Table::read_baseline(&path).ok();
        if path.exists() && earlier.is_none() {
            listener.left_alone(&path);
        } else if tests.len() == self.tests.len() && lab.stopped().is_none() {
            earlier.filter(|_| self.adds_to_files).unwrap_or_default().with(&table.rows).write_baseline(&path)?;
        }
        Ok((table, run.errors))
    }

    fn order(&self, test: TestId, row: &Row, count: u32, modes: u32, set_up: Duration) -> Option<Order> {
        let (passed, count) = match row.status {
            Status::Pending => (0, count),
            Status::Pass if self.tops_up => (row.pass_count, count.saturating_sub(row.pass_count / modes)),
            _ => return None,
        };
        let timeout = match self.timeout {
            Timeout::Multiple(multiple) => (row.baseline().mul_f64(multiple) + set_up).max(self.min_timeout),
            Timeout::Fixed(timeout) => timeout,
        };
        (count > 0).then(|| Order {
            test,
            baseline: row.baseline(),
            timeout,
            count,
            passed,
            passed_timing: row.passed_timing,
        })
    }
}
