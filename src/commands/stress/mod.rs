mod summary;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgAction, Args};
use flakelab_common::digest;
use flakelab_diagnosis::shard::{Label, Part, Shard};
use flakelab_diagnosis::{Suite, Test};
use flakelab_engine::{Progress, Target, is_installed};
use flakelab_history::context::fingerprint;
use flakelab_stress::{Listener, Request, Row, Status, Stored, Stressed, Summary, Table, Timeout};

use self::summary::Shown;
use super::history::HistoryArgs;
use super::history::diagnoses::News;
use super::lab::{self, Bench, LabArgs, Plan};
use super::shard::{self, ShardArgs};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::output::text;
use crate::settings;

const DEFAULT_COUNT: u32 = 10;

#[derive(Args)]
pub struct Stress {
    /// Test files, folders or packages [default: all]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// How often each test runs, and as often again with -race [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    count: Option<u32>,
    /// Also run the tests with the race detector, where there is one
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
    /// Packages, as a pattern [default: ./...]
    #[arg(long, value_name = "PATTERN")]
    packages: Vec<String>,
    /// Where the output of failures goes
    #[arg(long, value_name = "FILE", default_value = "flakes.log")]
    flake_log: PathBuf,
    /// Run only this test
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,
    /// The same seed gives the iterations the same seeds [default: a new one]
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

fn timeout(text: &str) -> Result<Timeout, String> {
    match text.trim_end_matches('x').parse() {
        Ok(multiple) if (1.0..=1e4).contains(&multiple) => Ok(Timeout::Multiple(multiple)),
        Ok(_) => Err("a multiple has to be between 1 and 10000".into()),
        Err(_) => settings::duration(text).map(Timeout::Fixed),
    }
}

/// deflake's flags have one dash, as in `-count=100`.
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
            (Some(csv), _) => Some(Stored::Results(Table::read_csv(csv)?)),
            (_, Some(baseline)) => Some(Stored::Baseline(Table::read_baseline(baseline)?)),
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
            paths = stored
                .as_ref()
                .map_or(Vec::new(), |(Stored::Results(table) | Stored::Baseline(table))| self.units_to_load(table));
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
            self.history.remember("stress", News { findings: &summary.findings(), ..News::default() });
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
        let ids: Vec<_> = table.rows.iter().filter(has_work).chain(table.rows.first()).map(Row::id).collect();
        let driver = self.lab.framework.choose(&ids[..ids.len().min(1)]);
        ids.iter().filter_map(|id| driver.unit_of(id)).collect::<BTreeSet<_>>().into_iter().map(String::from).collect()
    }

    fn stress(&self, label: Option<Label>, bench: Bench, stored: Option<Stored>, display: &Display) -> Result<Shown> {
        let (Bench { engine, suite, driver, jobs, .. }, shard) = (bench, label.as_ref().map(|label| label.shard));
        // Shards share out the tests, or else the runs of the few that are named.
        let (of_tests, of_runs) = if self.only.is_empty() { (shard, None) } else { (None, shard) };
        let request = Request {
            tests: lab::find_all(suite, &self.only)?.unwrap_or_else(|| suite.ids().collect()),
            of_tests: of_tests.unwrap_or(Shard::WHOLE),
            of_runs: of_runs.unwrap_or(Shard::WHOLE),
            count: self.count(),
            tops_up: self.count.is_some(),
            adds_to_files: self.adds_to_files(),
            seed: shard::seed(self.seed, shard, label.as_ref().map_or("", |label| &label.code)),
            jobs,
            timeout: self.timeout,
            min_timeout: self.min_timeout,
            table: &self.output,
            log: &self.flake_log,
        };
        let summary = flakelab_stress::run(engine, suite, &request, stored, &Telling { display, suite })?;
        Ok(Shown(Summary {
            shard: label,
            runner: driver.name().into(),
            flags: self.lab.concealed().flags(),
            ..summary
        }))
    }
}

struct Telling<'a> {
    display: &'a Display,
    suite: &'a Suite,
}

impl Listener for Telling<'_> {
    fn timing(&self, tests: usize) {
        self.display.count_tests(format!("Timing {}", text::count(tests, "test")), tests);
    }

    fn running(&self, tests: usize, iterations: usize) {
        self.display.count_tests(format!("Running {}", text::count(tests, "test")), iterations);
    }

    fn left_alone(&self, path: &Path) {
        self.display.say(format!("{} holds something else, so it was left as it is.", path.display()));
    }

    fn log_entry(&self, row: &Row, stressed: &Stressed) -> String {
        summary::log_entry(self.suite, row, stressed)
    }
}

pub fn merge(parts: Vec<Part<Summary>>, table: Option<&Path>, json: bool) -> Result<Exit> {
    let merged = Shown(flakelab_stress::merge(parts)?);
    if let Some(table) = table {
        Table::check_replaceable(table)?;
        Table::of(merged.tests.iter().map(|entry| entry.row.clone()).collect()).write_csv(table)?;
    }
    merged.publish(json, table.map(|table| (table, None)))
}
