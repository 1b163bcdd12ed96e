mod merge;
mod summary;
mod table;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgAction, Args};
use flakelab_diagnosis::shard::{Label, Shard};
use flakelab_diagnosis::stress::{Options, Order, Status, stress};
use flakelab_diagnosis::{Cause, Dimension, Lab, Outcome, Suite, Test, TestId, Trial, Uncollected, first_run};
use flakelab_history::context::fingerprint;
use flakelab_history::digest;
use flakelab_runners::{Progress, Target, is_installed};

pub use self::merge::merge;
use self::summary::{Entry, Failed, Summary};
use self::table::{Row, Table};
use super::history::HistoryArgs;
use super::lab::{self, Bench, LabArgs, Plan, RunnerKind};
use super::shard::{self, ShardArgs};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::{self, text};
use crate::settings;

const DEFAULT_COUNT: u32 = 10;
const BASELINE: &str = "baseline.json";

#[derive(Args)]
pub struct Stress {
    /// Test files, folders or Go packages [default: all]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// How often each test runs, and as often again with -race [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    count: Option<u32>,
    /// Also run Go tests with the race detector
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = clap::builder::BoolishValueParser::new())]
    race: bool,
    /// How many iterations run at once [default: all cores]
    #[arg(long, visible_alias = "jobs", short = 'j', value_name = "N")]
    parallel: Option<NonZero<usize>>,
    /// A test hangs after this multiple of its baseline, or after a fixed time such as 45s
    #[arg(long, value_name = "N|TIME", default_value = "5", value_parser = timeout)]
    timeout: Timeout,
    /// The least that a multiple comes to
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = settings::duration)]
    min_timeout: Duration,
    /// Take the tests and their times from the baseline.json of an earlier run
    #[arg(long, value_name = "FILE", conflicts_with = "csv")]
    baseline: Option<PathBuf>,
    /// Resume: run this table's pending rows and, with a higher --count, top up those that passed
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// The table to write
    #[arg(long, value_name = "FILE", default_value = "tests.csv")]
    output: PathBuf,
    /// Go packages, as a pattern [default: ./...]
    #[arg(long, value_name = "PATTERN")]
    packages: Vec<String>,
    /// Where the output of failures goes
    #[arg(long, value_name = "FILE", default_value = "flakes.log")]
    flake_log: PathBuf,
    /// Run only this test
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,
    /// The same seed gives pytest iterations the same seeds [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    shard: ShardArgs,
    #[command(flatten)]
    history: HistoryArgs,
    #[command(flatten)]
    lab: LabArgs,
}

#[derive(Clone, Copy)]
enum Timeout {
    Multiple(f64),
    Fixed(Duration),
}

fn timeout(text: &str) -> Result<Timeout, String> {
    match text.trim_end_matches('x').parse() {
        Ok(multiple) if (1.0..=1e4).contains(&multiple) => Ok(Timeout::Multiple(multiple)),
        Ok(_) => Err("a multiple has to be between 1 and 10000".into()),
        Err(_) => settings::duration(text).map(Timeout::Fixed),
    }
}

/// Go's flags have one dash, as in `-count=100`.
pub fn with_two_dashes(arguments: &mut [OsString]) {
    let is_stress = arguments.get(1).is_some_and(|command| command == "stress");
    let own = arguments.iter_mut().take_while(|word| is_stress && *word != "--");
    for word in own {
        let name = word.to_str().and_then(|word| word.strip_prefix('-')).and_then(|flag| flag.split('=').next());
        if name.is_some_and(|name| {
            name.len() > 1 && !name.starts_with('-') && name.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        }) {
            *word = ["-".as_ref(), word.as_os_str()].into_iter().collect();
        }
    }
}

