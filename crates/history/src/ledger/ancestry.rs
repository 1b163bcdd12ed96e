//! The order of commits, and which of them the main branch has now.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use jiff::Timestamp;

use super::Part;
use crate::{Commit, Context};

pub struct Ancestry {
    commits: HashMap<String, Commit>,
    positions: HashMap<String, usize>,
}

fn key(part: &Part) -> String {
    if part.context.commit.is_empty() { format!("run {}", part.run) } else { part.context.commit.clone() }
}

impl Ancestry {
    pub fn new(commits: Vec<Commit>, parts: &[Part]) -> Self {
        let commits = commits.into_iter().map(|commit| (commit.id.clone(), commit)).collect();
        Self { positions: order(parts, &commits), commits }
    }

    pub fn position(&self, part: &Part) -> usize {
        self.positions.get(&key(part)).copied().unwrap_or_default()
    }

    pub fn parents(&self, commit: &str) -> Option<&[String]> {
        Some(&self.commits.get(commit)?.parents)
    }

    /// `parts` are in the ledger's order. Where git has said nothing, a run without a branch is taken to be of `trunk`.
    pub fn mark_trunk(&self, parts: &mut [Part], trunk: &str) {
        let claims = |Part { context, .. }: &&Part| {
            context.branch == trunk || context.branch.is_empty() && !self.commits.contains_key(&context.commit)
        };
        let claimed: Vec<_> = parts.iter().filter(claims).collect();
        let heads = tip(&claimed).into_iter().chain(claimed.iter().rev().copied());
        let kept = self.kept(heads.map(|part| part.context.commit.as_str()));
        let is_kept = |Part { context, .. }: &Part| {
            (context.branch == trunk || context.branch.is_empty()) && kept.contains(context.commit.as_str())
        };
        let marks: Vec<_> = parts.iter().map(is_kept).collect();
        parts.iter_mut().zip(marks).for_each(|(part, is_kept)| part.is_on_trunk = is_kept);
    }

    /// The first head and its ancestors. Shallow clones leave gaps in those, so each further head is kept too, unless
    /// it is seen to fork from the line of an earlier one. Then it has been dropped from the branch.
    fn kept<'a>(&'a self, heads: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
        let line_of = |head| std::iter::successors(Some(head), |&id| Some(self.parents(id)?.first()?.as_str()));
        let (mut kept, mut line) = (HashSet::new(), HashSet::new());
        for head in heads {
            // An upload can state a circle of parents.
            let own = || line_of(head).take(self.commits.len() + 1);
            if kept.contains(head) || own().any(|id| line.contains(id)) {
                continue;
            }
            line.extend(own());
            let mut open = vec![head];
            while let Some(id) = open.pop() {
                if kept.insert(id) {
                    open.extend(self.parents(id).into_iter().flatten().map(String::as_str));
                }
            }
        }
        kept
    }
}

/// The newest commit, unless a later run says that the branch has been moved away from it.
fn tip<'p>(branch: &[&'p Part]) -> Option<&'p Part> {
    let time = |part: &Part| (part.context.at, part.id);
    let mut tip = *branch.last()?;
    while let Some(moved) = branch
        .iter()
        .filter(|part| time(part) > time(tip) && part.context.former_tips.contains(&tip.context.commit))
        .map(|part| time(part))
        .min()
    {
        tip = branch.iter().rfind(|part| time(part) >= moved)?;
    }
    Some(tip)
}

/// Parents before their children. Where git says nothing, by the commit's time, or else its first run's.
fn order(parts: &[Part], commits: &HashMap<String, Commit>) -> HashMap<String, usize> {
    let mut first_runs: HashMap<String, (Timestamp, i64)> =
        commits.keys().map(|id| (id.clone(), (Timestamp::MIN, 0))).collect();
    let mut seen = HashMap::new();
    for part in parts {
        let run = (part.context.at, part.id);
        seen.entry(key(part)).and_modify(|first| *first = run.min(*first)).or_insert(run);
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
pub fn trunk(parts: &[Part]) -> String {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for part in parts.iter().filter(|part| part.context.branch != Context::DETACHED) {
        *counts.entry(&part.context.branch).or_default() += 1;
    }
    let stating = parts.iter().filter(|part| !part.context.trunk.is_empty());
    // A clone's idea of the default is as old as the clone.
    let stated = stating.max_by_key(|part| (!part.context.service.is_empty(), part.context.at, part.id));
    let usual = || Context::USUAL_TRUNKS.into_iter().find(|name| counts.contains_key(name));
    let busiest = || counts.iter().max_by_key(|(name, count)| (**count, **name)).map(|(name, _)| *name);
    stated.map(|part| part.context.trunk.as_str()).or_else(usual).or_else(busiest).unwrap_or_default().into()
}
