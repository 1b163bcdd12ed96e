//! The views in words and rows, for whichever medium shows them.

use std::collections::BTreeMap;

use flakelab_common::text;
use flakelab_reports::Status as Outcome;

use super::{Mark, Ranked, Ranking, Standing, Status, TestHistory};

pub const LEGEND: [(Mark, &str); 5] = [
    (Mark::Pass, "passed"),
    (Mark::Flake, "flaky failure"),
    (Mark::Regression, "regressed"),
    (Mark::Fail, "other failure"),
    (Mark::Skip, "skipped, or an outage"),
];

/// A commit as people write it.
pub fn short(commit: &str) -> &str {
    if commit.len() >= 40 { &commit[..commit.floor_char_boundary(8)] } else { commit }
}

impl Ranking {
    pub fn notes(&self) -> Vec<String> {
        let outages = format!(
            "Nearly everything failed in {}. Those failures are not counted.",
            text::count(self.outages, "run")
        );
        let failing = format!(
            "{} failed last time, but cannot yet be called flaky or regressed.",
            text::count(self.failing, "other test")
        );
        [(self.outages, outages), (self.failing, failing)]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, note)| note)
            .collect()
    }
}

impl Ranked {
    pub fn place(&self) -> String {
        match &self.environments[..] {
            _ if self.everywhere => "everywhere".into(),
            [] => "only in untagged runs".into(),
            names => format!("only on {}", names.join(", ")),
        }
    }

    /// The first bad commit, or the range that holds it.
    pub fn since(&self) -> String {
        let bad = short(self.since_commit.as_deref().unwrap_or("an unknown commit"));
        self.last_good_commit.as_deref().map_or(bad.into(), |good| format!("{}..{bad}", short(good)))
    }

    pub fn summary(&self) -> String {
        match self.status {
            Status::Flaky => {
                format!("It flaked in {} of {}, {}.", self.flaky_runs, text::count(self.runs, "run"), self.place())
            }
            Status::Regressed => format!("It has failed every attempt since {}, {}.", self.since(), self.place()),
            Status::Stable if self.runs == 0 => "It has no recorded pass or failure.".into(),
            Status::Stable if self.last == Outcome::Fail => {
                "Its last run failed, but it cannot yet be called flaky or regressed.".into()
            }
            Status::Stable if self.flaky_runs > 0 => {
                "It used to be flaky, and has since passed often enough to have healed.".into()
            }
            Status::Stable => format!("Nothing in {} shows it to be flaky.", text::count(self.runs, "run")),
        }
    }
}

impl Standing {
    pub fn summary(&self) -> String {
        match self {
            Self { status: Status::Regressed, since_commit, .. } => {
                format!(
                    "It now fails every time{}.",
                    since_commit.as_deref().map(|commit| format!(", since {}", short(commit))).unwrap_or_default()
                )
            }
            Self { expired: true, .. } => "Its time is up, so its failures count again.".into(),
            Self { ready: true, streak, .. } => {
                format!("It has passed {streak} times in a row, and is ready to come out.")
            }
            Self { streak, streak_needed, .. } => {
                format!("{streak} of the {streak_needed} passes in a row that it needs.")
            }
        }
    }
}

/// Oldest first.
pub struct Timeline<'a> {
    pub commits: Vec<&'a str>,
    /// By environment: the worst mark at each commit.
    pub rows: Vec<(String, Vec<Option<Mark>>)>,
}

impl TestHistory {
    /// The last `most` commits. Runs that are off the main line get a row of their own.
    pub fn by_commit(&self, most: usize) -> Timeline<'_> {
        let columns: Vec<_> = self
            .timeline
            .chunk_by(|one, next| one.commit == next.commit && (!one.commit.is_empty() || one.run == next.run))
            .collect();
        let columns = &columns[columns.len().saturating_sub(most)..];
        let mut rows: BTreeMap<(bool, &str), Vec<Option<Mark>>> = BTreeMap::new();
        for (column, run) in
            columns.iter().enumerate().flat_map(|(column, runs)| runs.iter().map(move |run| (column, run)))
        {
            let name = match run.environment.as_str() {
                _ if !run.on_line => "other branches",
                "" => "untagged",
                name => name,
            };
            let cell = &mut rows.entry((!run.on_line, name)).or_insert_with(|| vec![None; columns.len()])[column];
            *cell = Some(run.mark).max(*cell);
        }
        Timeline {
            commits: columns.iter().map(|runs| runs[0].commit.as_str()).collect(),
            rows: rows.into_iter().map(|((_, name), cells)| (name.into(), cells)).collect(),
        }
    }
}
