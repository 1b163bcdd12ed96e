use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::{Cause, Dimension};

/// No delay is longer. A busy CI machine stalls a thread this long.
pub const LONGEST_DELAY: u32 = 250;
/// A map of two keys comes out reversed one time in eight, which so many seeds miss one time in 200.
const ORDER_SEEDS: u32 = 40;
/// Of the things that are ready at once, so many each get a turn at being taken.
const MOST_CHOICES: u32 = 4;

/// One hidden variable, moved from its pinned value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// These paths, which an earlier run has left in the checkout, are removed from the copy.
    Without(Vec<String>),
    Timezone(String),
    Locale(String),
    /// An environment variable and its value, or None to unset it. An empty `HOME` stands for an empty folder.
    Variable(String, Option<String>),
    /// How many tests or tasks of one process run at once.
    Procs(u32),
    Race,
    HashSeed(u32),
    /// Seeds what is drawn while test files are imported.
    ImportSeed(u32),
    /// Seeds what each test draws. A test's draws do not depend on the tests before it.
    RandomSeed(u32),
    /// Seeds the hashes of objects that are hashed by address. Without it, they are left to chance.
    AddressSeed(u32),
    /// Seeds the order of maps. Without it, that is left to chance.
    MapSeed(u32),
    Clock(Timestamp),
    /// The clock reaches a boundary just after the read at this [`Point`](crate::Point), or just falls short of it.
    Tick {
        boundary: Boundary,
        at: String,
        passes: bool,
    },
    Listing(Listing),
    /// Files that are written within so many milliseconds get one time stamp.
    FileTick(u32),
    Rows(RowOrder),
    /// Each test's threads, jobs and child processes start this many milliseconds late, in all.
    StartDelay(u32),
    /// Each test's threads wake from a wait this many milliseconds late, in all.
    WakeDelay(u32),
    /// Only the test's nth thread, job or child process starts late. The first is 1.
    WorkerDelay {
        nth: u32,
        millis: u32,
    },
    /// The test itself stands still at this [`Point`](crate::Point).
    Stall {
        at: String,
        millis: u32,
    },
    /// Whether the threads that earlier tests have left asleep wake during each test.
    LeftThreads(bool),
    /// The tests that one process runs at the same time start together, and take turns at each file operation.
    Lockstep(Turns),
}

/// Who goes first in lockstep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Turns {
    First,
    Last,
}

impl Turns {
    pub const SETTINGS: [Setting; 2] = [Setting::Lockstep(Self::First), Setting::Lockstep(Self::Last)];
}

/// The order in which a directory's entries are listed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Listing {
    Sorted,
    Reversed,
    Scrambled,
}

/// The order of the rows of a query that states none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum RowOrder {
    Stored,
    Reversed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Boundary {
    Second,
    Midnight,
    UtcMidnight,
}

