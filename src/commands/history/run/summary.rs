//! What `run` says after the command's own output.

use console::style;
use flakelab_common::shell;
use flakelab_history::views::{Standing, Status};
use flakelab_secrets::{Kind, masked};

use super::verdict::Verdict;
use crate::output::{note, text};

const MOST_NAMED: usize = 10;
/// Of a muted failure's message. Some runners show nothing of a failure that does not count.
const MOST_LINES: usize = 12;

pub fn say(line: &str) {
    note(format!("{} {}", style("flakelab:").bold().for_stderr(), text::line(&masked(line, Kind::Id))));
}

pub fn passed_or_muted(verdict: &Verdict) {
    verdict.retried.iter().for_each(|test| say(&format!("flaky, passed on a retry: {test}")));
    for (failure, entry) in &verdict.muted {
        let reason = if entry.reason.is_empty() { String::new() } else { format!(" ({})", entry.reason) };
        say(&format!("failed, muted by the quarantine: {}{reason}", failure.id));
        let last = failure.case.attempts.iter().rfind(|attempt| !attempt.message.is_empty());
        let message = masked(last.map_or("", |attempt| &attempt.message), Kind::Message);
        let lines = message.lines().take_while(|line| !line.is_empty()).take(MOST_LINES);
        lines.for_each(|line| note(format!("    {}", text::line(line.trim()))));
    }
}

pub fn news(standing: &Standing) {
    let (test, summary) = (&standing.entry.test, standing.summary());
    if standing.status == Status::Regressed {
        let warning = format!("flakelab: REGRESSED IN QUARANTINE: {test}. {summary} That is a bug, not a flake.");
        note(style(text::line(&warning)).red().bold().for_stderr());
    } else if standing.expired {
        say(&format!("{test}: {summary} To extend it: flakelab quarantine add {} --expires 30d", shell::quote(test)));
    } else {
        say(&format!("{test}: {summary} Run: flakelab quarantine remove {}", shell::quote(test)));
    }
}

/// Explains the exit status, where the runner's own output may leave a doubt.
pub fn ending(verdict: &Verdict, errors: &[String], command_status: i32, status: i32) {
    let was_green = command_status == 0;
    let name_errors = |lead: &str| {
        errors.iter().take(MOST_NAMED).for_each(|error| say(&format!("{lead}{}", error.lines().next().unwrap_or(""))))
    };
    for test in verdict.beyond_muting.iter().take(MOST_NAMED) {
        say(&format!("quarantined, but not muted, as it failed in a fixture or a hook, or crashed: {test}"));
    }
    if status == 0 || !was_green && verdict.muted.is_empty() && verdict.retried.is_empty() {
        return name_errors("");
    }
    let lead = if was_green { "the command passed, but " } else { "still red: " };
    let others = verdict.failed.iter().filter(|test| !verdict.beyond_muting.contains(test));
    others.take(MOST_NAMED).for_each(|test| say(&format!("{lead}this test failed: {test}")));
    name_errors(lead);
    if was_green || !verdict.failed.is_empty() || !errors.is_empty() {
        return;
    }
    if verdict.muted.iter().any(|(failure, _)| !failure.was_seen) {
        say("still red: the reports hold only quarantined failures, but cannot show that nothing else went wrong.");
        say("If nothing did, tell the runner not to fail on tests, as with Maven's -Dmaven.test.failure.ignore or \
             Gradle's ignoreFailures. flakelab then fails the run for any failure that is not quarantined.");
    } else {
        say("still red, for a reason other than a test. The command's output above shows it.");
    }
}
