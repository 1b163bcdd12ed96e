use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::Setting;

/// What a test was seen to do. It aims trials, and never decides a verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observations {
    /// Draws from a generator that the suite did not seed.
    pub draws: bool,
    /// Some of those draws are test data, not tokens or a library's own.
    pub draws_data: bool,
    /// Its code, or the code under it, makes sets.
    pub uses_sets: bool,
    pub hashes_by_address: bool,
    pub ranges_over_maps: bool,
    pub reads_clock: bool,
    pub points: Vec<Point>,
    /// Of the variables in which machines differ.
    pub reads_variables: Vec<String>,
    pub lists_directories: bool,
    pub uses_threads: bool,
    /// Runs at the same time as others of its kind in the same process.
    pub is_parallel: bool,
    /// How many threads, jobs and child processes it starts.
    pub workers: u32,
    /// One of its threads outlives it, and will wake by itself.
    pub leaves_thread: bool,
    /// Talks to something that it did not start, such as a database.
    pub uses_service: bool,
    /// Writes files, or starts a program that may.
    pub writes_files: bool,
    /// Binds a fixed port or writes outside the project, where a private copy does not shield it.
    pub reaches_outside: bool,
    /// The ports that it binds and the paths that it writes.
    pub holds: Vec<String>,
    /// The paths that it only looks at.
    pub reads: Vec<String>,
    /// The names of the state that it left changed.
    pub leaks: Vec<String>,
    /// The names of the state that it put back as it was at the start.
    pub cleans: Vec<String>,
    /// State was checked once for this test and the one before it, so either may be the leaker.
    pub leaks_with_previous: bool,
    /// The answer to [`Probe::Describe`](crate::Probe::Describe).
    pub details: Vec<Detail>,
    /// Of its time: what went into costly fixtures that other tests share, and what of the rest was spent waiting.
    pub building_milliseconds: u32,
    pub idle_milliseconds: u32,
    pub fixtures: Fixtures,
}

/// A place in a test at which a delay, or a tick of the clock, may matter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// Lines of the project, each as `file:line`, joined by commas with the innermost last. Or a library's name.
    pub at: String,
    pub kind: PointKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PointKind {
    /// It sets a timer, starts to measure a duration, or starts a worker that may get ahead of it.
    Deadline,
    /// It reads the time of day.
    Time,
    /// A library does so, deep below it.
    LibraryTime,
    /// It takes whichever of several things is ready.
    Choice,
}

/// What a test did under a setting, that shows why it fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    pub kind: DetailKind,
    pub text: String,
    /// As `file:line`.
    pub location: Option<String>,
    /// For `delay`, the least that breaks the test. For the second of two `reads`, the time since the first.
    #[serde(default)]
    pub milliseconds: Option<f64>,
}

impl Eq for Detail {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DetailKind {
    Waits,
    Delay,
    /// The clock, or a variable.
    Reads,
    Query,
    Drew,
    /// What it hashes by address, or ranges over.
    Unordered,
}

/// The costly fixtures that a test needs, whichever test built them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fixtures {
    pub milliseconds: u32,
    pub idle_milliseconds: u32,
    /// What a prepared process can build once for all the trials that start with this test. Empty if it cannot.
    pub early: Vec<String>,
}

impl Fixtures {
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.milliseconds.into())
    }
}

impl Observations {
    pub fn building(&self) -> Duration {
        Duration::from_millis(self.building_milliseconds.into())
    }

    /// Whether it uses anything that a private copy does not shield, or may do so unseen.
    pub fn may_share(&self) -> bool {
        let reads_outside = self.reads.iter().any(|resource| resource.starts_with("file /"));
        self.uses_service || self.reaches_outside || self.writes_files || reads_outside
    }

    /// Whether a busy machine could change what it does.
    pub fn depends_on_time(&self) -> bool {
        self.reads_clock
            || self.workers > 0
            || self.uses_threads
            || !self.points.is_empty()
            || self.idle_milliseconds > 0
    }

    /// The seeds for the orders that it leaves to chance.
    pub fn order_seeds(&self) -> Vec<Setting> {
        let kinds = [(self.hashes_by_address, Setting::AddressSeed(0)), (self.ranges_over_maps, Setting::MapSeed(0))];
        kinds.iter().filter(|(is_seen, _)| *is_seen).flat_map(|(_, kind)| kind.peers()).collect()
    }

    /// What one of two tests holds and the other uses.
    pub fn shared_with(&self, other: &Self) -> Vec<String> {
        let held = self.holds.iter().filter(|it| other.holds.contains(it) || other.reads.contains(it));
        held.chain(self.reads.iter().filter(|it| other.holds.contains(it))).cloned().collect()
    }
}
