//! Histories whose true labels are known.
#![allow(clippy::unwrap_used)]

use flakelab_history::quarantine::Entry;
use flakelab_history::views::{Ranked, Status};
use flakelab_history::{Context, Evidence, Filter, History, Local, Store, TestResult, Upload};
use flakelab_reports::{Attempt, Status as Outcome};
use jiff::Timestamp;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const COMMITS: usize = 80;

fn history() -> Local {
    Local::new(Store::open(":memory:").unwrap(), "p", None)
}

/// Each test's attempts are written like `FP`.
fn upload(commit: usize, branch: &str, environment: &str, run_id: usize, tests: Vec<(String, String)>) -> Upload {
    let attempt = |letter| Attempt::new(if letter == 'F' { Outcome::Fail } else { Outcome::Pass }, 10.0, "boom");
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
        ("P P P F".into(), Status::Stable, None),
        ("P P F P P".into(), Status::Stable, None),
        ("P P F F F P P F F F P".into(), Status::Stable, None),
        ("F F F F".into(), Status::Stable, None),
        (format!("FP P FP {}", passes(20)), Status::Flaky, None),
        (format!("FP P FP {}", passes(50)), Status::Stable, None),
    ] {
        let test = judged(&along_main(&runs));
        assert_eq!((test.status, test.since_commit.as_deref()), (status, since), "{runs}");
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
        history.quarantine(Entry { test: "a::t".into(), ..Entry::default() }).unwrap();
        history.quarantined().unwrap()[0].ready
    };
    // At one in ten, 28 passes happen 5.2% of the time and 29 happen 4.7%.
    let one_in_ten = format!("{}FP ", "P ".repeat(9)).repeat(3);
    assert_eq!([is_ready(&one_in_ten, 28), is_ready(&one_in_ten, 29)], [false, true]);
    assert_eq!([is_ready("FP FP", 9), is_ready("FP FP", 10)], [false, true]);
}

#[derive(Clone, Copy)]
enum Kind {
    Steady,
    Flaky { rate: f64, only_on_mac: bool },
    Regressed { at: usize, rate: f64 },
    BrokenAndFixed { at: usize, commits: usize },
    BrokenOnMac,
    BrokenOnBranches,
}

impl Kind {
    fn pick(rng: &mut ChaCha8Rng) -> Self {
        match rng.random_range(0..12) {
            0 | 1 => Self::Flaky { rate: rng.random_range(0.08..0.5), only_on_mac: rng.random_bool(0.3) },
            2 => Self::Regressed { at: rng.random_range(10..COMMITS - 3), rate: 0.0 },
            3 => Self::Regressed { at: rng.random_range(10..COMMITS - 8), rate: 0.15 },
            4 => Self::BrokenAndFixed { at: rng.random_range(2..COMMITS - 12), commits: rng.random_range(1..10) },
            5 => Self::BrokenOnMac,
            6 => Self::BrokenOnBranches,
            _ => Self::Steady,
        }
    }

    fn label(self) -> Status {
        match self {
            Self::Flaky { .. } => Status::Flaky,
            Self::Regressed { .. } => Status::Regressed,
            _ => Status::Stable,
        }
    }

    fn chance_of_failing(self, commit: usize, branch: &str, environment: &str) -> f64 {
        match self {
            Self::Flaky { rate, only_on_mac } if !only_on_mac || environment == "mac" => rate,
            Self::Regressed { at, rate } => {
                if commit >= at {
                    1.0
                } else {
                    rate
                }
            }
            Self::BrokenAndFixed { at, commits } if (at..at + commits).contains(&commit) => 1.0,
            Self::BrokenOnMac if environment == "mac" => 1.0,
            Self::BrokenOnBranches if branch != "main" => 1.0,
            _ => 0.0,
        }
    }
}

#[test]
fn precision_and_recall_are_at_least_95_percent() {
    let mut pairs = Vec::new();
    for seed in 0..12 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let kinds: Vec<_> = (0..150).map(|_| Kind::pick(rng)).collect();
        let (attempts, chance_of_a_rerun) = (1 + seed % 3, [0.0, 0.3][seed as usize % 2]);
        let mut uploads = Vec::new();
        for commit in 0..COMMITS {
            let feature = rng.random_bool(0.3).then_some(("feature", "linux"));
            for (branch, environment) in [("main", "linux"), ("main", "mac")].into_iter().chain(feature) {
                for _ in 0..1 + usize::from(rng.random_bool(chance_of_a_rerun)) {
                    let outage = if rng.random_bool(0.03) { 0.97 } else { 0.0 };
                    let run = |(nth, kind): (usize, &Kind)| {
                        let chance = if rng.random_bool(outage) {
                            1.0
                        } else {
                            kind.chance_of_failing(commit, branch, environment)
                        };
                        let failures = (0..attempts).take_while(|_| rng.random_bool(chance)).count();
                        (
                            format!("a::{nth}"),
                            "F".repeat(failures) + if failures < attempts as usize { "P" } else { "" },
                        )
                    };
                    let tests = kinds.iter().enumerate().map(run).collect();
                    uploads.push(upload(commit, branch, environment, uploads.len(), tests));
                }
            }
        }
        uploads.shuffle(rng);
        let history = history();
        for upload in &uploads {
            history.record(upload).unwrap();
        }
        for test in history.rank(&Filter { all: true, ..Filter::default() }).unwrap().tests {
            pairs.push((kinds[test.test[3..].parse::<usize>().unwrap()].label(), test.status));
        }
    }
    for status in [Status::Flaky, Status::Regressed] {
        let count = |is_it: &dyn Fn(&(Status, Status)) -> bool| pairs.iter().filter(|pair| is_it(pair)).count() as f64;
        let (right, truly) = (count(&|pair| *pair == (status, status)), count(&|pair| pair.0 == status));
        let (precision, recall) = (right / count(&|pair| pair.1 == status), right / truly);
        println!("{status}: precision {precision:.3}, recall {recall:.3}, {truly} of {} tests", pairs.len());
        assert!(precision >= 0.95 && recall >= 0.95, "{status}: precision {precision}, recall {recall}");
    }
}
