//! A project's runs in memory, oldest commit first: one bit for each pass, and a few numbers for each failure.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use jiff::Timestamp;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::{Commit, Context};

/// When this share of a run's tests fail, or of a large shard's, a machine or a service is broken.
const OUTAGE_SHARE: f64 = 0.75;
const LARGE_SHARD: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Origin {
    #[serde(flatten)]
    pub context: Context,
    pub errors: Vec<String>,
}

/// A test that failed at least once in a part.
#[derive(Clone, Copy, Debug)]
pub struct Failed {
    pub test: u32,
    pub failures: u32,
    pub passes: u32,
    /// Spent in the attempts that failed.
    pub millis: u32,
    pub passed_at_last: bool,
}

pub struct Part {
    pub id: i64,
    pub run: i64,
    pub context: Context,
    pub errors: Vec<String>,
    pub passed: RoaringBitmap,
    pub skipped: RoaringBitmap,
    /// Sorted by test.
    pub failed: Vec<Failed>,
    pub is_outage: bool,
    /// The commit's place in the ledger's order. A run without a commit has a place of its own.
    pub position: usize,
    /// An index into the ledger's `environments`.
    pub environment: usize,
    /// An index into the ledger's `twins`.
    pub code: usize,
}

pub struct Ledger {
    /// By number.
    pub tests: Vec<String>,
    pub parts: Vec<Part>,
    pub environments: Vec<String>,
    /// The parts that tested the same code in the same environment.
    pub twins: Vec<Vec<usize>>,
    pub trunk: String,
    commits: HashMap<String, Commit>,
}

impl Part {
    pub fn new(
        id: i64,
        run: i64,
        origin: Origin,
        passed: RoaringBitmap,
        skipped: RoaringBitmap,
        failed: Vec<Failed>,
    ) -> Self {
        let Origin { context, errors } = origin;
        Self {
            id,
            run,
            context,
            errors,
            passed,
            skipped,
            failed,
            is_outage: false,
            position: 0,
            environment: 0,
            code: 0,
        }
    }

    pub fn failure_of(&self, test: u32) -> Option<&Failed> {
        self.failed.binary_search_by_key(&test, |failed| failed.test).ok().map(|place| &self.failed[place])
    }

    /// Someone's working tree says nothing about its commit. A CI job's own changes are the same every time.
    pub fn speaks_for_its_commit(&self) -> bool {
        self.context.edits.is_empty() || !self.context.service.is_empty()
    }

    fn commit_key(&self) -> String {
        if self.context.commit.is_empty() { format!("run {}", self.run) } else { self.context.commit.clone() }
    }
}

impl Ledger {
    pub fn new(tests: Vec<String>, mut parts: Vec<Part>, commits: Vec<Commit>) -> Self {
        let commits: HashMap<_, _> = commits.into_iter().map(|commit| (commit.id.clone(), commit)).collect();
        spell_out_commits(&mut parts);
        let positions = order(&parts, &commits);
        parts
            .iter_mut()
            .for_each(|part| part.position = positions.get(&part.commit_key()).copied().unwrap_or_default());
        parts.sort_by_key(|part| (part.position, part.context.at, part.id));

        mark_outages(&mut parts);

        let mut environments: Vec<_> = parts.iter().map(|part| part.context.environment.clone()).collect();
        environments.sort();
        environments.dedup();
        // An upload from a machine without the repository knows the commit, but not its tree.
        let with_trees = parts.iter().filter(|part| !part.context.tree.is_empty());
        let trees: HashMap<_, _> = with_trees.map(|part| (part.commit_key(), part.context.tree.clone())).collect();
        let (mut codes, mut twins) = (HashMap::new(), Vec::<Vec<usize>>::new());
        for (place, part) in parts.iter_mut().enumerate() {
            part.environment = environments.binary_search(&part.context.environment).unwrap_or_default();
            let tree = Some(part.context.tree.clone())
                .filter(|tree| !tree.is_empty())
                .or_else(|| trees.get(&part.commit_key()).cloned());
            part.code = *codes
                .entry((tree.unwrap_or_else(|| part.commit_key()), part.context.edits.clone(), part.environment))
                .or_insert(twins.len());
            twins.resize_with(twins.len().max(part.code + 1), Vec::new);
            twins[part.code].push(place);
        }
        Self { tests, trunk: trunk(&parts), parts, environments, twins, commits }
    }