impl Stress {
    pub fn run(self) -> Result<Exit> {
        let shard = self.shard.resolve(!self.only.is_empty())?;
        let (root, _turn) = lab::take_turn()?;
        let code = shard.map(|_| fingerprint(&root, is_installed)).unwrap_or_default();
        let label = |suite: &Suite| {
            let tests = digest(suite.tests.iter().map(Test::function));
            Some(shard::label(shard?, &code, (tests, &self.only, self.count(), self.race, &self.lab.arguments)))
        };
        let stored = match (&self.csv, &self.baseline) {
            (Some(csv), _) => Some(Table::read_csv(csv)?),
            (_, Some(baseline)) => Some(Table::read_baseline(baseline)?),
            _ => None,
        };
        Table::check_replaceable(&self.output)?;
        let mut paths: Vec<_> = self
            .packages
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(String::from)
            .chain(self.paths.clone())
            .collect();
        // Shards have to list the same tests, whether they were resumed or not.
        if paths.is_empty() && shard.is_none() {
            paths = stored.as_ref().map_or(Vec::new(), |table| self.units_to_load(table));
        }
        let plan = Plan {
            target: Target { paths, ..Target::default() },
            jobs: self.parallel,
            race: self.race,
            ..Plan::default()
        };
        let display = Display::new("Loading tests", self.lab.verbose);
        let Some((summary, stop)) =
            self.lab.with_engine(plan, &display, |bench| self.stress(label(bench.suite), bench, stored, &display))?
        else {
            return Ok(Exit::Interrupted);
        };
        if !self.lab.show_secrets {
            self.history.remember("stress", &summary.findings());
        }
        Ok(lab::exit(stop, summary.publish(self.json, Some((&self.output, Some(&self.flake_log))))?))
    }

    fn count(&self) -> u32 {
        self.count.unwrap_or(DEFAULT_COUNT)
    }

    /// Whether it is a new run of only some of the tests.
    fn adds_to_files(&self) -> bool {
        let is_part = |path: &String| !matches!(path.as_str(), "." | "./...");
        self.csv.is_none() && (!self.only.is_empty() || self.paths.iter().chain(&self.packages).any(is_part))
    }

    /// Just the files or packages that have work left, so that resuming does not build the rest.
    fn units_to_load(&self, table: &Table) -> Vec<String> {
        let has_work = |row: &&Row| row.status == Status::Pending || row.status == Status::Pass && self.count.is_some();
        let rows = table.rows.iter().filter(has_work).chain(table.rows.first());
        let units: std::collections::BTreeSet<_> = rows.map(|row| row.package.clone()).collect();
        units.into_iter().filter(|unit| !unit.ends_with(".py") || Path::new(unit).is_file()).collect()
    }

    fn stress(
        &self,
        label: Option<Label>,
        Bench { engine, suite, jobs }: Bench,
        stored: Option<Table>,
        display: &Display,
    ) -> Result<Summary> {
        let mut wanted = lab::find_all(suite, &self.only)?.unwrap_or_else(|| suite.ids().collect());
        let has_watched = stored.is_none();
        // Shards share out the tests, or else the runs of the few that are named.
        let shard = label.as_ref().map(|label| label.shard);
        let (of_tests, of_runs) = if self.only.is_empty() { (shard, None) } else { (None, shard) };
        let (of_tests, of_runs) = (of_tests.unwrap_or(Shard::WHOLE), of_runs.unwrap_or(Shard::WHOLE));
        let mut errors = Vec::new();
        let mut table = match stored {
            Some(table) if self.csv.is_some() => table,
            Some(mut baseline) => {
                if self.adds_to_files() {
                    let named: HashSet<_> = wanted.iter().map(|&test| suite.tests[test].selector()).collect();
                    baseline.rows.retain(|row| named.contains(&row.id()));
                }
                Table::of(of_tests.deal_by(baseline.rows, Row::id))
            }
            None => {
                let own = of_tests.deal_by(wanted.clone(), |&test| suite.tests[test].selector());
                let table;
                (table, errors) = self.time(engine, suite, &own, own.len() == wanted.len(), display)?;
                table
            }
        };
        let race = !suite.ruled_out.contains(&Cause::Race);
        let (count, modes) = (of_runs.range(self.count() as usize).len().max(1) as u32, 1 + u32::from(race));
        let rows: HashMap<String, usize> =
            table.rows.iter().enumerate().map(|(place, row)| (row.id(), place)).collect();
        let place = |test: TestId| rows.get(&suite.tests[test].selector()).copied();
        wanted.retain(|&test| place(test).is_some());
        let set_up = if suite.capabilities.observes { slowest(&table.rows) * 2 } else { Duration::ZERO };
        let orders: Vec<_> = wanted
            .iter()
            .filter_map(|&test| self.order(test, &table.rows[place(test)?], count, modes, set_up))
            .collect();

        let mut failed = HashMap::new();
        let seed = shard::seed(self.seed, shard, label.as_ref().map_or("", |label| &label.code));
        let options = Options { seed: seed ^ (u64::from(of_runs.index - 1) << 32), jobs, race, has_watched };
        if engine.stopped().is_none() {
            // A run of some tests keeps what an earlier one found about the others.
            let earlier = self.adds_to_files().then(|| Table::read_csv(&self.output).ok()).flatten();
            let save = |table: &Table| match &earlier {
                Some(earlier) => earlier.with(&table.rows).write_csv(&self.output),
                None => table.write_csv(&self.output),
            };
            save(&table)?;
            let mut log = output::open_to_append(&self.flake_log)?;
            if self.csv.is_none() && !self.adds_to_files() {
                log.set_len(0).ok();
            }
            let iterations = orders.iter().map(|order| (order.count * modes) as usize).sum();
            display.count_tests(format!("Running {}", text::count(orders.len(), "test")), iterations);
            let mut error = None;
            let _ = stress(engine, suite, &orders, &options, &mut |finished| {
                for (stressed, place) in finished.iter().filter_map(|stressed| Some((stressed, place(stressed.test)?)))
                {
                    let row = &mut table.rows[place];
                    (row.status, row.pass_count) = (stressed.status, stressed.passes);
                    if let Some(details) = Failed::of(stressed) {
                        // The log comes first, so that no row says `flake` without its output being kept.
                        let written = log.write_all(summary::log_entry(row, stressed).as_bytes());
                        error =
                            error.take().or(written.err().map(|error| output::cannot_write(&self.flake_log, &error)));
                        failed.insert(place, details);
                    }
                }
                error = error.take().or_else(|| save(&table).err());
                error.is_none()
            });
            error.map_or(Ok(()), Err)?;
        }
        Ok(Summary {
            schema: 1,
            complete: engine.stopped().is_none() && table.rows.iter().all(|row| row.status != Status::Pending),
            shard: label,
            missing_shards: Vec::new(),
            count: self.count(),
            race,
            seed,
            could_have_missed: summary::could_have_missed(&table.rows, count, modes),
            skipped: suite
                .skipped
                .iter()
                .filter(|it| it.dimension == Dimension::Parallel && !suite.capabilities.observes)
                .cloned()
                .collect(),
            uncollected: suite.uncollected.clone(),
            errors,
            tests: table
                .rows
                .into_iter()
                .enumerate()
                .map(|(place, row)| Entry { row, failed: failed.remove(&place) })
                .collect(),
            runner: if suite.capabilities.observes { RunnerKind::Pytest } else { RunnerKind::Go },
            flags: self.lab.concealed().flags(),
        })
    }

