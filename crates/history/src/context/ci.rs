//! What CI services say about a run in their variables.

use serde_json::Value;

use crate::Context;

/// Each field lists variables. The first that is set is used, except that those from `run_id` on join them all.
struct Service {
    name: &'static str,
    marker: &'static str,
    commit: &'static [&'static str],
    /// Where the branch stood before this push.
    former_tip: &'static [&'static str],
    branch: &'static [&'static str],
    pull_request: &'static [&'static str],
    /// The branch that a pull request is for.
    target: &'static [&'static str],
    trunk: &'static [&'static str],
    run_id: &'static [&'static str],
    /// Differs between the jobs of one run, and between the tries of one job.
    shard: &'static [&'static str],
    job: &'static [&'static str],
    /// Empty where a new try is a new run.
    attempt: &'static [&'static str],
}

#[derive(Default)]
pub struct Build {
    pub context: Context,
    pub is_pull_request: bool,
    /// The branch that a pull request is for, and the commit of that branch which the service compares it with.
    pub target: String,
    pub base: Option<String>,
    /// It was not started by a push of its commit, so it may well check out another.
    pub is_indirect: bool,
    /// The commit and branch of the run that started this one.
    pub trigger: Option<(String, String)>,
}

const SERVICES: [Service; 7] = [
    Service {
        name: "GitHub Actions",
        marker: "GITHUB_ACTIONS",
        commit: &["GITHUB_SHA"],
        branch: &["GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF"],
        pull_request: &["GITHUB_BASE_REF"],
        target: &["GITHUB_BASE_REF"],
        trunk: &[],
        run_id: &["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"],
        shard: &["GITHUB_JOB"],
        former_tip: &[],
        job: &["GITHUB_WORKFLOW", "GITHUB_JOB", "RUNNER_OS", "RUNNER_ARCH"],
        attempt: &[],
    },
    Service {
        name: "GitLab",
        marker: "GITLAB_CI",
        commit: &["CI_COMMIT_SHA"],
        branch: &["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"],
        pull_request: &["CI_MERGE_REQUEST_IID"],
        target: &["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"],
        trunk: &["CI_DEFAULT_BRANCH"],
        run_id: &["CI_PIPELINE_ID"],
        shard: &["CI_NODE_INDEX", "CI_JOB_ID"],
        former_tip: &["CI_COMMIT_BEFORE_SHA"],
        job: &["CI_JOB_NAME"],
        attempt: &["CI_JOB_ID"],
    },
    Service {
        name: "CircleCI",
        marker: "CIRCLECI",
        commit: &["CIRCLE_SHA1"],
        branch: &["CIRCLE_BRANCH", "CIRCLE_TAG"],
        pull_request: &["CIRCLE_PR_NUMBER"],
        target: &[],
        trunk: &[],
        run_id: &["CIRCLE_WORKFLOW_ID"],
        shard: &["CIRCLE_NODE_INDEX", "CIRCLE_BUILD_NUM"],
        former_tip: &[],
        job: &["CIRCLE_JOB"],
        attempt: &[],
    },
    Service {
        name: "Buildkite",
        marker: "BUILDKITE",
        commit: &["BUILDKITE_COMMIT"],
        branch: &["BUILDKITE_BRANCH"],
        pull_request: &["BUILDKITE_PULL_REQUEST"],
        target: &["BUILDKITE_PULL_REQUEST_BASE_BRANCH"],
        trunk: &["BUILDKITE_PIPELINE_DEFAULT_BRANCH"],
        run_id: &["BUILDKITE_BUILD_ID"],
        shard: &["BUILDKITE_PARALLEL_JOB", "BUILDKITE_JOB_ID", "BUILDKITE_RETRY_COUNT"],
        former_tip: &[],
        job: &["BUILDKITE_LABEL"],
        attempt: &["BUILDKITE_RETRY_COUNT"],
    },
    Service {
        name: "Bitbucket",
        marker: "BITBUCKET_BUILD_NUMBER",
        commit: &["BITBUCKET_COMMIT"],
        branch: &["BITBUCKET_BRANCH", "BITBUCKET_TAG"],
        pull_request: &["BITBUCKET_PR_ID"],
        target: &["BITBUCKET_PR_DESTINATION_BRANCH"],
        trunk: &[],
        run_id: &["BITBUCKET_BUILD_NUMBER"],
        shard: &["BITBUCKET_PARALLEL_STEP", "BITBUCKET_STEP_RUN_NUMBER"],
        former_tip: &[],
        job: &["BITBUCKET_PARALLEL_STEP"],
        attempt: &["BITBUCKET_STEP_RUN_NUMBER"],
    },
    Service {
        name: "Jenkins",
        marker: "JENKINS_URL",
        commit: &["GIT_COMMIT"],
        branch: &["CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"],
        pull_request: &["CHANGE_ID"],
        target: &["CHANGE_TARGET"],
        trunk: &[],
        run_id: &["JOB_NAME", "BUILD_NUMBER"],
        shard: &["STAGE_NAME"],
        former_tip: &[],
        job: &["STAGE_NAME"],
        attempt: &[],
    },
    Service {
        name: "Azure Pipelines",
        marker: "TF_BUILD",
        commit: &["BUILD_SOURCEVERSION"],
        branch: &["SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"],
        pull_request: &["SYSTEM_PULLREQUEST_PULLREQUESTID", "SYSTEM_PULLREQUEST_TARGETBRANCH"],
        target: &["SYSTEM_PULLREQUEST_TARGETBRANCH"],
        trunk: &[],
        run_id: &["BUILD_BUILDID"],
        shard: &["SYSTEM_JOBID", "SYSTEM_JOBATTEMPT"],
        former_tip: &[],
        job: &["SYSTEM_STAGENAME", "SYSTEM_PHASENAME", "SYSTEM_JOBNAME"],
        attempt: &["SYSTEM_STAGEATTEMPT", "SYSTEM_JOBATTEMPT"],
    },
];

