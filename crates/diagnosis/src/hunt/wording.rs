//! Puts conclusions into words.

use std::time::Duration;

use super::case::{Arm, Case, Conclusion, Doubt, Factor};
use super::prove::spelt_out;
use super::session::Session;
use crate::report::{CommandsRan, Evidence, Explanation, Finding, Trigger, Verdict};
use crate::stats::{Tally, chance_of_coincidence};
use crate::{Advice, Cause, Collect, Failure, FailureKind, Setting, StateKind, TestId, Trial, Wording};
use flakelab_common::shell;

pub fn finding(session: &Session, test: TestId, conclusion: &Conclusion) -> Option<Finding> {
    let mut also = Vec::new();
    let (verdict, explanation) = match conclusion {
        Conclusion::Unrepeated | Conclusion::Cleared => return None,
        Conclusion::Explained(cases) => {
            also = cases.iter().map(|case| explained(session, case)).collect();
            let is_steady = cases.iter().flat_map(Case::causes).all(Cause::is_environmental);
            (if is_steady { Verdict::EnvironmentDependent } else { Verdict::Flaky }, also.remove(0))
        }
        Conclusion::Noisy { failure, alone } => {
            let name = shell::quote(&session.suite.tests[test].name);
            let hint = format!(
                "Look for a race, a time-out or a service that it depends on. To measure how often it fails and keep \
                 the output: flakelab stress --count 100 --only {name}"
            );
            let summary = "passes and fails with every variable pinned";
            (
                Verdict::Flaky,
                Explanation {
                    causes: vec![Cause::Unknown],
                    trigger: Some(trigger(session, &Trial::of([test]), *alone, failure)),
                    ..unexplained(session, test, failure, *alone, summary, hint)
                },
            )
        }
        Conclusion::AlwaysFails { failure, alone, tried } => {
            let hint = "Look for a bug or a missing service. If it passes in your checkout, the private copy is at \
                fault: hunt with --in-place.";
            let mut found = unexplained(session, test, failure, *alone, "failed in every trial", hint.into());
            found.evidence.extend(tried.iter().cloned());
            (Verdict::DeterministicFail, found)
        }
        Conclusion::Unclear { failure, alone, why } => {
            let (summary, hint) = doubt(session, test, *why);
            (Verdict::Inconclusive, unexplained(session, test, failure, *alone, &summary, hint))
        }
        Conclusion::Unfinished => {
            let failure = session.results.of(test).find_map(|result| result.outcome().failure().cloned())?;
            let summary = "failed in a scan, but the hunt ended before it was diagnosed";
            let hint = "Hunt again with a larger budget, or name this test with --only.".into();
            (Verdict::Inconclusive, unexplained(session, test, &failure, Tally::default(), summary, hint))
        }
    };
    let test = &session.suite.tests[test];
    Some(Finding { test: test.name.clone(), file: test.file().cloned(), line: test.line(), verdict, explanation, also })
}

fn doubt(session: &Session, test: TestId, why: Doubt) -> (String, String) {
    let held = &session.observed(test).holds;
    match why {
        Doubt::DidNotRepeat => (
            "failed, but no one variable makes it fail again".into(),
            "Try --thorough with --only and this test, or measure it with flakelab stress.".into(),
        ),
        Doubt::OnlyInTrials => (
            "failed in every trial, but passed under a plain command".into(),
            "It may notice flakelab itself, as a test that inspects the call stack does. Nothing is claimed about it."
                .into(),
        ),
        Doubt::OnlyElsewhere => (
            "failed in the reported run, but under nothing that was tried here".into(),
            "Compare that machine's versions, variables and services with this one's, or run this hunt there.".into(),
        ),
        Doubt::StoppedPassing => (
            "passed earlier, and now fails under the same conditions".into(),
            format!(
                "Something outside the project has probably changed, such as a database or an absolute path{}. \
                 Give --reset a command that puts it back before each trial.",
                if held.is_empty() { String::new() } else { format!(" (it writes {})", list(held)) }
            ),
        ),
        Doubt::PassesByItself => (
            "passes when only its own file is collected, and fails when the whole suite is".into(),
            format!(
                "Look for {}, or a file with no selected tests, that changes state as it is imported.",
                session.suite.wording.advise(Advice::SupportFile, "a set-up file")
            ),
        ),
        Doubt::NeverFinished => {
            ("did not finish within the time-out".into(), "If it is only slow, raise --timeout.".into())
        }
        Doubt::CommandsDisagree(cause) => (
            format!("looked like `{cause}` in trials, but plain commands did not bear that out"),
            "No cause is claimed. Try --thorough with --only and this test.".into(),
        ),
    }
}

fn unexplained(
    session: &Session,
    test: TestId,
    failure: &Failure,
    alone: Tally,
    summary: &str,
    hint: String,
) -> Explanation {
    let tallies = [("in scans", session.results.tally(test)), ("alone, with everything pinned", alone)];
    Explanation {
        summary: summary.into(),
        failure: failure.message.clone(),
        evidence: tallies
            .into_iter()
            .filter(|(_, tally)| tally.runs > 0)
            .map(|(it, tally)| evidence(it.into(), tally))
            .collect(),
        hint,
        ..Explanation::default()
    }
}

fn trigger(session: &Session, trial: &Trial, tally: Tally, failure: &Failure) -> Trigger {
    let file = session.suite.tests[trial.subject()].file();
    Trigger {
        line: failure.location.as_ref().filter(|it| Some(&it.file) == file).map(|it| it.line),
        failing_culprits: Default::default(),
        trial: trial.map(|&test| session.suite.tests[test].name.clone()),
        tally,
        hangs_after: (failure.kind == FailureKind::Hang).then(|| Duration::from_secs(5) + session.cost(trial) * 5),
    }
}

