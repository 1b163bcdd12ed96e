//! One small history for each situation that a team's CI brings about.

use flakelab_history::quarantine::{Entry, today};
use flakelab_history::views::{Label, Status};
use flakelab_history::{Filter, History, Local, Pages, Rewrite, Upload};

use crate::{along_main, history, judged, upload};

/// `tests` is like `t=FP u=P`.
fn run(commit: usize, branch: &str, environment: &str, run_id: usize, tests: &str) -> Upload {
    let test = |word: &str| word.split_once('=').map(|(name, attempts)| (format!("a::{name}"), attempts.into()));
    let mut upload = upload(commit, branch, environment, run_id, tests.split_whitespace().filter_map(test).collect());
    upload.reports[0].digest = tests.into();
    upload
}

fn recorded(uploads: impl IntoIterator<Item = Upload>) -> Local {
    let history = history();
    uploads.into_iter().for_each(|upload| assert_eq!(history.record(&upload).unwrap().duplicates, 0));
    history
}

/// So many commits of each kind, one after the other. `|` divides the jobs of one run.
fn stages(stages: &[(usize, &str, &str)]) -> Local {
    let commits = stages.iter().flat_map(|&(count, environment, jobs)| vec![(environment, jobs); count]).enumerate();
    let jobs = commits.flat_map(|(commit, (environment, jobs))| {
        jobs.split('|').enumerate().map(move |(nth, tests)| {
            let mut upload = run(commit, "main", environment, commit, tests);
            upload.context.shard = nth.to_string();
            upload
        })
    });
    recorded(jobs)
}

fn many(prefix: &str, count: usize, attempts: &str) -> String {
    (0..count).map(|nth| format!("{prefix}{nth}={attempts} ")).collect()
}

#[test]
fn a_break_with_a_new_signature_is_never_counted_as_flakes() {
    for broken in ["I", "I I", "I I I I"] {
        let test = judged(&along_main(&format!("{} {broken} P P", "P FP ".repeat(10))));
        assert_eq!((test.status, test.flaky_runs), (Status::Flaky, 10), "{broken}");
    }
}

#[test]
fn only_what_the_main_line_still_runs_is_listed() {
    let broken = [(5, "", "t=P u=P"), (2, "", "t=F u=P")];
    for (later, label) in [
        ((3, "", "renamed=P u=P"), Label::Gone),
        ((3, "", "t=S u=P"), Label::Gone),
        ((10, "py313", "u=P"), Label::Gone),
        ((10, "py313", "t=P u=P"), Label::Stable),
        ((2, "", "u=P"), Label::Regressed),
        ((9, "", "other=P"), Label::Regressed),
    ] {
        assert_eq!(judged(&stages(&[&broken[..], &[later]].concat())).label, label, "{later:?}");
    }
    let night = |result| [(1, "", result), (15, "", "u=P")];
    let nightly = [night("t=P u=P"), night("t=P u=P"), night("t=P u=P"), night("t=F u=P"), night("t=F u=P")];
    assert_eq!(judged(&stages(&nightly.concat())).label, Label::Regressed);
}

#[test]
fn cells_without_names_are_told_apart() {
    let (green, one_red) = ("t=P u=P|t=P u=P|t=P u=P", "t=P u=P|t=F u=P|t=P u=P");
    let always = judged(&stages(&[(8, "", one_red)]));
    assert_eq!((always.label, always.everywhere), (Label::Failing, false));
    let broken = judged(&stages(&[(5, "", green), (2, "", one_red)]));
    assert_eq!((broken.label, broken.since.to_string()), (Label::Regressed, "main5".into()));
    assert_eq!(judged(&stages(&[(3, "", green), (1, "", one_red)].repeat(3))).label, Label::Flaky);

    // Running only the failed job again is evidence, and so is running only the failed tests.
    for (run_id, again, label) in
        [(9, "t=P u=P", Label::Flaky), (9, "t=F u=P", Label::Failing), (0, "t=P", Label::Flaky)]
    {
        let history = stages(&[(1, "", one_red)]);
        history.record(&run(0, "main", "", run_id, again)).unwrap();
        assert_eq!(judged(&history).label, label, "{again}");
    }
}

