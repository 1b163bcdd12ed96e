//! What each runner says in its own words.

use crate::{Setting, StateKind};

#[derive(Clone, Copy, Debug)]
pub struct Wording {
    /// Its name for a setting, where it has one.
    pub setting: fn(&Setting) -> Option<String>,
    /// How its users would do something, where it has a usual way.
    pub advice: fn(Advice) -> Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub enum Advice {
    /// The end of a sentence on how to put this kind of state back.
    Restore(Option<StateKind>),
    /// A sentence on keeping apart two tests that run at the same time.
    Separate,
    /// A sentence on making a test independent of scheduling.
    Synchronise,
    /// A sentence on waiting for a worker properly.
    Await,
    /// A sentence on giving a test its own value of an environment variable.
    SetVariable,
    /// The kind of file that is loaded for the suite, but holds no tests.
    SupportFile,
}

impl Default for Wording {
    fn default() -> Self {
        Self { setting: |_| None, advice: |_| None }
    }
}

impl Wording {
    pub fn settings(&self, settings: &[Setting]) -> String {
        let words = settings.iter().map(|setting| (self.setting)(setting).unwrap_or_else(|| setting.to_string()));
        words.collect::<Vec<_>>().join(" and ")
    }

    pub fn advise(&self, advice: Advice, otherwise: &'static str) -> &'static str {
        (self.advice)(advice).unwrap_or(otherwise)
    }
}
