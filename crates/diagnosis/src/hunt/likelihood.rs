//! How likely a proven failure is in an ordinary CI run.

use super::case::{Case, Factor, is_provoked};
use super::session::Session;
use crate::report::Likelihood::{self, Likely, Possible, Unlikely};
use crate::{Boundary, DetailKind, Setting};

/// In milliseconds. Shared machines cause delays up to the first daily, and beyond the second rarely.
const USUAL_DELAY: f64 = 20.0;
const RARE_DELAY: f64 = 200.0;

pub fn of(session: &Session, case: &Case) -> Likelihood {
    let trigger = &case.trigger.trial;
    let test = &session.suite.tests[trigger.subject()];
    let has_happened = || {
        let mut failures = session.results.failures(trigger.subject());
        failures.any(|it| {
            !is_provoked(it.trial()) && it.outcome().failure().is_some_and(|it| it.signature == case.failure.signature)
        })
    };
    if is_provoked(trigger) && has_happened() {
        return Likely;
    }
    // Only selecting tests by name shows this.
    let always_runs_before = |&culprit: &usize| {
        session.suite.capabilities.keeps_group_order
            && test.parent() != test.unit
            && session.suite.tests[culprit].parent() == test.parent()
    };
    let by_order = match &case.factor {
        Factor::NotAfter(culprits) if culprits.iter().all(always_runs_before) => Unlikely,
        Factor::SecondTime => Possible,
        _ => Likely,
    };
    let by_settings = trigger.conditions.iter().map(|setting| of_setting(session, case, setting));
    by_settings.fold(by_order, Likelihood::max)
}

fn of_setting(session: &Session, case: &Case, setting: &Setting) -> Likelihood {
    let least_delay = case.details.iter().find(|it| it.kind == DetailKind::Delay).and_then(|it| it.milliseconds);
    match setting {
        Setting::Locale(name) if !name.to_uppercase().ends_with("UTF-8") => Unlikely,
        Setting::Tick { boundary: Boundary::Midnight | Boundary::UtcMidnight, .. } => Unlikely,
        // SQLite keeps its order until the query plan changes. A server's changes with every update.
        Setting::Rows(_) if !case.details.iter().any(|it| it.text.ends_with("(PostgreSQL)")) => Unlikely,
        _ if setting.delay().is_some() => match least_delay {
            Some(least) if least <= USUAL_DELAY => Likely,
            Some(least) if least > RARE_DELAY => Unlikely,
            _ => Possible,
        },
        Setting::AddressSeed(_) | Setting::MapSeed(_) | Setting::Without(_) => Likely,
        Setting::Race | Setting::Lockstep(_) => Likely,
        _ if setting.pinned().is_some() || session.suite.ambient.contains(setting) => Likely,
        _ => Possible,
    }
}
