use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_common::files::read_text;
use flakelab_diagnosis::report::{SCHEMA, merge::merge};
use flakelab_diagnosis::shard::{Label, Part};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::hunt::reports::ReportArgs;
use super::stress;
use crate::exit::Exit;

#[derive(Args)]
pub struct Merge {
    /// What each shard of a hunt or a stress run printed with --json, or folders of such files
    #[arg(value_name = "REPORT", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    reports: ReportArgs,
    /// Write the table of a stress run to this file
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    output: Option<PathBuf>,
}

/// What the reports of both commands have.
#[derive(Deserialize)]
struct Outline {
    schema: u32,
    seed: u64,
    shard: Option<Label>,
    /// Only a hunt has these.
    findings: Option<IgnoredAny>,
}

impl Merge {
    pub fn run(self) -> Result<Exit> {
        let (mut hunts, mut stresses) = (Vec::new(), Vec::new());
        for path in self.files()? {
            let text = read_text(&path, "Give the files that the shards printed with --json.")?;
            let Outline { schema, seed, shard, findings } = parse(&path, &text)?;
            let source = path.display().to_string();
            if schema > SCHEMA {
                return Err(UserError::new(format!("{source} is from a newer flakelab"), "Upgrade flakelab.").into());
            }
            let label = shard.ok_or_else(|| {
                UserError::new(format!("{source} is not a shard's report"), "Run each shard with --shard K/N.")
            })?;
            match findings {
                Some(_) => hunts.push(Part { source, label, seed, report: parse(&path, &text)? }),
                None => stresses.push(Part { source, label, seed, report: parse(&path, &text)? }),
            }
        }
        match (hunts.first(), stresses.first()) {
            (Some(hunt), Some(stress)) => {
                let cause = format!("{} is from a hunt, and {} from a stress run", hunt.source, stress.source);
                Err(UserError::new(cause, "Merge each kind by itself.").into())
            }
            (Some(_), None) => {
                self.reports.check()?;
                let report = merge(hunts)?;
                self.reports.publish(&report, None)?;
                Ok(self.reports.exit(&report))
            }
            (None, _) => stress::merge(stresses, self.output.as_deref(), self.reports.json),
        }
    }

    fn files(&self) -> Result<Vec<PathBuf>, UserError> {
        let mut files = Vec::new();
        for path in &self.paths {
            let found = if path.is_dir() { json_files_below(path) } else { vec![path.clone()] };
            if found.is_empty() {
                let cause = format!("{} holds no .json file", path.display());
                return Err(UserError::new(cause, "Check that the shards ran, and that their reports were fetched."));
            }
            files.extend(found);
        }
        Ok(files)
    }
}

/// CI services unpack each job's artifact into a folder of its own.
fn json_files_below(folder: &Path) -> Vec<PathBuf> {
    let within = |entry: std::fs::DirEntry| match entry.path() {
        path if entry.file_type().is_ok_and(|kind| kind.is_dir()) => json_files_below(&path),
        path => Vec::from_iter(path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")).then_some(path)),
    };
    folder.read_dir().into_iter().flatten().flatten().flat_map(within).collect()
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, UserError> {
    serde_json::from_str(text).map_err(|error| {
        let (what, next_step) = if error.is_eof() {
            ("is empty or cut off", "Its shard did not finish. Run that again, or merge the others without it.")
        } else {
            ("is not a shard's report", "Give what flakelab hunt or stress printed on stdout with --shard and --json.")
        };
        UserError::new(format!("{} {what}: {error}", path.display()), next_step)
    })
}
