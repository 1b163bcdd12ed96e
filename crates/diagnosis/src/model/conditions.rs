use serde::{Deserialize, Serialize};

use crate::Setting;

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
