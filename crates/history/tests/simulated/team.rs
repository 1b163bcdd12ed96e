//! A team's CI with all situations at once, whose uploads arrive in any order.

use flakelab_history::views::Status;
use flakelab_history::{Commit, Context, Filter, History, Upload};
use jiff::Timestamp;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{history, upload};

const COMMITS: usize = 80;
const TESTS: usize = 150;
/// The environment `old` ends here.
const RETIREMENT: usize = 50;
const SHARD: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Job {
    /// Two cells share this environment's name in some histories.
    Linux(usize),
    Mac,
    Old,
    Feature,
    /// A commit that was later dropped from main.
    Dropped,
    Detached,
    Edited,
}

/// How a test is broken over a range of commits, in some jobs.
#[derive(Clone, Copy)]
enum Fault {
    None,
    Since(usize),
    FixedAfter(usize, usize),
    In(Job),
    InOneCellSince(usize),
    /// It is broken or flaky, and then deleted or skipped.
    Removed {
        at: usize,
        is_skipped: bool,
    },
}

#[derive(Clone, Copy)]
struct Test {
    rate: f64,
    is_flaky_on_mac_only: bool,
    fault: Fault,
    /// How the fault fails it: as its flakes do, or in a new way.
    letter: char,
}

impl Test {
    fn pick(rng: &mut ChaCha8Rng) -> Self {
        let sound = Self { rate: 0.0, is_flaky_on_mac_only: false, fault: Fault::None, letter: 'I' };
        let rate = rng.random_range(0.08..0.5);
        let fixed = Fault::FixedAfter(rng.random_range(2..COMMITS - 12), rng.random_range(1..10));
        let removed = Fault::Removed { at: rng.random_range(20..COMMITS - 5), is_skipped: rng.random() };
        let elsewhere = [Job::Mac, Job::Linux(1), Job::Feature, Job::Dropped, Job::Detached, Job::Edited];
        match rng.random_range(0..20) {
            0 | 1 => Self { rate, is_flaky_on_mac_only: rng.random_bool(0.3), ..sound },
            2 => Self { rate, fault: fixed, ..sound },
            3 => Self { fault: Fault::Since(rng.random_range(10..COMMITS - 3)), ..sound },
            4 => Self { rate: 0.15, fault: Fault::Since(rng.random_range(10..COMMITS - 8)), letter: 'F', ..sound },
            5 => Self { rate, fault: Fault::Since(rng.random_range(COMMITS - 5..COMMITS - 2)), ..sound },
            6 => Self { fault: Fault::InOneCellSince(rng.random_range(10..COMMITS - 3)), ..sound },
            7 => Self { fault: fixed, ..sound },
            8 => Self { rate: [0.0, rate][rng.random_range(0..2)], fault: removed, ..sound },
            9 => Self { fault: Fault::In(Job::Old), ..sound },
            10..13 => Self { fault: Fault::In(elsewhere[rng.random_range(0..elsewhere.len())]), ..sound },
            _ => sound,
        }
    }

    fn status(self) -> Status {
        match self.fault {
            Fault::Since(_) | Fault::InOneCellSince(_) => Status::Regressed,
            Fault::Removed { .. } => Status::Stable,
            _ if self.rate > 0.0 => Status::Flaky,
            _ => Status::Stable,
        }
    }

    /// None if it is not there.
    fn run(self, commit: usize, job: Job, attempts: usize, rng: &mut ChaCha8Rng) -> Option<String> {
        let is_broken = match self.fault {
            Fault::None => false,
            Fault::Since(start) => commit >= start,
            Fault::FixedAfter(start, commits) => (start..start + commits).contains(&commit),
            Fault::In(Job::Old) => job == Job::Old && commit >= RETIREMENT - 5,
            Fault::In(own) => job == own,
            Fault::InOneCellSince(start) => job == Job::Linux(0) && commit >= start,
            Fault::Removed { at, is_skipped } if commit >= at => return is_skipped.then(|| "S".into()),
            Fault::Removed { at, .. } => self.rate == 0.0 && commit + 4 >= at,
        };
        if is_broken {
            return Some(self.letter.to_string().repeat(attempts));
        }
        let rate = if self.is_flaky_on_mac_only && job != Job::Mac { 0.0 } else { self.rate };
        let failures = (0..attempts).take_while(|_| rng.random_bool(rate)).count();
        Some("F".repeat(failures) + if failures < attempts { "P" } else { "" })
    }
}

