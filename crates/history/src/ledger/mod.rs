//! A project's runs in memory, oldest commit first: one bit for each pass, and a few numbers for each failure.

mod ancestry;
mod outages;
mod part;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use self::ancestry::Ancestry;
pub use self::ancestry::trunk;
pub use self::part::{Failed, Origin, Part};
use crate::Commit;
use crate::views::{Choices, Diagnosed};

pub struct Ledger {
    /// By number.
    pub tests: Vec<String>,
    pub parts: Vec<Part>,
    pub environments: Vec<String>,
    pub trunk: String,
    /// The tests that were found to be flaky, and have not been cleared since.
    pub diagnosed: BTreeMap<u32, Diagnosed>,
    /// Of the tests that have failed.
    pub owners: BTreeMap<u32, Vec<String>>,
    pub ancestry: Ancestry,
}

impl Ledger {
    pub fn new(tests: Vec<String>, mut parts: Vec<Part>, commits: Vec<Commit>) -> Self {
        spell_out_commits(&mut parts);
        let ancestry = Ancestry::new(commits, &parts);
        parts.iter_mut().for_each(|part| part.position = ancestry.position(part));
        parts.sort_by_key(|part| (part.position, part.context.at, part.id));

        let environments: BTreeSet<_> = parts.iter().map(|part| &part.context.environment).collect();
        let environments: Vec<_> = environments.into_iter().cloned().collect();
        for part in &mut parts {
            part.environment = environments.binary_search(&part.context.environment).unwrap_or_default();
        }
        number_setups(&mut parts);
        link_retries(&mut parts);
        let trunk = trunk(&parts);
        ancestry.mark_trunk(&mut parts, &trunk);
        outages::mark(&mut parts);
        Self { tests, parts, environments, trunk, ancestry, diagnosed: BTreeMap::new(), owners: BTreeMap::new() }
    }

    pub fn choices(&self) -> Choices {
        let branches: BTreeSet<_> = self.parts.iter().map(|part| &part.context.branch).collect();
        Choices {
            branches: branches.into_iter().filter(|name| !name.is_empty()).cloned().collect(),
            owners: Vec::new(),
            environments: self.environments.iter().filter(|name| !name.is_empty()).cloned().collect(),
        }
    }

    /// None if git has not said what the later commit's parents are.
    pub fn is_parent(&self, earlier: &Part, later: &Part) -> Option<bool> {
        Some(self.ancestry.parents(&later.context.commit)?.contains(&earlier.context.commit))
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

fn number_setups(parts: &mut [Part]) {
    // An upload from a machine without the repository knows the commit, but not its tree.
    let with_trees = parts.iter().filter(|part| !part.context.tree.is_empty());
    let trees: HashMap<_, _> = with_trees.map(|part| (part.position, part.context.tree.as_str())).collect();
    let setups = numbered(parts.iter().map(|Part { context, position, environment, .. }| {
        let own = Some(context.tree.as_str()).filter(|tree| !tree.is_empty());
        let code = own.or_else(|| trees.get(position).copied()).ok_or(position);
        (code, &context.edits, &context.data, environment, &context.job)
    }));
    for (place, first) in setups.into_iter().enumerate() {
        parts[place].setup = first;
        if first != place {
            (parts[first].has_twins, parts[place].has_twins) = (true, true);
        }
    }
}

/// For each key, the place of the first that equals it.
fn numbered<K: Eq + Hash>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    keys.enumerate().map(|(place, key)| *numbers.entry(key).or_insert(place)).collect()
}

fn link_retries(parts: &mut [Part]) {
    for parts in parts.chunk_by_mut(|one, next| one.position == next.position).filter(|commit| commit.len() > 1) {
        let mut places: Vec<_> = (0..parts.len()).collect();
        places.sort_by_key(|&place| (parts[place].run, parts[place].turn()));
        for places in places.chunk_by(|&one, &next| parts[one].run == parts[next].run).collect::<Vec<_>>() {
            for (nth, &later) in places.iter().enumerate() {
                let earlier = places[..nth].iter().find(|&&earlier| parts[later].retries(&parts[earlier]));
                parts[later].first_try = parts[*earlier.unwrap_or(&later)].first_try;
                parts[later].has_siblings = places.len() > 1;
            }
        }
    }
}
