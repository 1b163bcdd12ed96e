//! The usual fix for each cause.

use super::case::{Case, Factor};
use super::session::Session;
use super::wording::{list, short_names};
use crate::{Advice, Detail, DetailKind, Setting, StateKind, Wording};

pub fn hint(session: &Session, case: &Case) -> String {
    let test = short_names(session, &[case.trigger.trial.subject()]);
    let culprits = short_names(session, case.factor.culprits());
    let proven: Vec<_> =
        case.leak.changes.iter().filter(|change| change.proven).map(|change| change.name.clone()).collect();
    let state = |otherwise: &str| if proven.is_empty() { otherwise.into() } else { list(&proven) };
    let wording = &session.suite.wording;
    match &case.factor {
        Factor::After(_) => {
            let how = match case.leak.changes.iter().find(|change| change.proven).map(|change| change.kind) {
                Some(StateKind::File) => "write under a temporary directory instead",
                kind => wording.advise(Advice::Restore(kind), "undo it in a teardown"),
            };
            format!("Make {culprits} put back {}: {how}.", state("what it changes"))
        }
        Factor::NotAfter(_) => {
            format!(
                "{test} relies on {culprits} to set up {}. Move that set-up into a fixture or helper that both use.",
                state("its state")
            )
        }
        Factor::Importing(units) => {
            format!(
                "{} changes {} as it is imported. Move that code into a fixture that undoes it.",
                list(units),
                state("shared state")
            )
        }
        Factor::Beside(_) => {
            let shared = if case.resources.is_empty() { "a resource".into() } else { list(&case.resources) };
            format!("{test} and {culprits} share {shared}. {}", wording.advise(Advice::Separate, "Give each its own."))
        }
        Factor::Among(_) => format!(
            "{test} and {culprits} share state and run at the same time. {}",
            wording.advise(Advice::Separate, "Give each its own.")
        ),
        Factor::SecondRun => format!(
            "{test} trips over {}, left by its own last run. Write under a temporary directory, or clean up.",
            state("a file")
        ),
        Factor::SecondTime => {
            format!("{test} trips over its own change to {}. Undo it in a teardown.", state("shared state"))
        }
        Factor::Setting(setting) => setting_hint(wording, &test, setting, &case.details),
    }
}

fn setting_hint(wording: &Wording, test: &str, cause: &Setting, details: &[Detail]) -> String {
    let waits_at = details.iter().find(|it| it.kind == DetailKind::Waits).and_then(|it| it.location.as_ref());
    let (setting, synchronise) =
        (wording.settings(std::slice::from_ref(cause)), wording.advise(Advice::Synchronise, "Synchronise them."));
    match cause {
        Setting::Without(paths) => format!(
            "{test} trips over {}, left by an earlier run. If that is a saved failing example, fix the code for it; otherwise write under a temporary directory.",
            list(paths)
        ),
        Setting::Timezone(zone) => format!(
            "{test} depends on the local zone, and {zone} breaks it. Give dates an explicit zone, or set TZ for the test."
        ),
        Setting::Locale(name) => format!(
            "{test} depends on the locale, and {name} breaks it. Name the encoding or format explicitly, or set the locale for the test."
        ),
        Setting::HashSeed(_) => format!(
            "{test} depends on the order of a set or on hash(), which {setting} exposes. Sort the values, or compare them as sets."
        ),
        Setting::RandomSeed(_) => format!(
            "{test} fails for some draws. If the input is valid, fix the code and keep that input as a test. If not, rule it out where it is drawn."
        ),
        Setting::ImportSeed(_) => format!(
            "{test} fails for some of the values that are drawn as its files are imported. Fix the code for them, or rule them out where they are drawn."
        ),
        Setting::Clock(_) => format!(
            "{test} reads the real time, and {setting} breaks it. Fix the date logic, then pass the time in or freeze it."
        ),
        Setting::Listing(order) => format!(
            "{test} assumes an order of directory entries that no file system promises ({order} breaks it). Wrap the listing in sorted()."
        ),
        Setting::Variable(name, _) => format!(
            "{test} depends on {name}, and fails with {setting}. {}",
            wording.advise(Advice::SetVariable, "Set it in the test.")
        ),
        Setting::AddressSeed(_) => format!(
            "{test} depends on the order of a set of objects that are hashed by address. Keep them in a list or a dict, or sort them by a key."
        ),
        Setting::MapSeed(_) => {
            format!("{test} depends on the order of a map. Sort its keys before the loop, or compare without order.")
        }
        Setting::Tick { .. } => format!(
            "{test} reads the clock twice and expects one answer. Read it once and pass the time on, or freeze it."
        ),
        Setting::FileTick(_) => format!(
            "{test} expects two quick writes to get different times. Compare the size or the content too, or set the times in the test."
        ),
        Setting::Rows(_) => format!(
            "{test} expects an order of rows that its query does not ask for. Add ORDER BY (order_by in an ORM), or compare without order."
        ),
        Setting::StartDelay(_) | Setting::WakeDelay(_) | Setting::WorkerDelay { .. } => {
            let fault = match (waits_at, cause) {
                (Some(line), _) => format!("gives its worker a fixed time at {line}"),
                (None, Setting::WorkerDelay { .. }) => {
                    "expects its workers to run in the order that they were started".into()
                }
                (None, _) => "goes on without waiting for its worker".into(),
            };
            match (waits_at, cause) {
                (None, Setting::WorkerDelay { .. }) => format!("{test} {fault}. Compare what they do without order."),
                _ => format!("{test} {fault}. {}", wording.advise(Advice::Await, "Wait for a signal from it instead.")),
            }
        }
        Setting::Stall { at, .. } if !at.contains(':') => {
            format!("These tests have the default deadline of {at}. Raise it or turn it off, once for the whole suite.")
        }
        Setting::Stall { at, .. } if at.contains('#') => format!(
            "{test} takes the wrong case when several are ready at once. After that case, check the others before giving up."
        ),
        Setting::Stall { .. } => format!(
            "{test} counts on running without a pause. Allow seconds where it expects success, or give it a fake clock."
        ),
        Setting::LeftThreads(_) => {
            format!(
                "{test} fails when a thread that was started before it wakes. Stop that thread in a teardown, and wait for it to end."
            )
        }
        Setting::Race => format!("{test} has a data race. The repro prints both accesses. {synchronise}"),
        Setting::Procs(_) | Setting::Lockstep(_) => {
            format!("{test} depends on how its tasks are scheduled, and {setting} breaks it. {synchronise}")
        }
    }
}
