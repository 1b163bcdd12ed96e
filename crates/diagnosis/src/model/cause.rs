use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// A family of hidden variables.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Dimension {
    Order,
    Environment,
    Parallel,
    Seed,
    Clock,
    Files,
    Timing,
    Rows,
    Repeat,
}

/// Why a test flips. When separate causes each suffice, the one declared first leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Polluted,
    NeedsSetup,
    Import,
    Timezone,
    Locale,
    Variable,
    Parallel,
    Race,
    HashSeed,
    AddressOrder,
    MapOrder,
    Random,
    Clock,
    FileOrder,
    FileTime,
    RowOrder,
    Leftover,
    Timing,
    Repeat,
    Unknown,
}

impl Cause {
    /// Whether a test with this cause alone gives one steady result on any one machine.
    pub fn is_environmental(self) -> bool {
        matches!(self, Self::Timezone | Self::Locale | Self::Variable)
    }

    pub fn dimension(self) -> Dimension {
        use Cause::*;
        match self {
            Polluted | NeedsSetup | Import | Unknown => Dimension::Order,
            Timezone | Locale | Variable => Dimension::Environment,
            Parallel | Race => Dimension::Parallel,
            HashSeed | Random | AddressOrder | MapOrder => Dimension::Seed,
            Clock => Dimension::Clock,
            FileOrder | FileTime | Leftover => Dimension::Files,
            RowOrder => Dimension::Rows,
            Timing => Dimension::Timing,
            Repeat => Dimension::Repeat,
        }
    }
}
