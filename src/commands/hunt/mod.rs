pub mod accepted;
mod changed;
mod keep;
pub mod last;
mod reported;
pub mod reports;
mod resume;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use flakelab_common::UserError;
use flakelab_common::digest;
use flakelab_diagnosis::hunt::{Options, ReportedRun, hunt};
use flakelab_diagnosis::report::Report;
use flakelab_diagnosis::shard::layout;
use flakelab_diagnosis::verify::Triggered;
use flakelab_diagnosis::{Dimension, Lab, Stop, Suite, Test, TestId};
use flakelab_engine::{Target, is_installed};
use flakelab_history::context::fingerprint;
use flakelab_history::views::FailedRun;
use flakelab_secrets::mask_ids;
use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use self::accepted::Accepted;
use self::changed::Change;
use self::reports::ReportArgs;
use self::resume::{Beginning, Request};
use super::history::{self, Access, HistoryArgs};
use super::lab::{self, Bench, LabArgs, Plan};
use super::shard::{self, ShardArgs};
use crate::exit::Exit;
use crate::output::progress::Display;
use crate::settings;

pub const DEFAULT_WORKERS: u32 = 2;

#[derive(Args)]
pub struct Hunt {
    #[command(flatten)]
    scope: Scope,
    /// Go on with the last hunt in this folder, without repeating its finished trials
    #[arg(long)]
    resume: bool,
    /// How many trials run at once [default: all cores, and more while the tests mostly wait]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Stop after this many runs' worth of the whole suite
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZero<u32>>,
    /// Stop after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    max_time: Option<Duration>,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    shard: ShardArgs,
    #[command(flatten)]
    history: HistoryArgs,
    #[command(flatten)]
    lab: LabArgs,
}

/// What to look for.
#[derive(Args, Clone, Serialize, Deserialize)]
struct Scope {
    /// The tests to hunt in [default: all that the runner finds]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Diagnose only this test. The others still run, as possible culprits
    #[arg(long, value_name = "TEST")]
    only: Vec<String>,
    /// Diagnose the tests that failed in this report, starting from the order that they ran in
    #[arg(long, value_name = "REPORT")]
    from: Vec<PathBuf>,
    /// Diagnose the N noisiest tests in the history, starting from the orders in which they failed
    #[arg(long, value_name = "N", conflicts_with = "from")]
    top: Option<NonZero<u8>>,
    /// Judge only what this change brings: the tests that it adds or touches, and what those do to the others
    /// [default BASE: the pull request's target, or the main branch]
    #[arg(long, value_name = "BASE", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(conflicts_with_all = ["only", "from", "top", "shard"])]
    #[serde(default)]
    changed: Option<String>,
    /// Spend a few runs of the suite (the default)
    #[arg(long, overrides_with = "thorough")]
    fast: bool,
    /// Spend many more, scan each dimension by itself, and add `repeat`
    #[arg(long)]
    thorough: bool,
    /// Vary only these
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, value_parser = dimension())]
    dimensions: Vec<Dimension>,
    /// The same seed gives the same plan [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many workers the `parallel` scan uses [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=256))]
    workers: Option<u32>,
    /// The longest that one test may take. Later runs get a limit derived from the baseline [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    timeout: Option<Duration>,
}

fn dimension() -> impl TypedValueParser<Value = Dimension> {
    PossibleValuesParser::new(Dimension::VARIANTS.iter().map(Dimension::to_string))
        .try_map(|name| name.parse::<Dimension>())
}

impl Scope {
    fn names_tests(&self) -> bool {
        !self.only.is_empty() || !self.from.is_empty() || self.top.is_some() || self.changed.is_some()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let is_varied = |dimension: &&Dimension| self.dimensions.is_empty() || self.dimensions.contains(dimension);
        Dimension::VARIANTS.iter().filter(is_varied).copied().collect()
    }
}

impl Hunt {
    pub fn run(self) -> Result<Exit> {
        self.reports.check()?;
        let shard = self.shard.resolve(self.resume || self.scope.names_tests())?;
        let mut request = Request { scope: self.scope.clone(), lab: self.lab.concealed(), shard };
        mask_ids(&mut request.scope.only);
        let (root, _turn) = lab::take_turn()?;
        let (began, code) = (Instant::now(), fingerprint(&root, is_installed));
        let resumed = self.resume.then(|| Beginning::load(&request, &code)).transpose()?;
        if let Some(resumed) = &resumed {
            request = resumed.request.clone();
        }
        request.scope.seed = Some(shard::seed(request.scope.seed, request.shard, &code));

        let elsewhere = self.failed_runs(&request.scope)?;
        let repository = history::repository()?;
        let accepted = Accepted::read(&repository)?;
        let change = request.scope.changed.as_ref().map(|base| Change::find(&repository, base)).transpose()?;
        if let Some(change) = change.as_ref().filter(|change| change.is_empty()) {
            self.reports.publish(&change.empty_report(&[]), Some(began.elapsed()))?;
            return Ok(Exit::Clean);
        }
        let (display, lab) =
            (Display::new("Collecting tests", self.lab.verbose), self.lab.clone().or_as_in(&request.lab)?);
        let hunted = lab.with_engine(self.plan(&request.scope), &display, |bench| {
            hunt_in(bench, change.as_ref(), &request, code, resumed, &elsewhere)
        })?;
        let Some((mut hunted, stop)) = hunted else { return Ok(Exit::Interrupted) };
        hunted.add_owners(&repository);
        self.keep(&request, &hunted);
        if let Some((change, touched)) = change.zip(hunted.judged.as_ref()).filter(|_| stop != Some(Stop::Interrupted))
        {
            change.blame(&mut hunted.report, touched, &lab, self.plan(&request.scope), hunted.options.clone())?;
        }
        hunted.excuse(&accepted, &repository);
        self.reports.publish(&hunted.report, Some(began.elapsed()))?;
        Ok(lab::exit(stop, self.reports.exit(&hunted.report)))
    }