pub fn detect(variable: &dyn Fn(&str) -> Option<String>) -> Build {
    let Some(service) = SERVICES.iter().find(|service| variable(service.marker).is_some()) else {
        return Build::default();
    };
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name)).unwrap_or_default();
    let joined = |names: &[&str]| names.iter().filter_map(|name| variable(name)).collect::<Vec<_>>().join("/");
    let event = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
    let event: Value = event.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let in_event = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).map(String::from);

    let short = |branch: String| branch.trim_start_matches("refs/heads/").trim_start_matches("origin/").to_owned();
    let trunk = in_event("/repository/default_branch").unwrap_or_else(|| first(service.trunk));
    let ours = [short(first(service.target)), trunk.clone(), "main".into(), "master".into()];
    // A fork's `main` is not ours.
    let named = |branch: String, is_pull_request: bool| {
        if is_pull_request && (branch.is_empty() || ours.contains(&branch)) { format!("fork/{branch}") } else { branch }
    };
    let is_pull_request = !matches!(first(service.pull_request).as_str(), "" | "false");
    let was_pull_request = in_event("/workflow_run/event").is_some_and(|it| it.starts_with("pull_request"));
    let its_branch = in_event("/workflow_run/head_branch").map(|branch| named(branch, was_pull_request));
    let former_tip = in_event("/before").unwrap_or_else(|| first(service.former_tip));
    let job = joined(service.job);
    // GitLab ends the name of a parallel job with its number.
    let number = format!(" {}", joined(&["CI_NODE_INDEX", "CI_NODE_TOTAL"]));
    let context = Context {
        service: service.name.into(),
        // Buildkite says HEAD for a build that was started by hand.
        commit: Some(first(service.commit)).filter(|commit| commit != "HEAD").unwrap_or_default(),
        branch: named(short(first(service.branch)), is_pull_request),
        former_tips: Vec::from_iter(Some(former_tip).filter(|id| id.contains(|digit| digit != '0'))),
        trunk,
        run_id: joined(service.run_id),
        shard: joined(service.shard),
        job: job.strip_suffix(&number).unwrap_or(&job).into(),
        attempt: joined(service.attempt),
        ..Context::default()
    };
    let is_indirect = variable("GITHUB_EVENT_NAME").is_some_and(|name| name != "push");
    let base = in_event("/pull_request/base/sha")
        .or(in_event("/merge_group/base_sha"))
        .or(variable("CI_MERGE_REQUEST_DIFF_BASE_SHA"));
    Build {
        context,
        is_pull_request,
        target: short(first(service.target)),
        base,
        is_indirect,
        trigger: in_event("/workflow_run/head_sha").zip(its_branch),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_gives_its_commit_branch_and_run() {
        for (variables, expected) in [
            (
                "GITHUB_ACTIONS=true GITHUB_SHA=c GITHUB_REF_NAME=main GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2",
                "c main 7/2",
            ),
            (
                "GITHUB_ACTIONS=true GITHUB_SHA=c GITHUB_REF_NAME=3/merge GITHUB_HEAD_REF=main GITHUB_BASE_REF=main",
                "c fork/main ",
            ),
            ("GITLAB_CI=true CI_COMMIT_SHA=c CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix CI_PIPELINE_ID=7", "c fix 7"),
            ("CIRCLECI=true CIRCLE_SHA1=c CIRCLE_BRANCH=main CIRCLE_WORKFLOW_ID=7", "c main 7"),
            (
                "BUILDKITE=true BUILDKITE_COMMIT=HEAD BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=false BUILDKITE_BUILD_ID=7",
                " main 7",
            ),
            ("BITBUCKET_BUILD_NUMBER=7 BITBUCKET_COMMIT=c BITBUCKET_BRANCH=main", "c main 7"),
            ("JENKINS_URL=u GIT_COMMIT=c GIT_BRANCH=origin/main JOB_NAME=api BUILD_NUMBER=7", "c main api/7"),
            ("TF_BUILD=True BUILD_SOURCEVERSION=c BUILD_SOURCEBRANCH=refs/heads/main BUILD_BUILDID=7", "c main 7"),
            (
                "TF_BUILD=True SYSTEM_PULLREQUEST_SOURCEBRANCH=dev SYSTEM_PULLREQUEST_TARGETBRANCH=refs/heads/dev",
                " fork/dev ",
            ),
            ("GIT_COMMIT=c", "  "),
        ] {
            let found = detect(&|name| {
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            })
            .context;
            assert_eq!(format!("{} {} {}", found.commit, found.branch, found.run_id), expected);
        }
    }
}
