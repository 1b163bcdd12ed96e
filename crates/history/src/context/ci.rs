//! What CI services say about a run in their variables.

use crate::Context;

/// Each field lists variables. The first that is set is used, except that a run's id joins them all.
struct Service {
    name: &'static str,
    marker: &'static str,
    commit: &'static [&'static str],
    branch: &'static [&'static str],
    pull_request: &'static [&'static str],
    /// The branch that a pull request is for.
    target: &'static [&'static str],
    trunk: &'static [&'static str],
    run_id: &'static [&'static str],
    /// Differs between the jobs of one run, and between the tries of one job.
    shard: &'static [&'static str],
}

const SERVICES: [Service; 6] = [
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
    },
];

pub fn detect(variable: &dyn Fn(&str) -> Option<String>) -> Context {
    let Some(service) = SERVICES.iter().find(|service| variable(service.marker).is_some()) else {
        return Context::default();
    };
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name)).unwrap_or_default();
    let joined = |names: &[&str]| names.iter().filter_map(|name| variable(name)).collect::<Vec<_>>().join("/");

    let mut branch = first(service.branch).trim_start_matches("refs/heads/").trim_start_matches("origin/").to_owned();
    // A fork's `main` is not ours.
    let is_pull_request = !matches!(first(service.pull_request).as_str(), "" | "false");
    if is_pull_request && (branch == first(service.target) || matches!(branch.as_str(), "main" | "master")) {
        branch = format!("fork/{branch}");
    }
    Context {
        service: service.name.into(),
        // Buildkite says HEAD for a build that was started by hand.
        commit: Some(first(service.commit)).filter(|commit| commit != "HEAD").unwrap_or_default(),
        branch,
        trunk: first(service.trunk),
        run_id: joined(service.run_id),
        shard: joined(service.shard),
        ..Context::default()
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
            ("GIT_COMMIT=c", "  "),
        ] {
            let found = detect(&|name| {
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            });
            assert_eq!(format!("{} {} {}", found.commit, found.branch, found.run_id), expected);
        }
    }
}
