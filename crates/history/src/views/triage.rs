//! Which failures of a run are its own.

use flakelab_common::text;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::{Diagnosed, Since};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub test: String,
    #[serde(default)]
    pub environment: String,
    /// Its first line.
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub passed_on_retry: bool,
}

/// In the order that they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    New,
    /// It is broken on the main branch already.
    Regressed,
    /// It is flaky on the main branch, with this same failure.
    KnownFlake,
    Quarantined,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Triaged {
    #[serde(flatten)]
    pub failure: Failure,
    pub kind: Kind,
    /// How often the main branch has run it. None if that branch has no runs at all, or was not asked.
    pub runs: Option<usize>,
    /// The share of those in which it flaked, in whichever way.
    pub rate: f64,
    #[serde(flatten)]
    pub since: Since,
    pub diagnosed: Option<Diagnosed>,
    pub owners: Vec<String>,
}

impl Triaged {
    /// For when nothing is known.
    pub fn new(failure: Failure) -> Self {
        let (since, diagnosed, owners) = Default::default();
        Self { failure, kind: Kind::New, runs: None, rate: 0.0, since, diagnosed, owners }
    }

    pub fn rank(&self) -> (bool, Kind) {
        (self.failure.passed_on_retry, self.kind)
    }

    pub fn reason(&self) -> String {
        let reason = match (self.kind, self.runs) {
            (Kind::Quarantined, _) => "in quarantine".into(),
            (Kind::Regressed, _) if self.since.since_commit.is_some() => {
                format!("broken on the main branch {}", self.since.in_words())
            }
            (Kind::Regressed, _) => "fails on the main branch too".into(),
            (Kind::KnownFlake, runs) => {
                let runs = text::count(runs.unwrap_or_default(), "run");
                let cause = self.diagnosed.as_ref().map(|it| format!(" ({})", it.headline)).unwrap_or_default();
                format!("flaky in {} of {runs} on the main branch{cause}", text::percent(self.rate))
            }
            (Kind::New, None) => "nothing is known of it on the main branch".into(),
            (Kind::New, Some(0)) => "the main branch has not run it".into(),
            (Kind::New, _) if self.rate > 0.0 => {
                "it has flaked on the main branch, but not like this, or not lately".into()
            }
            (Kind::New, _) => "it passes on the main branch".into(),
        };
        if self.failure.passed_on_retry { format!("passed on a retry; {reason}") } else { reason }
    }
}
