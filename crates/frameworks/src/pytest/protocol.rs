//! What flakelab and its plugin say to each other.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use flakelab_diagnosis::{Change, Observations, Outcome, Pause, Probe, Setting, Span, Uncollected};
use flakelab_secrets::secrets_mut;
use serde::{Deserialize, Serialize};

/// A test's name, and its place among the cases of its function.
pub type Named<'a> = (&'a str, usize);

/// What a process is told as it starts.
#[derive(Default, Serialize)]
pub struct Start<'a> {
    pub mode: &'a str,
    pub import_seed: u32,
    pub early: Option<Early<'a>>,
}

/// The fixtures to build before any fork, and a test that uses them.
#[derive(Serialize)]
pub struct Early<'a> {
    pub test: Named<'a>,
    pub fixtures: &'a [String],
}

#[derive(Serialize)]
pub struct Request<'a> {
    pub tests: Vec<Named<'a>>,
    /// The tests of each further worker.
    pub elsewhere: Vec<Vec<Named<'a>>>,
    pub fork: bool,
    pub ends_at_failure: bool,
    pub keeps_output: bool,
    pub settings: &'a [Setting],
    pub each: &'a [Setting],
    pub probe: &'a Probe,
    /// Tests that take turns with their like in other trials.
    pub exclusive: Vec<&'a str>,
    pub overlap: Option<Overlap<'a>>,
}

#[derive(Serialize)]
pub struct Overlap<'a> {
    pub other: &'a str,
    pub pause: Pause,
    pub over: &'a [String],
    pub longest_pause: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Uncollected(Uncollected),
    Collected(Box<Collected>),
    /// The process group of the trial.
    Forked(u32),
    Started(String),
    Ended {
        test: String,
        outcome: Outcome,
        worker: u32,
    },
    /// Of the test that just ended.
    Observations(Box<Observations>),
    /// By the last so many tests.
    Changed {
        tests: usize,
        leaks: Vec<String>,
        cleans: Vec<String>,
    },
    Changes {
        all: Vec<Change>,
        likely: usize,
    },
    /// Those that the suite has set, before any text that may hold their values.
    Variables(BTreeMap<String, String>),
    /// The wait status of the trial's process.
    Done(i32),
}

impl Event {
    pub fn parse(line: &str) -> Result<Self> {
        let event = serde_json::from_str(line)
            .with_context(|| format!("the pytest plugin said something unexpected: {line:.200}"))?;
        if let Self::Variables(variables) = &event {
            variables.iter().for_each(|(name, value)| secrets_mut().learn_from_test(name, value));
        }
        Ok(event)
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct Collected {
    /// Only when they were asked for.
    pub tests: Vec<Listed>,
    /// The positional arguments, as pytest understood them.
    pub paths: Vec<String>,
    /// What makes a plain pytest run behave like a trial, given the user's options.
    pub plain_flags: Vec<String>,
    pub has_xdist: bool,
    pub uses_workers: bool,
    pub distribution: String,
    /// The plugin or conftest that allows only one order.
    pub order_fixed_by: Option<String>,
    pub is_exclusive: bool,
    pub can_fork: bool,
    pub has_preload: bool,
    pub draws_at_import: bool,
    pub reads_at_import: Vec<String>,
    pub kilobytes: u64,
}

#[derive(Clone, Deserialize)]
pub struct Listed {
    pub name: String,
    pub span: Span,
    /// Its `xdist_group`.
    pub group: Option<String>,
}
