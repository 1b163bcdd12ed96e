//! Starting a hunt from runs that failed elsewhere.

use std::collections::HashMap;
use std::path::Path;

use flakelab_common::UserError;
use flakelab_diagnosis::hunt::ReportedRun;
use flakelab_diagnosis::{Suite, TestId};
use flakelab_frameworks::Driver;
use flakelab_history::views::FailedRun;
use flakelab_reports::identity::{Checkout, Origin, key};
use flakelab_reports::{Case, Status, files};
use flakelab_secrets::{Kind, mask_ids, masked};

use crate::output::{note, text};

pub fn from_report(path: &Path) -> Result<FailedRun, UserError> {
    let report = files::parse(path, &files::read(path)?)?;
    let mut order = Checkout::default().identify(&report.cases, Origin::default()).unwrap_or_default();
    mask_ids(&mut order);
    let failure = |(id, case): (&String, &Case)| {
        let failed = case.attempts.iter().find(|attempt| attempt.status == Status::Fail)?;
        Some((id.clone(), masked(failed.message.lines().next().unwrap_or_default(), Kind::Message)))
    };
    let failures: Vec<_> = order.iter().zip(&report.cases).filter_map(failure).collect();
    if let (Some(error), true) = (report.errors.first(), failures.is_empty()) {
        return Err(UserError::new(
            format!("no test failed in {}; the error was outside them: {error}", path.display()),
            "Fix that error.",
        ));
    }
    Ok(FailedRun { order, failures, at: report.started })
}

pub fn resolve(suite: &Suite, driver: &dyn Driver, runs: &[FailedRun]) -> Result<Vec<ReportedRun>, UserError> {
    let by_key: HashMap<_, _> = suite.ids().map(|id| (key(&suite.tests[id].name), id)).collect();
    let id = |name: &str| -> Option<TestId> {
        let keys: Vec<_> = std::iter::once(name).chain(driver.runs_through(name)).map(key).collect();
        // The run may have started from a folder further up.
        let shorter = |key: &String| {
            std::iter::once(0)
                .chain(key.match_indices('.').map(|(dot, _)| dot + 1))
                .find_map(|start| by_key.get(&key[start..]))
        };
        keys.iter().find_map(shorter).copied()
    };
    let mut reported = Vec::new();
    let mut unknown = Vec::new();
    for run in runs {
        let mut seen = std::collections::HashSet::new();
        let order = run.order.iter().filter_map(|name| id(name)).filter(|&test| seen.insert(test)).collect();
        let names = || run.failures.iter().map(|(name, _)| name);
        // A test that was split fails with its parts.
        let has_a_part = |name: &str| names().any(|it| driver.runs_through(it).contains(&name) && id(it).is_some());
        unknown.extend(names().filter(|name| id(name).is_none() && !has_a_part(name)));
        let failures: Vec<_> =
            run.failures.iter().filter_map(|(name, message)| Some((id(name)?, message.clone()))).collect();
        reported.extend((!failures.is_empty()).then_some(ReportedRun { order, failures, at: run.at }));
    }
    match unknown.first() {
        Some(name) if reported.is_empty() => {
            return Err(UserError::new(
                format!("{name} is not among the tests collected here"),
                "Check out the commit that failed, and run flakelab from the folder that CI ran the tests in.",
            ));
        }
        Some(name) => note(format!(
            "Leaving out {} not collected here, such as {}.",
            text::count(unknown.len(), "failed test"),
            text::line(name)
        )),
        None => {}
    }
    Ok(reported)
}