fn upload_of(commit: usize, job: Job, run_id: usize, tests: Vec<(String, String)>) -> Upload {
    let (branch, environment) = match job {
        Job::Mac => ("main", "mac"),
        Job::Old => ("main", "old"),
        Job::Feature => ("feature", "linux"),
        Job::Detached => (Context::DETACHED, "linux"),
        _ => ("main", "linux"),
    };
    let mut upload = upload(commit, branch, environment, run_id, tests);
    let Upload { context, commits, reports, .. } = &mut upload;
    let is_aside = matches!(job, Job::Feature | Job::Dropped | Job::Detached);
    if job == Job::Dropped {
        context.commit = format!("dropped{commit}");
    }
    context.edits = if job == Job::Edited { run_id.to_string() } else { String::new() };
    reports[0].digest = format!("{} {}", job == Job::Linux(1), reports[0].results.len());
    let parent = commit.checked_sub(usize::from(!is_aside)).map(|parent| format!("main{parent}"));
    let at = Timestamp::from_second(commit as i64 * 1000 + i64::from(is_aside)).unwrap();
    commits.push(Commit { id: context.commit.clone(), parents: parent.into_iter().collect(), at });
    upload
}

/// Each test's true status, with the one that it is given.
fn simulate(seed: u64) -> Vec<(Status, Status)> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut tests: Vec<_> = (0..TESTS).map(|_| Test::pick(rng)).collect();
    let fault = if seed.is_multiple_of(4) { Fault::Since(COMMITS - 7) } else { Fault::None };
    tests.extend([Test { rate: 0.0, is_flaky_on_mac_only: false, fault, letter: 'I' }; SHARD]);
    let (attempts, chance_of_a_rerun) = (1 + seed as usize % 3, [0.0, 0.3][seed as usize % 2]);
    let cells: &[_] = if seed % 4 < 2 { &[Job::Linux(0), Job::Linux(1)] } else { &[Job::Linux(0)] };
    let mut uploads = Vec::new();
    for commit in 0..COMMITS {
        let mut runs = vec![cells, &[Job::Mac]];
        runs.extend((commit < RETIREMENT).then_some(&[Job::Old][..]));
        let aside: [&[Job]; 4] = [&[Job::Feature], &[Job::Detached], &[Job::Edited], &[Job::Dropped]];
        runs.extend(
            aside.into_iter().filter(|&it| rng.random_bool(0.2) && (it != [Job::Dropped] || commit + 1 < COMMITS)),
        );
        for jobs in runs {
            for _ in 0..1 + usize::from(rng.random_bool(chance_of_a_rerun)) {
                let (run_id, outage) = (uploads.len(), if rng.random_bool(0.03) { 0.97 } else { 0.0 });
                for (&job, shard) in jobs.iter().flat_map(|job| [(job, 0..TESTS), (job, TESTS..TESTS + SHARD)]) {
                    let result = |nth: usize| {
                        let own = tests[nth].run(commit, job, attempts, rng)?;
                        Some((
                            format!("a::{nth}"),
                            if own != "S" && rng.random_bool(outage) { "F".repeat(attempts) } else { own },
                        ))
                    };
                    uploads.push(upload_of(commit, job, run_id, shard.filter_map(result).collect()));
                }
            }
        }
    }
    uploads.shuffle(rng);
    let history = history();
    uploads.iter().for_each(|upload| assert_eq!(history.record(upload).unwrap().duplicates, 0));
    let ranked = history.rank(&Filter { all: true, ..Filter::default() }).unwrap().tests.into_iter();
    ranked.map(|test| (tests[test.test[3..].parse::<usize>().unwrap()].status(), test.status)).collect()
}

#[test]
fn precision_and_recall_are_at_least_98_percent() {
    let pairs: Vec<_> = (0..12).flat_map(simulate).collect();
    for status in [Status::Flaky, Status::Regressed] {
        let count = |is_it: &dyn Fn(&(Status, Status)) -> bool| pairs.iter().filter(|pair| is_it(pair)).count() as f64;
        let (right, truly) = (count(&|pair| *pair == (status, status)), count(&|pair| pair.0 == status));
        let (precision, recall) = (right / count(&|pair| pair.1 == status), right / truly);
        println!("{status}: precision {precision:.3}, recall {recall:.3}, {truly} of {} tests", pairs.len());
        assert!(precision >= 0.98 && recall >= 0.98, "{status}: precision {precision}, recall {recall}");
    }
}
