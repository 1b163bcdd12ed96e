//! Tells the hooks in a test binary what to do, and reads what they have seen.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use flakelab_common::add_new;
use flakelab_diagnosis::{
    Boundary, Detail, DetailKind, Observations, Point, PointKind, Probe, Setting, TestResult, Trial,
};
use flakelab_engine::surroundings;
use flakelab_engine::workspace::Job;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::runner::Built;

const MOST_POINTS: usize = 16;

/// Whether `go test` can give the setting by itself.
pub fn is_plain(setting: &Setting) -> bool {
    matches!(setting, Setting::Timezone(_) | Setting::Variable(..) | Setting::Procs(_) | Setting::Race)
}

fn notes(job: &Job) -> PathBuf {
    job.folder.join("notes")
}

pub fn instruct(command: &mut Command, job: &Job, directory: PathBuf, trial: &Trial) -> Result<()> {
    let mut set = |name: &str, value: &dyn ToString| _ = command.env(format!("FLAKELAB_{name}"), value.to_string());
    set("DIRECTORY", &directory.display());
    if matches!(trial.probe, Probe::Watch | Probe::Describe) {
        fs::write(notes(job), "")?;
        set("NOTES", &notes(job).display());
        set("MODE", &"watch");
        set("VARIABLES", &format!(" {} ", surroundings::variable_names().join(" ")));
    }
    // Calling a hook takes long enough to change a race, so a delay of none calls none.
    for setting in trial.conditions.iter().filter(|setting| setting.delay() != Some(0)) {
        setting.delay().inspect(|millis| set("DELAY", millis));
        match setting {
            Setting::Clock(moment) => set("MOMENT", &moment.as_second()),
            Setting::MapSeed(seed) => set("MAP_SEED", seed),
            Setting::Lockstep(leader) => set("LOCKSTEP", leader),
            Setting::StartDelay(_) => set("MODE", &"start_delay"),
            Setting::LeftThreads(true) => set("MODE", &"left_threads"),
            Setting::WakeDelay(_) => set("MODE", &"wake_delay"),
            Setting::WorkerDelay { nth, .. } => _ = [set("MODE", &"start_delay"), set("NTH", nth)],
            Setting::Stall { at, .. } => _ = [set("MODE", &"stall"), set("AT", at)],
            Setting::Tick { boundary, at, passes } => {
                _ = [set("MODE", &"tick"), set("AT", at), set("BOUNDARY", &next(*boundary, *passes)?.as_nanosecond())]
            }
            _ => {}
        }
    }
    Ok(())
}

/// A near miss lies in the middle of a second, and further from the real time than a new second would.
fn next(boundary: Boundary, passes: bool) -> Result<Timestamp> {
    let now = Timestamp::now();
    let zone = if boundary == Boundary::Midnight { TimeZone::system() } else { TimeZone::UTC };
    let (moment, miss) = match boundary {
        Boundary::Second => (Timestamp::from_second(now.as_second() + 1)?, 500),
        _ => (now.to_zoned_datetime(zone).tomorrow()?.start_of_day()?.timestamp(), -30_500),
    };
    Ok(moment + SignedDuration::from_millis(if passes { 0 } else { miss }))
}

/// Each line of the notes has a test's name, what was seen, and where. A line without a name holds for every test.
pub fn read_notes(job: &Job, built: &Built, trial: &Trial, results: &mut [TestResult]) {
    let text = fs::read_to_string(notes(job)).unwrap_or_default();
    for fields in text.lines().map(|line| line.split('\t').collect::<Vec<_>>()) {
        let [name, what, subject, rest @ ..] = &fields[..] else { continue };
        let tests = built.tests_within(name);
        for result in results.iter_mut().filter(|result| name.is_empty() || tests.contains(&result.test)) {
            let seen = result.observations.get_or_insert_default();
            match trial.probe {
                Probe::Watch => observe(seen, what, subject),
                _ => seen.details.extend(detail(trial, what, subject, rest.first().copied())),
            }
        }
    }
}

fn observe(seen: &mut Observations, what: &str, subject: &str) {
    let kind = match what {
        "worker" => return (seen.workers, seen.uses_threads) = (seen.workers + 1, true),
        "leaves" => return seen.leaves_thread = true,
        "map" => return seen.ranges_over_maps = true,
        "variable" => return add_new(&mut seen.reads_variables, [subject.into()]),
        "choice" => PointKind::Choice,
        "deadline" => PointKind::Deadline,
        "time" => PointKind::Time,
        _ => PointKind::LibraryTime,
    };
    seen.reads_clock |= matches!(kind, PointKind::Time | PointKind::LibraryTime);
    if seen.points.len() < MOST_POINTS {
        add_new(&mut seen.points, [Point { at: subject.into(), kind }]);
    }
}

fn detail(trial: &Trial, what: &str, subject: &str, more: Option<&str>) -> Option<Detail> {
    let moves = |setting| trial.conditions.moves(&setting);
    let milliseconds = more.and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).map(|it| it / 1e6);
    let (kind, text, location) = match (what, milliseconds) {
        ("waits", _) => (DetailKind::Waits, String::new(), subject),
        ("reads", None) => (DetailKind::Reads, "the clock first".into(), subject),
        ("reads", Some(later)) => (DetailKind::Reads, format!("the clock again {later:.2} ms later"), subject),
        ("map", _) if moves(Setting::MapSeed(0)) => (DetailKind::Unordered, "a loop over a map".into(), subject),
        ("variable", _) if moves(Setting::Variable(subject.into(), None)) => (DetailKind::Reads, subject.into(), more?),
        _ => return None,
    };
    Some(Detail { kind, text, location: (!location.is_empty()).then(|| location.into()), milliseconds })
}
