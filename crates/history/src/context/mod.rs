//! Works out where a run came from: from what the user gave, else from the CI service, else from git.

mod change;
mod ci;
mod codeowners;
mod fingerprint;
mod git;
mod loose_files;
mod owners;
mod test_files;

use jiff::Timestamp;

pub use self::change::{Base, ChangedFile};
pub use self::fingerprint::fingerprint;
pub use self::git::Repository;
pub use self::loose_files::LooseFiles;
pub use self::owners::Owners;
pub use self::test_files::TestFiles;
use crate::{Commit, Context};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_pull_request() -> bool {
    ci::detect(&variable).is_pull_request
}

/// `given` has what the flags said. `ran_here` is whether the tests ran in this working tree for certain.
pub fn detect(given: Context, repository: &Repository, ran_here: bool) -> (Context, Vec<Commit>) {
    let build = ci::detect(&variable);
    let mut ci = build.context;
    let head = repository.describe("HEAD");
    let describe = |name: &str| {
        head.clone().filter(|head| name.is_empty() || head.commit.id == name).or_else(|| repository.describe(name))
    };
    // What is checked out counts. But a job that only collects reports may stand in another repository.
    if let Some(head) = head.as_ref().filter(|head| given.commit.is_empty() && !head.commit.id.starts_with(&ci.commit))
        && (ran_here || build.is_indirect || head.commit.parents.contains(&ci.commit) || describe(&ci.commit).is_some())
    {
        (ci.commit, ci.former_tips) = Default::default();
        if !build.is_pull_request {
            ci.branch = build.trigger.filter(|(commit, _)| *commit == head.commit.id).unwrap_or_default().1;
        }
    }

    let first = |one: String, other: String| if one.is_empty() { other } else { one };
    let sees_edits = ran_here || given.commit.is_empty();
    let named = first(given.commit, ci.commit);
    let tested = describe(&named);
    let commit = tested.as_ref().map_or(named, |tested| tested.commit.id.clone());
    let is_checked_out = head.as_ref().is_some_and(|head| head.commit.id == commit);
    let trunk = if ci.trunk.is_empty() && head.is_some() { repository.trunk() } else { ci.trunk };
    let mut branch = first(given.branch, ci.branch);
    if branch.is_empty() && tested.is_some() {
        let is_unknown_ci = ci.service.is_empty() && variable("CI").is_some();
        branch = repository.branch_of(&commit, is_checked_out, &trunk, is_unknown_ci);
    }

    let may_be_trunk = trunk.is_empty() || branch == trunk;
    let is_local = ci.service.is_empty() && is_checked_out;
    let (ancestry, mut former_tips, edits) = std::thread::scope(|scope| {
        let edits = scope.spawn(|| if is_checked_out && sees_edits { repository.edits() } else { String::new() });
        let ancestry = tested.as_ref().map(|tested| repository.ancestry(tested.commit.clone())).unwrap_or_default();
        let former_tips = if is_local && may_be_trunk { repository.former_tips(&branch) } else { ci.former_tips };
        (ancestry, former_tips, edits.join().unwrap_or_default())
    });
    former_tips.retain(|tip| ancestry.iter().all(|ancestor| ancestor.id != *tip));
    let context = Context {
        tree: tested.map(|it| it.tree).unwrap_or_default(),
        edits,
        run_id: first(given.run_id, ci.run_id),
        shard: first(given.shard, ci.shard),
        environment: given.environment,
        at: if given.at == Timestamp::default() { Timestamp::now() } else { given.at },
        commit,
        branch,
        former_tips,
        trunk,
        ..ci
    };
    (context, ancestry)
}