fn evidence(condition: String, tally: Tally) -> Evidence {
    Evidence { condition, runs: tally.runs, failures: tally.failures }
}

fn explained(session: &Session, case: &Case) -> Explanation {
    let label = |arm: &Arm| describe(session, &spelt_out(session, &case.factor, &arm.trial));
    let controls = || std::iter::once(&case.control).chain(case.cofactors.iter().map(|cofactor| &cofactor.control));
    let trial = spelt_out(session, &case.factor, &case.trigger.trial);
    // A test that runs beside it in a fork does not report.
    let never_passed = trial.other().filter(|&&other| session.results.tally(other).passes() == 0);
    let beside =
        never_passed.and_then(|&it| Some((it, session.results.of(it).next()?.outcome().failure()?.message.clone())));
    let failing_culprits = case.failing.clone().into_iter().chain(beside);
    let failing_culprits =
        failing_culprits.map(|(test, message)| (session.suite.tests[test].name.clone(), message)).collect();
    let (failing, passing) = (label(&case.trigger), label(&case.control));
    Explanation {
        causes: case.causes(),
        summary: format!("fails {failing}; passes {passing}"),
        failure: case.failure.message.clone(),
        culprits: match &case.factor {
            Factor::Importing(units) => units.clone(),
            factor => session.suite.names(factor.culprits()),
        },
        leaked_state: case.leak.changes.clone(),
        resources: case.resources.clone(),
        confidence: Some(1.0 - chance_of_coincidence(case.trigger.tally, case.control.tally)),
        evidence: std::iter::once(&case.trigger).chain(controls()).map(|arm| evidence(label(arm), arm.tally)).collect(),
        repro: case.trigger.command.clone(),
        control: case.control.command.clone(),
        commands_ran: Some(if case.is_screened { CommandsRan::Together } else { CommandsRan::AsPrinted }),
        location: location(session, case),
        hint: hint(session, case),
        trigger: Some(Trigger { failing_culprits, ..trigger(session, &trial, case.trigger.tally, &case.failure) }),
    }
}

/// Where to start mending it: at the line that leaks, at its last culprit, or else where it fails.
fn location(session: &Session, case: &Case) -> Option<String> {
    let leak = case.leak.changes.iter().find_map(|change| change.location.clone());
    match (&case.factor, case.factor.culprits().last()) {
        (Factor::Importing(units), _) => units.last().cloned(),
        (_, Some(&culprit)) => leak.or_else(|| session.suite.tests[culprit].location()),
        _ => case
            .failure
            .location
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| session.suite.tests[case.trigger.trial.subject()].location()),
    }
}

pub fn describe(session: &Session, trial: &Trial) -> String {
    let mut parts = Vec::new();
    match trial.before() {
        [] => {}
        [only] if Some(only) == trial.tests.last() => parts.push("the second time in one process".into()),
        before => parts.push(format!("after {}", short_names(session, before))),
    }
    parts.extend((!trial.earlier.is_empty()).then(|| "on a second run".into()));
    parts.extend(trial.other().map(|&other| format!("while {} runs", short_names(session, &[other]))));
    if let Collect::Also(units) = &trial.collect
        && !units.is_empty()
    {
        parts.push(format!("once {} is imported", list(units)));
    }
    parts.extend(
        (!trial.conditions.is_empty()).then(|| format!("with {}", session.suite.wording.settings(&trial.conditions))),
    );
    if parts.is_empty() { "alone".into() } else { parts.join(", ") }
}

fn hint(session: &Session, case: &Case) -> String {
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
                "{} changes shared state as it is imported. Move that code into a fixture that undoes it.",
                list(units)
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
        Factor::Setting(setting) => setting_hint(wording, &test, setting, case.waits_at.as_deref()),
    }
}

fn setting_hint(wording: &Wording, test: &str, cause: &Setting, waits_at: Option<&str>) -> String {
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
            "{test} fails for some draws, such as those of {setting}. Fix the code if that input is valid; otherwise seed the generator or narrow what it draws."
        ),
        Setting::ImportSeed(_) => format!(
            "{test} depends on values drawn while its files are imported ({setting}). Draw them from a seeded generator."
        ),
        Setting::Clock(_) => format!(
            "{test} reads the real time, and {setting} breaks it. Fix the date logic, then pass the time in or freeze it."
        ),
        Setting::Listing(order) => format!(
            "{test} assumes an order of directory entries that no file system promises ({order} breaks it). Wrap the listing in sorted()."
        ),
        Setting::StartDelay(millis) | Setting::WakeDelay(millis) => {
            let wait = waits_at
                .map_or_else(|| "does not wait for its thread".into(), |line| format!("waits a fixed time at {line}"));
            format!(
                "{test} {wait}, and fails when the thread is {millis} ms late. Join the thread or wait on an event instead."
            )
        }
        Setting::Race => format!("{test} has a data race. The repro prints both accesses. {synchronise}"),
        Setting::Procs(_) => {
            format!("{test} depends on how its tasks are scheduled, and {setting} breaks it. {synchronise}")
        }
    }
}

fn short_names(session: &Session, tests: &[TestId]) -> String {
    list(&tests.iter().map(|&test| session.suite.tests[test].short_name().to_owned()).collect::<Vec<_>>())
}

fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] if items.len() <= 4 => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", items[..3].join(", "), items.len() - 3),
    }
}