    /// Runs the tests once, together, and stores how long each took, unless they are only a shard's. Also returns
    /// what failed outside them.
    fn time(
        &self,
        lab: &mut dyn Lab,
        suite: &Suite,
        tests: &[TestId],
        are_all: bool,
        display: &Display,
    ) -> Result<(Table, Vec<Uncollected>)> {
        display.count_tests(format!("Timing {}", text::count(tests.len(), "test")), tests.len());
        let run = first_run(lab, suite, &Trial::of(tests.iter().copied()));
        let results: HashMap<_, _> = run.results.iter().map(|result| (result.test, result)).collect();
        let row = |test: &TestId| {
            let millis = results.get(test).map_or(0.0, |result| result.duration.as_secs_f64() * 1000.0);
            let mut row = Row::pending(
                &suite.tests[*test].unit,
                suite.tests[*test].short_name(),
                (millis * 100.0).round() / 100.0,
            );
            row.passed_timing = results.get(test).is_some_and(|result| result.outcome.passed());
            // Not even the longest time-out was enough, so there is nothing to repeat.
            if results
                .get(test)
                .is_some_and(|result| matches!(result.outcome, Outcome::Failed(_)) && result.duration.is_zero())
            {
                row.status = Status::Fail;
            }
            row
        };
        let table = Table::of(tests.iter().map(row).collect());
        let path = self.output.with_file_name(BASELINE);
        let earlier = Table::read_baseline(&path).ok();
        if path.exists() && earlier.is_none() {
            display.say(format!("{} holds something else, so it was left as it is.", path.display()));
        } else if are_all && lab.stopped().is_none() {
            earlier.filter(|_| self.adds_to_files()).unwrap_or_default().with(&table.rows).write_baseline(&path)?;
        }
        Ok((table, run.errors))
    }

    fn order(&self, test: TestId, row: &Row, count: u32, modes: u32, set_up: Duration) -> Option<Order> {
        let (passed, count) = match row.status {
            Status::Pending => (0, count),
            Status::Pass if self.count.is_some() => (row.pass_count, count.saturating_sub(row.pass_count / modes)),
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

/// Alone, a pytest test may have to build the fixtures that the slowest test built for all.
fn slowest(rows: &[Row]) -> Duration {
    rows.iter().map(Row::baseline).max().unwrap_or_default()
}