    /// Whether commits that no run has tested may lie between these two.
    pub fn has_gap(&self, earlier: &str, later: &str) -> bool {
        self.commits.get(later).is_some_and(|commit| !commit.parents.iter().any(|parent| parent == earlier))
    }
}

/// Where git did not know a commit, one upload may have had its whole id and another only the start of it.
fn spell_out_commits(parts: &mut [Part]) {
    let whole: BTreeSet<_> =
        parts.iter().map(|part| &part.context.commit).filter(|id| id.len() >= 40).cloned().collect();
    for commit in parts.iter_mut().map(|part| &mut part.context.commit).filter(|id| (7..40).contains(&id.len())) {
        if let Some(id) = whole.range(commit.clone()..).next().filter(|id| id.starts_with(commit.as_str())) {
            commit.clone_from(id);
        }
    }
}

fn mark_outages(parts: &mut [Part]) {
    let counts = |part: &Part| {
        (part.failed.iter().filter(|it| !it.passed_at_last).count(), part.passed.len() as usize + part.failed.len())
    };
    // In a handful of tests, only all of them failing says anything.
    let is_outage = |(failed, total): (usize, usize)| {
        failed >= 3 && failed == total || failed >= 5 && failed as f64 >= OUTAGE_SHARE * total as f64
    };
    let mut runs: HashMap<i64, (usize, usize)> = HashMap::new();
    for part in parts.iter() {
        let (run, (failed, total)) = (runs.entry(part.run).or_default(), counts(part));
        *run = (run.0 + failed, run.1 + total);
    }
    for part in parts {
        part.is_outage = is_outage(runs[&part.run]) || counts(part).1 >= LARGE_SHARD && is_outage(counts(part));
    }
}

/// Parents before their children. Where git says nothing, by the commit's time, or else its first run's.
fn order(parts: &[Part], commits: &HashMap<String, Commit>) -> HashMap<String, usize> {
    let mut first_runs: HashMap<String, (Timestamp, i64)> =
        commits.keys().map(|id| (id.clone(), (Timestamp::MIN, 0))).collect();
    let mut seen = HashMap::new();
    for part in parts {
        let run = (part.context.at, part.id);
        seen.entry(part.commit_key()).and_modify(|first| *first = run.min(*first)).or_insert(run);
    }
    first_runs.extend(seen);

    let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut waiting_for: HashMap<&str, usize> = HashMap::new();
    for commit in commits.values() {
        for parent in commit.parents.iter().filter(|parent| first_runs.contains_key(*parent)) {
            children.entry(parent).or_default().push(&commit.id);
            *waiting_for.entry(&commit.id).or_default() += 1;
        }
    }
    let ranked = |id| Reverse((commits.get(id).map_or(first_runs[id].0, |commit| commit.at), first_runs[id], id));
    let mut ready: BinaryHeap<_> =
        first_runs.keys().map(String::as_str).filter(|id| !waiting_for.contains_key(id)).map(ranked).collect();
    let mut positions = HashMap::new();
    while let Some(Reverse((_, _, id))) = ready.pop() {
        positions.insert(id.to_owned(), positions.len());
        for &child in children.get(id).into_iter().flatten() {
            if *waiting_for.entry(child).and_modify(|count| *count -= 1).or_default() == 0 {
                ready.push(ranked(child));
            }
        }
    }
    positions
}

/// The branch that CI or git calls the default, else one with a usual name, else the busiest.
fn trunk(parts: &[Part]) -> String {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    parts.iter().for_each(|part| *counts.entry(&part.context.branch).or_default() += 1);
    let stated = parts.iter().rev().map(|part| part.context.trunk.as_str()).filter(|trunk| !trunk.is_empty());
    let named = stated.chain(["main", "master", "trunk"]).find(|name| counts.contains_key(name));
    named
        .or_else(|| counts.iter().max_by_key(|(name, count)| (**count, **name)).map(|(name, _)| *name))
        .unwrap_or_default()
        .into()
}
