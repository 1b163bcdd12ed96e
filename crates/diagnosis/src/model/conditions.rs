use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Cause, Dimension};

/// One hidden variable, moved from its pinned value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// These paths, which an earlier run has left in the checkout, are removed from the copy.
    Without(Vec<String>),
    Timezone(String),
    Locale(String),
    /// How many tests or tasks of one process run at once.
    Procs(u32),
    Race,
    HashSeed(u32),
    /// Seeds what is drawn while test files are imported.
    ImportSeed(u32),
    /// Seeds what each test draws. A test's draws do not depend on the tests before it.
    RandomSeed(u32),
    Clock(Timestamp),
    Listing(Listing),
    /// Each test's threads start this many milliseconds late, in all.
    StartDelay(u32),
    /// Each test's threads wake from a wait this many milliseconds late, in all.
    WakeDelay(u32),
}

/// The order in which a directory's entries are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Listing {
    Sorted,
    Reversed,
    Scrambled,
}

impl Setting {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Without(_) => Cause::Leftover,
            Self::Timezone(_) => Cause::Timezone,
            Self::Locale(_) => Cause::Locale,
            Self::Procs(_) => Cause::Parallel,
            Self::Race => Cause::Race,
            Self::HashSeed(_) => Cause::HashSeed,
            Self::ImportSeed(_) | Self::RandomSeed(_) => Cause::Random,
            Self::Clock(_) => Cause::Clock,
            Self::Listing(_) => Cause::FileOrder,
            Self::StartDelay(_) | Self::WakeDelay(_) => Cause::Timing,
        }
    }

    pub fn dimension(&self) -> Dimension {
        match self {
            Self::Timezone(_) | Self::Locale(_) => Dimension::Environment,
            Self::Procs(_) | Self::Race => Dimension::Parallel,
            Self::HashSeed(_) | Self::ImportSeed(_) | Self::RandomSeed(_) => Dimension::Seed,
            Self::Clock(_) => Dimension::Clock,
            Self::Listing(_) | Self::Without(_) => Dimension::Files,
            Self::StartDelay(_) | Self::WakeDelay(_) => Dimension::Timing,
        }
    }

    pub fn same_variable(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Whether a process reads this when it starts, so that changing it takes a new one.
    pub fn is_read_at_start(&self) -> bool {
        !matches!(self, Self::Without(_) | Self::RandomSeed(_) | Self::StartDelay(_) | Self::WakeDelay(_))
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
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Without(paths) => write!(f, "{} removed", paths.join(" and ")),
            Self::Timezone(zone) => write!(f, "TZ={zone}"),
            Self::Locale(name) => write!(f, "LC_ALL={name}"),
            Self::Procs(count) => write!(f, "{count} at a time"),
            Self::Race => write!(f, "the race detector"),
            Self::HashSeed(seed) => write!(f, "hash seed {seed}"),
            Self::ImportSeed(seed) => write!(f, "import-time seed {seed}"),
            Self::RandomSeed(seed) => write!(f, "random seed {seed}"),
            Self::Clock(moment) => write!(f, "the clock at {}", moment.strftime("%a %Y-%m-%d %H:%M UTC")),
            Self::Listing(order) => write!(f, "{order} directory listings"),
            Self::StartDelay(millis) => write!(f, "threads starting {millis} ms late"),
            Self::WakeDelay(millis) => write!(f, "threads waking {millis} ms late"),
        }
    }
}

/// The variables that a trial moves, each at most once. All others are pinned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Conditions(Vec<Setting>);

impl Conditions {
    pub fn set(&mut self, setting: Setting) {
        self.0.retain(|old| !old.same_variable(&setting));
        self.0.push(setting);
        self.0.sort();
    }

    pub fn filter(&self, keep: impl Fn(&Setting) -> bool) -> Self {
        Self(self.0.iter().filter(|setting| keep(setting)).cloned().collect())
    }

    /// Whether the variable of `setting` is moved, to whatever value.
    pub fn moves(&self, setting: &Setting) -> bool {
        self.0.iter().any(|own| own.same_variable(setting))
    }

    /// What tells one prepared process from another.
    pub fn at_start(&self) -> Self {
        self.filter(|setting| setting.is_read_at_start() && setting.pinned().as_ref() != Some(setting))
    }
}

impl std::ops::Deref for Conditions {
    type Target = [Setting];

    fn deref(&self) -> &[Setting] {
        &self.0
    }
}

impl Extend<Setting> for Conditions {
    fn extend<I: IntoIterator<Item = Setting>>(&mut self, settings: I) {
        settings.into_iter().for_each(|setting| self.set(setting));
    }
}

impl FromIterator<Setting> for Conditions {
    fn from_iter<I: IntoIterator<Item = Setting>>(settings: I) -> Self {
        let mut conditions = Self::default();
        conditions.extend(settings);
        conditions
    }
}
