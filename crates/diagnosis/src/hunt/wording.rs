//! Puts conclusions into words.

use std::time::Duration;

use super::case::{Arm, Case, Conclusion, Doubt, Factor};
use super::hints::hint;
use super::likelihood;
use super::prove::spelt_out;
use super::session::Session;
use crate::report::{CommandsRan, Evidence, Explanation, Finding, Likelihood, Trigger, Verdict};
use crate::stats::{Tally, chance_of_coincidence};
use crate::{Advice, Cause, Collect, DetailKind, Failure, FailureKind, TestId, Trial};
use flakelab_common::shell;

pub fn finding(session: &Session, test: TestId, conclusion: &Conclusion) -> Option<Finding> {
    let mut also = Vec::new();
    let (verdict, explanation) = match conclusion {
        Conclusion::Unrepeated | Conclusion::Cleared => return None,
        Conclusion::Explained(cases) => {
            also = cases.iter().map(|case| explained(session, case)).collect();
            also.sort_by_key(|it: &Explanation| it.likelihood == Likelihood::Unlikely);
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
    let (function, file, line) = (test.function().into(), test.file().cloned(), test.line());
    Some(Finding { test: test.name.clone(), function, file, line, owners: Vec::new(), verdict, explanation, also })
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
        traceback: failure.traceback.clone(),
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
        traceback: case.failure.traceback.clone(),
        likelihood: likelihood::of(session, case),
        details: case.details.clone(),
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

/// Where to start mending it: at the line that leaks, waits or reads, at its last culprit, or else where it fails.
fn location(session: &Session, case: &Case) -> Option<String> {
    let leak = case.leak.changes.iter().find_map(|change| change.location.clone());
    // Tests that draw in one helper fail for reasons of their own.
    let mut details = case.details.iter().filter(|detail| detail.kind != DetailKind::Drew);
    match (&case.factor, case.factor.culprits().last()) {
        (Factor::Importing(units), _) => leak.or_else(|| units.last().cloned()),
        (_, Some(&culprit)) => leak.or_else(|| session.suite.tests[culprit].location()),
        _ => (details.find_map(|detail| detail.location.clone()))
            .or_else(|| case.failure.location.as_ref().map(ToString::to_string))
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

pub fn short_names(session: &Session, tests: &[TestId]) -> String {
    list(&tests.iter().map(|&test| session.suite.tests[test].short_name().to_owned()).collect::<Vec<_>>())
}

pub fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] if items.len() <= 4 => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", items[..3].join(", "), items.len() - 3),
    }
}
