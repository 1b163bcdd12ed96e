//! Works out where a run came from: from what the user gave, else from the CI service, else from git.

mod ci;
mod fingerprint;
mod git;

use jiff::Timestamp;

pub use self::fingerprint::fingerprint;
pub use self::git::Repository;
use crate::{Commit, Context};

/// `given` has what the flags said. `ran_here` is whether the tests ran in this working tree for certain.
pub fn detect(given: Context, repository: &Repository, ran_here: bool) -> (Context, Vec<Commit>) {
    let ci = ci::detect(&|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let first =
        |choices: [&String; 2]| choices.into_iter().find(|choice| !choice.is_empty()).cloned().unwrap_or_default();
    let named = first([&given.commit, &ci.commit]);
    let head = repository.describe("HEAD");
    let tested = if named.is_empty() { head.clone() } else { repository.describe(&named) };
    let commit = tested.as_ref().map_or(named, |tested| tested.commit.id.clone());

    // Some services name a pull request's own commit, and test it merged into its target.
    let is_merged_in = |head: &&git::Described| {
        given.commit.is_empty() && head.commit.parents.contains(&commit) && head.commit.parents.len() > 1
    };
    let checked_out = head.as_ref().filter(|head| head.commit.id == commit || is_merged_in(head));
    let mut branch = first([&given.branch, &ci.branch]);
    if branch.is_empty() && checked_out.is_some() {
        branch = repository.branch();
    }
    let context = Context {
        tree: checked_out.or(tested.as_ref()).map(|it| it.tree.clone()).unwrap_or_default(),
        edits: if checked_out.is_some() && (ran_here || given.commit.is_empty()) {
            repository.edits()
        } else {
            String::new()
        },
        trunk: if ci.trunk.is_empty() && head.is_some() { repository.trunk() } else { ci.trunk },
        run_id: first([&given.run_id, &ci.run_id]),
        shard: first([&given.shard, &ci.shard]),
        service: ci.service,
        environment: given.environment,
        at: if given.at == Timestamp::default() { Timestamp::now() } else { given.at },
        commit,
        branch,
    };
    (context, tested.map(|tested| repository.ancestry(tested.commit)).unwrap_or_default())
}
