use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_history::Filter;
use flakelab_history::views::{Label, Ranked, Ranking};
use strum::VariantArray;

use super::{Access, FilterArgs, HistoryArgs, repository};
use crate::exit::Exit;
use crate::output::{self, marks, text};

#[derive(Args)]
pub struct Rank {
    /// List the stable tests too
    #[arg(long)]
    all: bool,
    /// How many tests of each kind to print. --json and --all have them all
    #[arg(long, value_name = "N", default_value_t = 30)]
    limit: usize,
    /// Only the tests of this owner in CODEOWNERS
    #[arg(long, value_name = "OWNER")]
    owner: Option<String>,
    /// Exit 1 if a test has one of these labels, even in quarantine
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = label)]
    fail_on: Vec<Label>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Rank {
    pub fn run(self) -> Result<Exit> {
        let ranking = self.history.open(&repository()?, Access::Read)?.rank(&Filter {
            all: self.all,
            owner: self.owner.clone(),
            ..self.filter.filter()
        })?;
        if self.json {
            output::json(&ranking)?;
        } else if ranking.runs == 0 && ranking.others.is_empty() && self.filter.filter() == Filter::default() {
            output::print(
                "No runs are recorded here. Start with `flakelab run -- COMMAND` or `flakelab ingest FILE`.\n",
            );
        } else if ranking.runs == 0 && self.filter.filter() != Filter::default() {
            let [branches, environments] =
                [&ranking.choices.branches, &ranking.choices.environments].map(|names| text::line(&names.join(", ")));
            output::print(format!("No runs match.\nBranches: {branches}\nEnvironments: {environments}\n"));
        } else {
            output::print(render(&ranking, if self.all { usize::MAX } else { self.limit }));
        }
        Ok(Exit::of(self.fail_on.iter().any(|&label| !ranking.labelled(label).is_empty()), true))
    }
}

fn label(name: &str) -> Result<Label, &'static str> {
    let is_named = |label: &Label| *label < Label::Stable && label.to_string().eq_ignore_ascii_case(name);
    Label::VARIANTS.iter().copied().find(is_named).ok_or("expected flaky, regressed, failing or diagnosed")
}

fn render(ranking: &Ranking, limit: usize) -> String {
    let mut out = String::new();
    let count = |label| ranking.labelled(label).len();
    for tests in Label::VARIANTS.iter().map(|&label| ranking.labelled(label)).filter(|tests| !tests.is_empty()) {
        let heading = match tests[0].label {
            Label::Flaky => format!("{:>5} {:>5} {:>8}", "score", "rate", "lost"),
            Label::Regressed => format!("{:<20}", "since"),
            _ => format!("{:<20}", "runs"),
        };
        let width = tests.iter().take(limit).map(|test| test.strip.len()).max().unwrap_or(0).max(9);
        let _ = writeln!(
            out,
            "{}\n{}",
            marks::label(tests[0].label),
            style(format!("{heading}  {:<width$}  test", "last runs")).dim()
        );
        for test in tests.iter().take(limit) {
            let (gap, strip) =
                (" ".repeat(width - test.strip.len()), marks::strip(test.strip.iter().copied().map(Some)));
            let _ = writeln!(
                out,
                "{}  {gap}{strip}  {}  {}",
                figures(test),
                text::line(&test.test),
                style(text::line(&remarks(test))).dim()
            );
        }
        out.extend(
            (tests.len() > limit).then(|| format!("and {} more; raise --limit to see them\n", tests.len() - limit)),
        );
        out.push('\n');
    }
    out.extend((!out.is_empty()).then(|| marks::legend() + "\n"));
    out.extend(ranking.notes().into_iter().map(|note| note + "\n"));
    let (tests, runs) = (text::count(ranking.known_tests, "test"), text::count(ranking.runs, "run"));
    let _ = writeln!(
        out,
        "{}",
        style(format!(
            "{} flaky and {} regressed, of {tests} in {runs}.",
            count(Label::Flaky),
            count(Label::Regressed)
        ))
        .bold()
    );
    out.extend(
        (count(Label::Flaky) > 0)
            .then_some("Next: `flakelab show TEST` for one test's history, or `flakelab hunt --top 3` for causes.\n"),
    );
    out
}

fn figures(test: &Ranked) -> String {
    match test.label {
        Label::Flaky => format!(
            "{:>5.2} {:>5} {:>8}",
            test.score,
            text::percent(test.rate),
            text::time(Duration::from_millis(test.time_lost_ms))
        ),
        Label::Regressed => format!("{:<20}", text::line(&test.since.to_string())),
        _ => format!("{:<20}", test.runs),
    }
}

fn remarks(test: &Ranked) -> String {
    let place = (test.label <= Label::Failing).then(|| test.place());
    let diagnosis = test.diagnosed.as_ref().map(|it| it.headline.clone());
    place
        .into_iter()
        .chain(diagnosis)
        .chain(test.owners.iter().cloned())
        .chain(test.quarantined.then(|| "quarantined".into()))
        .collect::<Vec<_>>()
        .join(", ")
}
