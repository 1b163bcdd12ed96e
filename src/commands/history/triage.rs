//! Says which failures of a run are its own.

use console::style;
use flakelab_common::UserError;
use flakelab_history::context::{Base, Owners, Repository, TestFiles};
use flakelab_history::views::{Kind, Triaged};
use flakelab_history::{History, Upload};

use crate::output::ci::{self, CiArgs};
use crate::output::{note, text};

/// Any more are listed as new, since so many take long to look up, and are an outage anyway.
const MOST_LOOKED_UP: usize = 2000;
const MOST_LISTED: usize = 20;

/// To be asked before the run is recorded. It also adds the owners to the upload. Without a history, all are new.
pub fn triage(upload: &mut Upload, history: Option<&dyn History>, repository: &Repository) -> Vec<Triaged> {
    let failures: Vec<_> = upload.failures().collect();
    if failures.is_empty() {
        return Vec::new();
    }
    if let Some(owners) = Owners::of(repository) {
        upload.owners = failures.iter().map(|it| (it.test.clone(), owners.of_test(&it.test))).collect();
    }
    let known = history.and_then(|history| history.triage(&failures[..failures.len().min(MOST_LOOKED_UP)]).ok());
    let mut all = known.unwrap_or_default();
    all.extend(failures.into_iter().skip(all.len()).map(Triaged::new));
    for triaged in &mut all {
        triaged.owners = upload.owners.get(&triaged.failure.test).unwrap_or(&triaged.owners).clone();
    }
    all
}

/// The tests that this change adds and that passed only on a retry. Git knows best, but a shallow clone has no base.
pub fn new_and_retried<'t>(failures: &'t [Triaged], upload: &Upload, repository: &Repository) -> Vec<&'t str> {
    let retried: Vec<_> = failures.iter().filter(|it| it.failure.passed_on_retry && it.kind == Kind::New).collect();
    let context = &upload.context;
    let trunks =
        if context.trunk.is_empty() { &flakelab_history::Context::USUAL_TRUNKS[..] } else { &[context.trunk.as_str()] };
    if retried.is_empty() || context.branch.is_empty() || trunks.contains(&context.branch.as_str()) {
        return Vec::new();
    }
    let (base, files) = (Base::find(repository, None).ok(), TestFiles::of(repository));
    let is_new = |it: &&Triaged| {
        base.as_ref().and_then(|base| base.adds(&it.failure.test, &files)).unwrap_or(it.runs == Some(0))
    };
    retried.into_iter().filter(is_new).map(|it| it.failure.test.as_str()).collect()
}

/// Puts the new ones first, and shows them everywhere but in JSON.
pub fn publish(
    failures: &mut [Triaged],
    errors: &[String],
    ci: &CiArgs,
    has_json: bool,
    repository: &Repository,
) -> Result<(), UserError> {
    failures.sort_by_key(Triaged::rank);
    if !failures.is_empty() {
        note(format!("{} failures: {}", style("flakelab:").bold().for_stderr(), ci::run::totals(failures)));
    }
    for it in failures.iter().take(MOST_LISTED) {
        let kind = style(format!("{:<11}", it.kind)).for_stderr();
        let kind = if it.kind == Kind::New { kind.red().bold() } else { kind.yellow() };
        let environment = Some(&it.failure.environment).filter(|it| !it.is_empty()).map(|it| format!("on {it}"));
        let facts: Vec<_> = environment.into_iter().chain([it.reason()]).chain(it.owners.iter().cloned()).collect();
        note(format!(
            "  {kind} {}  {}",
            text::line(&it.failure.test),
            style(text::line(&facts.join("; "))).dim().for_stderr()
        ));
    }
    if failures.len() > MOST_LISTED {
        note(format!("  and {} more; --json lists them all", failures.len() - MOST_LISTED));
    }
    ci.annotate(true, has_json, || ci::run::annotations(failures, &TestFiles::of(repository)));
    ci.write("run", || ci::run::markdown(failures, errors))
}
