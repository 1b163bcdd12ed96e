//! The views in words, for whichever medium shows them.

use std::fmt;

use flakelab_common::text;
use flakelab_reports::Status as Outcome;

use super::{Label, Mark, Occasion, Ranked, Ranking, Regression, Since, Standing, Status, TestHistory, TestRun};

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

fn named(environments: &[String]) -> String {
    if environments.is_empty() { "in untagged runs".into() } else { format!("on {}", environments.join(", ")) }
}

impl Ranking {
    pub fn notes(&self) -> Vec<String> {
        let outages = format!(
            "Nearly everything failed in {}. Those failures are not counted.",
            text::count(self.outages, "run")
        );
        let trunk = if self.trunk.is_empty() { "the main branch" } else { &self.trunk };
        let no_trunk = format!(
            "No run is known to be of a commit on {trunk}, so no test can be called regressed. Record one with --branch, or choose another branch."
        );
        [(self.outages > 0, outages), (self.lacks_trunk, no_trunk)]
            .into_iter()
            .filter_map(|(is, note)| is.then_some(note))
            .collect()
    }

    /// Those of `tests` and `others` that have this label.
    pub fn labelled(&self, label: Label) -> Vec<&Ranked> {
        let list = if matches!(label, Label::Failing | Label::Diagnosed) { &self.others } else { &self.tests };
        list.iter().filter(|test| test.label == label).collect()
    }
}

/// The first bad commit, or the range that holds it.
impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.last_good_commit.iter().try_for_each(|good| write!(f, "{}..", short(good)))?;
        f.write_str(short(self.since_commit.as_deref().unwrap_or("an unknown commit")))
    }
}

impl Since {
    pub fn in_words(&self) -> String {
        if self.last_good_commit.is_some() {
            format!("since one of the commits {self}")
        } else {
            format!("since {self}")
        }
    }

    pub fn caption(&self) -> &'static str {
        if self.last_good_commit.is_some() { "one of these commits broke it" } else { "first bad commit" }
    }
}

impl fmt::Display for Occasion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}", self.command, self.at.strftime("%Y-%m-%d"))?;
        if self.commit.is_empty() { Ok(()) } else { write!(f, ", at commit {}", short(&self.commit)) }
    }
}

impl Ranked {
    pub fn place(&self) -> String {
        let since = |it: &Regression| format!("{} {}", named(&it.environments), it.since.in_words());
        match &self.environments[..] {
            _ if self.regressions.len() > 1 => self.regressions.iter().map(since).collect::<Vec<_>>().join("; "),
            _ if self.everywhere => "everywhere".into(),
            [] => "only in some untagged runs".into(),
            names => format!("only {}", named(names)),
        }
    }

    pub fn summary(&self) -> String {
        let (runs, place) = (text::count(self.runs, "run"), self.place());
        let flaked = format!("flaked in {} of {runs}", self.flaky_runs);
        match (self.label, &self.diagnosed) {
            (Label::Flaky, _) if self.last == Outcome::Fail => format!("It {flaked}, {place}. Its last run failed."),
            (Label::Flaky, _) => format!("It {flaked}, {place}."),
            (Label::Regressed, _) => {
                let since = if self.regressions.len() > 1 { String::new() } else { self.since.in_words() + ", " };
                let also =
                    (!self.also_flaky_in.is_empty()).then(|| format!(" It is flaky {}.", named(&self.also_flaky_in)));
                format!("It has failed every attempt {since}{place}.{}", also.unwrap_or_default())
            }
            (Label::Failing, _) if !self.strip.contains(&Mark::Pass) => format!("It fails every time, {place}."),
            (Label::Failing, _) => format!("It fails now, {place}, but cannot yet be called flaky or regressed."),
            (Label::Gone, _) => "The main branch no longer runs it.".into(),
            (_, Some(diagnosed)) => format!("It was diagnosed by {}: {}.", diagnosed.by, diagnosed.headline),
            _ if self.runs == 0 => "It has no recorded pass or failure.".into(),
            _ if self.flaky_runs > 0 => "It used to be flaky, and has since passed often enough to have healed.".into(),
            _ => format!("Nothing in {runs} shows it to be flaky."),
        }
    }
}

impl Standing {
    /// What calls for attention, the most pressing first.
    pub fn flags(&self) -> Vec<&'static str> {
        let is_regressed = self.status == Status::Regressed;
        let flags =
            [(self.expired, "expired"), (is_regressed, "regressed"), (self.gone, "gone"), (self.ready, "ready")];
        flags.into_iter().filter_map(|(is, flag)| is.then_some(flag)).collect()
    }

    pub fn summary(&self) -> String {
        let expired = self.expired.then(|| "Its quarantine has expired, so its failures count again.".to_owned());
        let Self { streak, streak_needed, .. } = self;
        let state = match self.status {
            Status::Regressed => Some(format!("It now fails every time, {}.", self.since.in_words())),
            _ if self.gone => Some("The main branch no longer runs it, so the entry can go.".into()),
            _ if self.expired => None,
            _ if self.ready => Some(format!("It has passed {streak} times in a row, and is ready to come out.")),
            _ => Some(format!("{streak} of the {streak_needed} passes in a row that it needs.")),
        };
        expired.into_iter().chain(state).collect::<Vec<_>>().join(" ")
    }
}

impl TestHistory {
    /// The latest first.
    pub fn failed_runs(&self) -> impl Iterator<Item = &TestRun> {
        self.earlier_failures.iter().chain(&self.timeline).rev().filter(|run| run.mark.is_failure())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Standing> {
        self.quarantine.iter().chain(&self.overlapping)
    }
}
