//! Where text from tests enters flakelab: secrets are masked, paths lose the copy's prefix, and long lines are cut.

use std::borrow::Cow;

use flakelab_diagnosis::{Outcome, Run, Suite};
use flakelab_secrets::{Kind, mask, mask_ids, masked, secrets};

use crate::Runner;
use crate::workspace::Job;

/// In characters. They are cut after masking, which could not tell a part of a secret.
const LONGEST_MESSAGE: usize = 300;
const LONGEST_VALUE: usize = 200;

/// The suite as all but its runner see it.
pub fn masked_suite(runner: &dyn Runner) -> Cow<'_, Suite> {
    let (suite, mut shown) = (runner.suite(), Cow::Borrowed(runner.suite()));
    if suite.tests.iter().any(|test| secrets().masked(&test.name, Kind::Id).is_some()) {
        mask_ids(shown.to_mut().tests.iter_mut().map(|test| &mut test.name));
        shown.to_mut().tests.iter_mut().for_each(|test| test.parts = runner.parts(&test.name));
    }
    for (nth, file) in suite.uncollected.iter().enumerate() {
        shown.to_mut().uncollected[nth].error = shortened(&masked(&file.error, Kind::Message), LONGEST_MESSAGE);
    }
    shown
}

pub(super) fn mask_run(run: &mut Run, job: &Job) {
    let message = |text: &str| masked(&job.as_the_user_sees(text), Kind::Message);
    let shorten = |text: &mut String| *text = shortened(&message(text), LONGEST_MESSAGE);
    for result in &mut run.results {
        if let Outcome::Failed(failure) = &mut result.outcome {
            failure.signature = masked(&job.as_the_user_sees(&failure.signature), Kind::Id);
            shorten(&mut failure.message);
            failure.transcript = message(&failure.transcript);
            failure.traceback.iter_mut().for_each(shorten);
        }
        if let Some(observations) = &mut result.observations {
            let names =
                [&mut observations.holds, &mut observations.reads, &mut observations.leaks, &mut observations.cleans];
            names.into_iter().flatten().for_each(|name| mask(name, Kind::Id));
            observations.details.iter_mut().for_each(|detail| shorten(&mut detail.text));
        }
    }
    for unit in run.uncollected.iter_mut().chain(&mut run.errors) {
        shorten(&mut unit.error);
    }
    for change in run.changes.iter_mut().chain(&mut run.files_left) {
        for value in [&mut change.before, &mut change.after] {
            *value = shortened(&secrets().masked_value(&change.name, &job.as_the_user_sees(value)), LONGEST_VALUE);
        }
        change.code.iter_mut().for_each(shorten);
        mask(&mut change.name, Kind::Id);
        mask(&mut change.target, Kind::Id);
    }
}

fn shortened(text: &str, most: usize) -> String {
    text.chars().take(most).collect()
}