    fn plan(&self, scope: &Scope) -> Plan {
        let varies = |dimension| scope.dimensions().contains(&dimension);
        Plan {
            target: Target {
                paths: scope.paths.clone(),
                varies_environment: varies(Dimension::Environment),
                named: scope.only.clone(),
                ..Target::default()
            },
            race: varies(Dimension::Parallel),
            reorders: true,
            jobs: self.jobs,
            adds_jobs: true,
            timeout: scope.timeout,
            max_time: self.max_time,
            max_runs: self.max_runs.map(|runs| runs.get().into()),
            rewritten: Vec::new(),
        }
    }

    fn failed_runs(&self, scope: &Scope) -> Result<Vec<FailedRun>> {
        let (runs, nothing) = match scope.top {
            Some(count) => {
                let runs = self.history.open(&history::repository()?, Access::Read)?.failed_runs(count.get().into())?;
                (
                    runs,
                    UserError::new(
                        "the history has no flaky test",
                        "Record runs with flakelab run, or hunt without --top.",
                    ),
                )
            }
            None if scope.from.is_empty() => return Ok(Vec::new()),
            None => {
                let runs = scope.from.iter().map(|path| reported::from_report(path)).collect::<Result<_, _>>()?;
                (
                    runs,
                    UserError::new(
                        "no test failed in that report",
                        "Give the report of a run that failed, or hunt without --from.",
                    ),
                )
            }
        };
        if runs.iter().all(|run| run.failures.is_empty()) { Err(nothing.into()) } else { Ok(runs) }
    }
}

struct Hunted {
    report: Report,
    /// None if it judged all the tests.
    judged: Option<HashSet<String>>,
    triggered: Vec<Triggered>,
    /// For each finding, the name of its test from the working directory.
    selectors: HashMap<String, String>,
    /// Likewise, the tests that passed throughout.
    sound: Vec<String>,
    options: Options,
}

fn hunt_in(
    Bench { engine, suite, driver, jobs, syntax }: Bench,
    change: Option<&Change>,
    request: &Request,
    code: String,
    resumed: Option<Beginning>,
    elsewhere: &[FailedRun],
) -> Result<Hunted> {
    let (scope, reported) = (&request.scope, reported::resolve(suite, &*driver, elsewhere)?);
    let touched = change.map(|change| change.touched(&syntax, suite)).transpose()?;
    let only = touched.or(lab::find_all(suite, &scope.only)?).or_else(|| failed_in(&reported));
    // A test's parameters may differ in every process.
    let tests = digest(suite.tests.iter().map(Test::function));
    let mut suite = Cow::Borrowed(suite);
    let beginning = match resumed {
        Some(beginning) => {
            engine.keep(beginning.resume(&tests)?);
            let Suite { start_up, trial_overhead, .. } = suite.to_mut();
            (*start_up, *trial_overhead) = (beginning.start_up, beginning.trial_overhead);
            beginning
        }
        None => {
            let Suite { start_up, trial_overhead, .. } = *suite;
            let (version, request, now) = (crate::VERSION.into(), request.clone(), ZonedDateTime::now());
            let beginning = Beginning { version, request, code, tests, now, jobs, start_up, trial_overhead };
            engine.keep(beginning.begin());
            beginning
        }
    };
    let options = Options {
        seed: scope.seed.unwrap_or_default(),
        thorough: scope.thorough && !scope.fast,
        dimensions: scope.dimensions(),
        only,
        is_change: change.is_some(),
        shard: request.shard,
        reported,
        workers: scope.workers.unwrap_or(DEFAULT_WORKERS),
        jobs: beginning.jobs,
        now: beginning.now,
    };
    let selection = (
        digest(layout(&suite)),
        options.only.as_ref().map(|only| suite.names(only)),
        options.thorough,
        &options.dimensions,
        options.workers,
        &request.lab.arguments,
    );
    let shard = request.shard.map(|it| shard::label(it, &beginning.code, selection));
    let is_partial = options.only.is_some() || options.shard.is_some();
    let judged = is_partial.then(|| suite.names(&options.judged(&suite)).into_iter().collect());
    let report = match change.zip(options.only.as_ref()) {
        Some((change, touched)) if touched.is_empty() => change.empty_report(&suite.uncollected),
        Some((change, touched)) => Report { change: change.summary(touched.len()), ..hunt(engine, &suite, &options) },
        None => Report { shard, ..hunt(engine, &suite, &options) },
    };
    let ids: HashMap<_, _> = suite.ids().map(|id| (&suite.tests[id].name, id)).collect();
    let triggered = report.findings.iter().filter_map(|finding| {
        let triggers: Vec<_> = finding.explanations().filter_map(|it| it.trigger.clone()).collect();
        let checks = ids.get(&finding.test).filter(|_| !triggers.is_empty()).map(|&id| engine.checks(id))?;
        Some(Triggered { test: finding.test.clone(), triggers, checks })
    });
    let selectors = report.findings.iter().map(|it| (it.test.clone(), suite.tests[ids[&it.test]].selector())).collect();
    let sound = report.sound.iter().map(|&test| suite.tests[test].selector()).collect();
    Ok(Hunted { triggered: triggered.collect(), report, judged, selectors, sound, options })
}

fn failed_in(reported: &[ReportedRun]) -> Option<Vec<TestId>> {
    let tests: BTreeSet<_> = reported.iter().flat_map(|run| &run.failures).map(|&(test, _)| test).collect();
    (!tests.is_empty()).then(|| tests.into_iter().collect())
}
