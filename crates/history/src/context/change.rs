//! What a branch or pull request changes, committed or not.

use std::ops::RangeInclusive;

use flakelab_common::{UserError, shell};

use super::test_files::{holds, written_name};
use super::{Repository, TestFiles, ci, variable};
use crate::Context;

/// The commit that a change starts from.
pub struct Base<'r> {
    repository: &'r Repository,
    pub commit: String,
}

pub struct ChangedFile {
    /// From the root.
    pub path: String,
    /// As it is now. Where lines were only removed, the two around them.
    pub lines: Vec<RangeInclusive<u32>>,
}

impl<'r> Base<'r> {
    /// Where `HEAD` forked from `named`, or else from the pull request's target or the main branch.
    pub fn find(repository: &'r Repository, named: Option<&str>) -> Result<Self, UserError> {
        let head = repository
            .describe("HEAD")
            .ok_or(UserError::new("--changed needs a git repository with a commit", "Hunt without it."))?;
        let build = ci::detect(&variable);
        let trunk = Some(build.context.trunk).filter(|trunk| !trunk.is_empty()).unwrap_or_else(|| repository.trunk());
        let branches = match named {
            Some(named) => vec![named.to_owned()],
            None if !build.target.is_empty() => vec![build.target],
            None if !trunk.is_empty() => vec![trunk],
            None => Context::USUAL_TRUNKS.map(String::from).into(),
        };
        // A pull request that is merged into its target has that as its first parent, even in a clone of depth 2.
        let is_merged =
            build.is_pull_request && head.commit.parents.len() > 1 && head.commit.id == build.context.commit;
        let is_merged = is_merged && variable("GITHUB_REF").is_some_and(|it| it.ends_with("/merge"));
        let is_a_push_to_it = !build.is_pull_request && branches.contains(&build.context.branch);
        let from_ci = [
            is_merged.then(|| head.commit.parents[0].clone()),
            build.context.former_tips.into_iter().find(|_| is_a_push_to_it),
        ];
        let from_ci: Vec<_> = from_ci.into_iter().flatten().filter(|_| named.is_none()).collect();
        let refs = |branch: &String| {
            if named.is_some() {
                [branch.clone(), format!("origin/{branch}")]
            } else {
                [format!("origin/{branch}"), branch.clone()]
            }
        };
        let candidates = if from_ci.is_empty() {
            branches.iter().flat_map(refs).chain(build.base.filter(|_| named.is_none())).collect()
        } else {
            from_ci
        };
        let fork = |name: &String| repository.git(&["merge-base", &repository.describe(name)?.commit.id, "HEAD"]);
        if let Some(commit) = candidates.iter().find_map(fork) {
            return Ok(Self { repository, commit });
        }
        let (wanted, branch) = (&branches[0], branches[0].trim_start_matches("origin/"));
        Err(match repository.git(&["rev-parse", "--is-shallow-repository"]).as_deref() {
            Some("true") => UserError::new(
                format!("this clone is shallow, and lacks the commit at which the change forks from {wanted}"),
                format!(
                    "Run: git fetch --unshallow origin {}\n\
                     In GitHub Actions, give actions/checkout `fetch-depth: 0`. In GitLab, set GIT_DEPTH to 0.",
                    shell::quote(&format!("+refs/heads/{branch}:refs/remotes/origin/{branch}"))
                ),
            ),
            _ => UserError::new(
                format!("git knows no commit that HEAD has in common with {wanted}"),
                "Fetch that branch, or name another, as in --changed=origin/develop.",
            ),
        })
    }

    /// With those that have been deleted, and those that git does not track yet.
    pub fn changed_files(&self) -> Result<Vec<ChangedFile>, UserError> {
        // A diff that git could not make must not pass for an empty one.
        let git = |arguments: &[&str]| {
            let next_step = format!("Make this work first: git diff {}", self.commit);
            self.repository
                .git(arguments)
                .ok_or(UserError::new("git cannot compare the checkout with its base", next_step))
        };
        let plainly = ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames"];
        let diff = |more: &[&str]| git(&[&plainly[..], &[&self.commit], more].concat());
        let changed = |path: &str| {
            Ok(ChangedFile {
                path: path.into(),
                lines: diff(&["--unified=0", "--", path])?.lines().filter_map(hunk).collect(),
            })
        };
        let new = |path: &str| Ok(ChangedFile { path: path.into(), lines: vec![1..=u32::MAX] });
        let added = diff(&["--name-only", "-z", "--diff-filter=A"])?
            + &git(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let others = diff(&["--name-only", "-z", "--diff-filter=a"])?;
        others.split_terminator('\0').map(changed).chain(added.split_terminator('\0').map(new)).collect()
    }

    /// None if it did not exist.
    pub fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.repository.output(&["cat-file", "--filters", &format!("{}:{path}", self.commit)])
    }

    /// Whether the change adds the test's name to its file. None if the name is not written there.
    pub fn adds(&self, id: &str, files: &TestFiles) -> Option<bool> {
        let name = written_name(id);
        let file = files.file_of(id)?;
        holds(&files.read(&file)?, name).then_some(())?;
        // It may have moved there from a file that has changed too.
        let is_old = |path: &String| self.content(path).is_some_and(|old| holds(&String::from_utf8_lossy(&old), name));
        let moved =
            self.repository.git(&["diff", "--name-only", "-z", "--no-renames", &format!("-S{name}"), &self.commit])?;
        Some(!moved.split_terminator('\0').map(String::from).chain([file]).any(|path| is_old(&path)))
    }
}

/// The new lines in `@@ -1,2 +3,4 @@`.
fn hunk(line: &str) -> Option<RangeInclusive<u32>> {
    let new = line.strip_prefix("@@ -")?.split_once('+')?.1.split(' ').next()?;
    let (start, count) = new.split_once(',').unwrap_or((new, "1"));
    let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
    Some(start..=start + if count == 0 { 1 } else { count - 1 })
}
