//! Histories whose true labels are known.
#![allow(clippy::unwrap_used)]

mod situations;
mod team;

use flakelab_history::quarantine::Entry;
use flakelab_history::views::{Ranked, Status};
use flakelab_history::{Context, Evidence, Filter, History, Local, Rewrite, Store, TestResult, Upload};
use flakelab_reports::{Attempt, Status as Outcome};
use jiff::Timestamp;

fn history() -> Local {
    Local::new(Store::open(":memory:").unwrap(), "p", None)
}

/// Each test's attempts are written like `FP`. `I` fails in another way than `F`, and `S` is a skip.
fn upload(commit: usize, branch: &str, environment: &str, run_id: usize, tests: Vec<(String, String)>) -> Upload {
    let attempt = |letter| match letter {
        'F' => Attempt::new(Outcome::Fail, 10.0, &format!("TimeoutError: no answer on port {run_id}")),
        'I' => Attempt::new(Outcome::Fail, 10.0, "ImportError: no Gateway"),
        'S' => Attempt::new(Outcome::Skip, 0.0, ""),
        _ => Attempt::new(Outcome::Pass, 10.0, ""),
    };
    let result = |(test, attempts): (String, String)| TestResult {
        every_attempt_counts: false,
        test,
        environment: None,
        attempts: attempts.chars().map(attempt).collect(),
    };
    let context = Context {
        commit: format!("{branch}{commit}"),
        branch: branch.into(),
        environment: environment.into(),
        run_id: run_id.to_string(),
        at: Timestamp::from_second(commit as i64 * 1000).unwrap(),
        ..Context::default()
    };
    Upload::new(
        context,
        Vec::new(),
        vec![Evidence {
            digest: String::new(),
            file: None,
            errors: Vec::new(),
            results: tests.into_iter().map(result).collect(),
        }],
    )
}

/// One test, with one word for each commit.
fn along_main(runs: &str) -> Local {
    let history = history();
    for (commit, attempts) in runs.split_whitespace().enumerate() {
        history.record(&upload(commit, "main", "", 0, vec![("a::t".into(), attempts.into())])).unwrap();
    }
    history
}

fn judged(history: &Local) -> Ranked {
    history.show("a::t", &Filter::default()).unwrap().ranked
}

#[test]
fn short_histories_get_the_status_that_a_person_would_give() {
    let passes = |count| "P ".repeat(count);
    for (runs, status, since) in [
        ("P FP P".to_owned(), Status::Flaky, None),
        ("P F P P F P P F P".into(), Status::Flaky, None),
        ("P P P F F".into(), Status::Regressed, Some("main3")),
        ("P P P FFF".into(), Status::Regressed, Some("main3")),
        ("P FP P FP P FFF FFF FFF".into(), Status::Regressed, Some("main5")),
        ("P FP P FP P FFF".into(), Status::Flaky, None),
        ("P FP P FP P FP I I".into(), Status::Regressed, Some("main6")),
        ("P FP P FP P FP F I I".into(), Status::Regressed, Some("main7")),
        ("P FP P FP P FP F F".into(), Status::Flaky, None),
        ("P F P P I P P".into(), Status::Stable, None),
        ("P P P F".into(), Status::Stable, None),
        ("P P F P P".into(), Status::Stable, None),
        ("P P F F F P P F F F P".into(), Status::Stable, None),
        ("F F F F".into(), Status::Stable, None),
        (format!("FP P FP {}", passes(20)), Status::Flaky, None),
        (format!("FP P FP {}", passes(50)), Status::Stable, None),
    ] {
        let test = judged(&along_main(&runs));
        assert_eq!((test.status, test.since.since_commit.as_deref()), (status, since), "{runs}");
    }
}

#[test]
fn recent_flakes_weigh_more_and_few_runs_weigh_less() {
    let score = |runs: &str| judged(&along_main(runs)).score;
    assert!(score("P P P P P P FP FP") > score("FP FP P P P P P P"));
    assert!(score(&"FP P ".repeat(10)) > score("FP P"));
}

#[test]
fn a_test_is_ready_after_a_streak_that_its_old_rate_would_not_give() {
    let is_ready = |before: &str, passes: usize| {
        let history = along_main(&format!("{before} {}", "P ".repeat(passes)));
        history.quarantine(Entry { test: "a::t".into(), ..Entry::default() }, Rewrite::Replace).unwrap();
        history.quarantined().unwrap()[0].ready
    };
    // At one in ten, 28 passes happen 5.2% of the time and 29 happen 4.7%.
    let one_in_ten = format!("{}FP ", "P ".repeat(9)).repeat(3);
    assert_eq!([is_ready(&one_in_ten, 28), is_ready(&one_in_ten, 29)], [false, true]);
    assert_eq!([is_ready("FP FP", 9), is_ready("FP FP", 10)], [false, true]);
}
