//! Which share of the work this machine has.

use clap::Args;
use flakelab_common::UserError;
use flakelab_common::digest;
use flakelab_diagnosis::shard::{Label, Shard};

use super::lab;
use crate::output::note;

/// For each scheduler: the variables with a job's number and with the number of jobs, and the first job's number.
const SCHEDULERS: [(&str, Option<&str>, u32); 4] = [
    ("CI_NODE_INDEX", Some("CI_NODE_TOTAL"), 1),
    ("CIRCLE_NODE_INDEX", Some("CIRCLE_NODE_TOTAL"), 0),
    ("BUILDKITE_PARALLEL_JOB", Some("BUILDKITE_PARALLEL_JOB_COUNT"), 0),
    ("JOB_COMPLETION_INDEX", None, 0),
];

#[derive(Args)]
#[command(next_help_heading = "Many machines")]
pub struct ShardArgs {
    /// Do share K of N, for flakelab merge to join [default: from GitLab, CircleCI, Buildkite or Kubernetes]
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// How many pods a Kubernetes Indexed Job has, which they are not told
    #[arg(long, value_name = "N")]
    shards: Option<u32>,
}

impl ShardArgs {
    /// A parallel job that names its tests is looking into its own failures, which no other job will.
    pub fn resolve(&self, names_tests: bool) -> Result<Option<Shard>, UserError> {
        if self.shard.is_some() || names_tests && self.shards.is_none() {
            return Ok(self.shard);
        }
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let mut jobs =
            SCHEDULERS.iter().filter_map(|&(name, total, first)| Some((name, variable(name)?, total, first)));
        let Some((name, index, total, first)) = jobs.next() else {
            let error = UserError::new("--shards is given, but JOB_COMPLETION_INDEX is not set", "Give --shard K/N.");
            return self.shards.map_or(Ok(None), |_| Err(error));
        };
        let Some(count) = self.shards.map(|count| count.to_string()).or_else(|| variable(total?)) else {
            note(format!("{name} is set, but the number of jobs is not. To share the work, give --shards N."));
            return Ok(None);
        };
        let shard =
            || Shard::new(index.trim().parse::<u32>().ok()?.checked_add(1)? - first, count.trim().parse().ok()?);
        let shard = shard().ok_or_else(|| {
            UserError::new(
                format!("{name}={index} is not one of {count} jobs counted from {first}"),
                "Give --shard K/N.",
            )
        })?;
        if shard.count > 1 {
            note(format!("This is shard {shard}, by {name}. To do all of the work here, give --shard 1/1."));
        }
        Ok((shard.count > 1).then_some(shard))
    }
}

pub fn label(shard: Shard, code: &str, selection: impl std::fmt::Debug) -> Label {
    Label { shard, version: crate::VERSION.into(), code: code.into(), selection: digest([format!("{selection:?}")]) }
}

/// Shards cannot tell each other a new seed, so theirs follows from the code.
pub fn seed(given: Option<u64>, shard: Option<Shard>, code: &str) -> u64 {
    let from_code = || shard.filter(|it| it.count > 1).and(u64::from_str_radix(code.get(..5)?, 16).ok());
    given.or_else(from_code).unwrap_or_else(lab::new_seed)
}
