//! What `verify` and `accept` need from the last hunt.

use std::io;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use flakelab_common::UserError;
use flakelab_common::files::write_atomically;
use flakelab_diagnosis::verify::Triggered;
use flakelab_diagnosis::{Cause, Dimension};
use flakelab_secrets::{Kind, masked};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::commands::lab::LabArgs;
use crate::state::{FOLDER, create_folder};

const FILE: &str = ".flakelab/last-hunt.json";
/// Keys may be added without raising it, if they have a default.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct LastHunt {
    pub format: u32,
    /// With its secrets concealed.
    #[serde(flatten)]
    pub lab: LabArgs,
    pub paths: Vec<String>,
    #[serde(default = "every_dimension")]
    pub dimensions: Vec<Dimension>,
    #[serde(default)]
    pub seed: u64,
    pub jobs: Option<NonZero<usize>>,
    pub timeout: Option<Duration>,
    pub tests: Vec<Triggered>,
    #[serde(default)]
    pub inconclusive: Vec<String>,
    /// For `accept`.
    #[serde(default)]
    pub found: Vec<Found>,
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    /// How the test is named from the working directory.
    pub selector: String,
    pub function: String,
    /// The first of each explanation.
    pub causes: Vec<Cause>,
}

impl Found {
    pub fn is_meant_by(&self, query: &str) -> bool {
        let query = query.trim().trim_start_matches("./");
        let is_whole = query.contains("::");
        [&self.selector, &self.function]
            .iter()
            .any(|name| if is_whole { name.ends_with(query) } else { name.contains(query) })
    }
}

fn every_dimension() -> Vec<Dimension> {
    Dimension::VARIANTS.into()
}

impl LastHunt {
    pub fn load() -> Result<Self, UserError> {
        let hunt_again = |cause: String| UserError::new(cause, "Run flakelab hunt in this folder first.");
        let bytes = std::fs::read(FILE).map_err(|_| hunt_again("no hunt has been stored here".into()))?;
        let stored: Self =
            serde_json::from_slice(&bytes).map_err(|error| hunt_again(format!("{FILE} cannot be read: {error}")))?;
        if stored.format > FORMAT {
            return Err(UserError::new(format!("{FILE} was written by a newer flakelab"), "Upgrade flakelab."));
        }
        Ok(stored)
    }

    pub fn save(&self) -> io::Result<()> {
        create_folder(Path::new(FOLDER))?;
        write_atomically(Path::new(FILE), &serde_json::to_vec_pretty(self)?)
    }

    /// A hunt that did not look at every test keeps what an earlier one found about the rest.
    pub fn keep_from(&mut self, mut earlier: Self, is_judged: impl Fn(&String) -> bool) {
        if earlier.paths != self.paths {
            return;
        }
        earlier.mask_ids();
        earlier.tests.retain(|old| !is_judged(&old.test) && self.tests.iter().all(|new| new.test != old.test));
        // Their triggers may need what this hunt did not vary.
        if !earlier.tests.is_empty() {
            self.dimensions = every_dimension()
                .into_iter()
                .filter(|it| self.dimensions.contains(it) || earlier.dimensions.contains(it))
                .collect();
        }
        self.tests.extend(earlier.tests);
        earlier.inconclusive.retain(|old| !is_judged(old) && !self.inconclusive.contains(old));
        self.inconclusive.extend(earlier.inconclusive);
        self.inconclusive.retain(|open| self.tests.iter().all(|found| found.test != *open));
    }

    /// It may have been stored by a hunt that did not mask them.
    pub fn mask_ids(&mut self) {
        let mask = |id: &String| masked(id, Kind::Id);
        for stored in &mut self.tests {
            stored.test = mask(&stored.test);
            stored.triggers.iter_mut().for_each(|trigger| trigger.trial = trigger.trial.map(mask));
        }
    }
}