impl Setting {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Without(_) => Cause::Leftover,
            Self::Timezone(_) => Cause::Timezone,
            Self::Locale(_) => Cause::Locale,
            Self::Variable(..) => Cause::Variable,
            Self::Procs(_) | Self::Lockstep(_) => Cause::Parallel,
            Self::Race => Cause::Race,
            Self::HashSeed(_) => Cause::HashSeed,
            Self::ImportSeed(_) | Self::RandomSeed(_) => Cause::Random,
            Self::AddressSeed(_) => Cause::AddressOrder,
            Self::MapSeed(_) => Cause::MapOrder,
            Self::Clock(_) | Self::Tick { .. } => Cause::Clock,
            Self::Listing(_) => Cause::FileOrder,
            Self::FileTick(_) => Cause::FileTime,
            Self::Rows(_) => Cause::RowOrder,
            Self::StartDelay(_)
            | Self::WakeDelay(_)
            | Self::WorkerDelay { .. }
            | Self::Stall { .. }
            | Self::LeftThreads(_) => Cause::Timing,
        }
    }

    pub fn dimension(&self) -> Dimension {
        self.cause().dimension()
    }

    pub fn same_variable(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Variable(name, _), Self::Variable(other, _)) => name == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Whether a process reads this when it starts, so that changing it takes a new one.
    pub fn is_read_at_start(&self) -> bool {
        use Setting::*;
        matches!(
            self,
            Timezone(_)
                | Locale(_)
                | Variable(..)
                | Procs(_)
                | Race
                | HashSeed(_)
                | ImportSeed(_)
                | Clock(_)
                | Listing(_)
        )
    }

    /// The value that a trial uses when this variable is not set, for the variables that have a fixed one.
    pub fn pinned(&self) -> Option<Self> {
        match self {
            Self::HashSeed(_) => Some(Self::HashSeed(0)),
            Self::ImportSeed(_) => Some(Self::ImportSeed(0)),
            Self::RandomSeed(_) => Some(Self::RandomSeed(0)),
            _ => None,
        }
    }

    /// The same machinery at work, to no purpose.
    pub fn placebo(&self) -> Option<Self> {
        match self.clone() {
            Self::Tick { boundary, at, .. } => Some(Self::Tick { boundary, at, passes: false }),
            Self::FileTick(_) => Some(Self::FileTick(0)),
            Self::Rows(_) => Some(Self::Rows(RowOrder::Stored)),
            Self::LeftThreads(_) => Some(Self::LeftThreads(false)),
            _ => self.with_delay(0),
        }
    }

    /// The values of a variable of which none is more natural than another. Empty for any other.
    pub fn peers(&self) -> Vec<Self> {
        match self {
            Self::Listing(_) => Listing::VARIANTS.iter().copied().map(Self::Listing).collect(),
            Self::AddressSeed(_) => (1..=ORDER_SEEDS).map(Self::AddressSeed).collect(),
            Self::MapSeed(_) => (1..=ORDER_SEEDS).map(Self::MapSeed).collect(),
            Self::Stall { at, millis } => at.split_once('#').map_or_else(Vec::new, |(lines, _)| {
                (0..MOST_CHOICES).map(|nth| Self::Stall { at: format!("{lines}#{nth}"), millis: *millis }).collect()
            }),
            _ => Vec::new(),
        }
    }

    /// In milliseconds, if it is a delay.
    pub fn delay(&self) -> Option<u32> {
        self.clone().delay_mut().copied()
    }

    /// None if it is no delay.
    pub fn with_delay(&self, millis: u32) -> Option<Self> {
        let mut setting = self.clone();
        *setting.delay_mut()? = millis;
        Some(setting)
    }

    fn delay_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::StartDelay(millis)
            | Self::WakeDelay(millis)
            | Self::WorkerDelay { millis, .. }
            | Self::Stall { millis, .. } => Some(millis),
            _ => None,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last_line = |at: &str| at.rsplit(',').next().unwrap_or(at).to_owned();
        match self {
            Self::Without(paths) => write!(f, "{} removed", paths.join(" and ")),
            Self::Timezone(zone) => write!(f, "TZ={zone}"),
            Self::Locale(name) => write!(f, "LC_ALL={name}"),
            Self::Variable(name, None) => write!(f, "{name} unset"),
            Self::Variable(name, Some(value)) if value.is_empty() => write!(f, "an empty {name}"),
            Self::Variable(name, Some(value)) => write!(f, "{name}={value}"),
            Self::Procs(count) => write!(f, "{count} at a time"),
            Self::Race => write!(f, "the race detector"),
            Self::HashSeed(seed) => write!(f, "hash seed {seed}"),
            Self::ImportSeed(seed) => write!(f, "import-time seed {seed}"),
            Self::RandomSeed(seed) => write!(f, "random seed {seed}"),
            Self::AddressSeed(seed) => write!(f, "address seed {seed}"),
            Self::MapSeed(seed) => write!(f, "map seed {seed}"),
            Self::Clock(moment) => write!(f, "the clock at {}", moment.strftime("%a %Y-%m-%d %H:%M UTC")),
            Self::Tick { boundary, at, passes } => {
                let what = match boundary {
                    Boundary::Second => "a new second",
                    Boundary::Midnight => "midnight",
                    Boundary::UtcMidnight => "midnight in UTC",
                };
                if *passes { write!(f, "{what} just after {}", last_line(at)) } else { write!(f, "{what} still ahead") }
            }
            Self::Listing(order) => write!(f, "{order} directory listings"),
            Self::FileTick(0) => write!(f, "exact file times"),
            Self::FileTick(millis) => write!(f, "one file time for writes within {millis} ms"),
            Self::Rows(order) => write!(f, "unordered rows in {order} order"),
            Self::StartDelay(millis) => write!(f, "its workers starting {millis} ms late"),
            Self::WakeDelay(millis) => write!(f, "its workers waking {millis} ms late"),
            Self::WorkerDelay { nth, millis } => write!(f, "worker {nth} starting {millis} ms late"),
            Self::Stall { at, millis } => {
                write!(f, "a stall of {millis} ms at {}", last_line(at).replace('#', ", then its choice #"))
            }
            Self::Lockstep(leader) => write!(f, "parallel tests in lockstep, led by the {leader}"),
            Self::LeftThreads(true) => write!(f, "left-over threads waking"),
            Self::LeftThreads(false) => write!(f, "left-over threads asleep"),
        }
    }
}