#[test]
fn a_retried_job_replaces_its_first_try() {
    let job = |name: &str, attempt: &str, tests| {
        let mut upload = run(0, "main", "", 7, tests);
        (upload.context.job, upload.context.attempt, upload.context.shard) =
            (name.into(), attempt.into(), attempt.into());
        upload
    };
    let history = recorded([job("unit", "1", "t=F u=P"), job("e2e", "2", "v=P"), job("unit", "3", "t=P u=P")]);
    let run = history.run(1, Pages::default()).unwrap().summary;
    assert_eq!((run.passed, run.retried, run.failed, run.shards), (2, 1, 0, 2));
    assert_eq!(judged(&history).label, Label::Flaky);

    let cells = recorded([job("py38", "1", "t=F u=P"), job("py313", "2", "t=P u=P"), job("py313", "3", "t=P u=P")]);
    assert_eq!(judged(&cells).label, Label::Failing);
}

#[test]
fn an_outage_that_lasts_is_a_regression() {
    let [green, red] = ["P", "F"].map(|result| format!("t={result} {}|{}", many("s", 24, result), many("o", 100, "P")));
    for (commits, regressed, outages) in [(2, 0, 2), (7, 25, 0)] {
        let ranking = stages(&[(5, "", &green), (commits, "", &red)]).rank(&Filter::default()).unwrap();
        assert_eq!((ranking.labelled(Label::Regressed).len(), ranking.outages), (regressed, outages));
    }
}

#[test]
fn a_regression_outlasts_the_window_of_uploads() {
    let test = judged(&stages(&[(4, "", "t=P"), (10_010, "", "t=F")]));
    assert_eq!((test.label, test.since.to_string()), (Label::Regressed, "main4".into()));
}

#[test]
fn each_environment_has_its_own_first_bad_commit_unless_one_may_have_broken_both() {
    let history = |linux: &str, mac: &str| {
        let runs = |environment, results: &str| -> Vec<_> {
            let tested = results.chars().enumerate().filter(|&(_, result)| result != '-');
            tested.map(|(commit, result)| run(commit, "main", environment, commit, &format!("t={result}"))).collect()
        };
        judged(&recorded([runs("linux", linux), runs("mac", mac)].concat()))
    };
    let apart = history("PPPPFFFF", "PPPPPPFF");
    assert_eq!((apart.place(), apart.everywhere), ("on linux since main4; on mac since main6".into(), false));
    let together = history("PPPPPFFF", "PPPP--FF");
    assert_eq!((together.place(), together.since.to_string()), ("everywhere".into(), "main5".into()));
    assert_eq!(history("PPPPPPPP", "PPPP--FF").since.to_string(), "main3..main6");
}

#[test]
fn only_the_main_line_makes_a_test_ready() {
    let history = along_main("P FP P F");
    (4..20).for_each(|commit| _ = history.record(&run(commit, "fix", "", commit, "t=P")).unwrap());
    history.quarantine(Entry { test: "a::t".into(), ..Entry::default() }, Rewrite::Replace).unwrap();
    assert!(!history.quarantined().unwrap()[0].ready);
    assert_eq!(history.rank(&Filter { branch: Some("fix".into()), ..Filter::default() }).unwrap().runs, 16);

    let expired = Entry { test: "a::t".into(), expires: today().yesterday().ok(), ..Entry::default() };
    for (runs, flags) in [("P ".repeat(12), vec!["expired"]), ("P P P F F".into(), vec!["expired", "regressed"])] {
        let history = along_main(&runs);
        history.swap_entry("a::t", None, Some(expired.clone())).unwrap();
        assert_eq!(history.quarantined().unwrap()[0].flags(), flags);
    }
}

#[test]
fn a_case_that_was_removed_does_not_keep_its_function_in_quarantine() {
    let tests =
        |cases: &[(&str, &str)]| cases.iter().map(|&(case, it)| (format!("t.py::f[{case}]"), it.into())).collect();
    let early = (0..2).map(|commit| upload(commit, "main", "", 0, tests(&[("a", "P"), ("b", "FP")])));
    let history = recorded(early.chain((2..14).map(|commit| upload(commit, "main", "", 0, tests(&[("a", "P")])))));
    history.quarantine(Entry { test: "t.py::f".into(), ..Entry::default() }, Rewrite::Replace).unwrap();
    assert!(history.quarantined().unwrap()[0].ready);
}
