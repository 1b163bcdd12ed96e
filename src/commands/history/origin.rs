//! Where a run came from, and which tests its reports are about.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use flakelab_common::files::write_atomically;
use flakelab_common::{UserError, digest};
use flakelab_history::context::{self, LooseFiles, Repository};
use flakelab_history::{Context, Evidence, Upload};
use flakelab_reports::identity::{Checkout, Origin};
use flakelab_reports::{Place, Report};
use jiff::Timestamp;

use crate::state;

/// In flakelab's folder: the untracked files that tests have been seen to write.
const OUTPUTS: &str = "outputs.json";
const MOST_OUTPUTS: usize = 5000;

/// Where a run came from.
#[derive(Args)]
#[command(next_help_heading = "About the run")]
pub struct RunArgs {
    /// [default: from the CI service, else git]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// [default: from the CI service, else git]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// A tag for what sets this run's machine or versions apart, such as linux-py312
    #[arg(long, value_name = "TAG")]
    env: Option<String>,
    /// Reports with the same id are shards of one run [default: from the CI service]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// [default: from the CI service]
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// When it ran, such as 2027-01-31T12:00:00Z [default: as the report says, else now]
    #[arg(long, value_name = "RFC3339")]
    at: Option<Timestamp>,
    /// In a monorepo: the folder, from the repository's root, that the report's paths start from
    #[arg(long, value_name = "FOLDER")]
    package: Option<String>,
}

impl RunArgs {
    pub fn context(&self, repository: &Repository, ran_here: bool, started: Option<Timestamp>) -> Upload {
        let given = |flag: &Option<String>| flag.as_deref().unwrap_or_default().trim().to_owned();
        let given = Context {
            commit: given(&self.commit),
            branch: given(&self.branch),
            environment: given(&self.env),
            run_id: given(&self.run_id),
            shard: given(&self.shard),
            at: self.at.or(started).unwrap_or_default(),
            ..Context::default()
        };
        let (context, commits) = context::detect(given, repository, ran_here);
        Upload::new(context, commits, Vec::new())
    }

    /// If so, the working tree may not be what was tested.
    pub fn names_commit(&self) -> bool {
        self.commit.is_some()
    }

    /// Each case's id. `path` is the report's file, if it has one. Two modules may have a class of the same name, so
    /// each becomes an environment.
    pub fn identify(
        &self,
        repository: &Repository,
        checkout: &Checkout,
        path: Option<&Path>,
        report: &mut Report,
    ) -> Result<Vec<String>, UserError> {
        let from_root = path.and_then(|path| repository.relative(path));
        let module = from_root.as_deref().filter(|_| self.package.is_none()).and_then(|path| checkout.module(path));
        for case in report.cases.iter_mut().filter(|case| matches!(case.place, Place::Named(_))) {
            case.environment = case.environment.take().or(module.map(String::from));
        }
        let as_given = path.map(|path| from_root.unwrap_or_else(|| path.to_string_lossy().into()));
        let near: Vec<_> = as_given.into_iter().chain(repository.relative(Path::new("."))).collect();
        let origin = Origin { package: self.package.as_deref(), near: &near };
        checkout.identify(&report.cases, origin).map_err(|error| {
            UserError::new(
                format!("{}{error}", path.map(|path| format!("in {}, ", path.display())).unwrap_or_default()),
                "Say which with --package.",
            )
        })
    }

    /// `path` is the file that `content` was read from, if any.
    pub fn evidence(&self, path: Option<&Path>, content: &[u8], report: Report, ids: Vec<String>) -> Evidence {
        // What the user says about a report sets it apart from an identical one, and so does its package.
        let said = format!("{:?} {:?} {:?}", self.at, self.shard, ids.first());
        let mut evidence = Evidence::new(digest([content, said.as_bytes()]), report, ids);
        let written = path.and_then(|path| path.metadata().ok()?.modified().ok());
        evidence.file = written.map(|written| digest([&evidence.digest, &format!("{written:?} {:?}", self.commit)]));
        evidence
    }

    /// A saved run knows where it came from, but the flags still win.
    pub fn correct(&self, context: &mut Context) {
        if self.commit.as_ref().is_some_and(|commit| !context.commit.starts_with(commit)) {
            context.tree.clear();
            context.commit = self.commit.clone().unwrap_or_default();
        }
        let fields = [
            (&self.branch, &mut context.branch),
            (&self.env, &mut context.environment),
            (&self.run_id, &mut context.run_id),
            (&self.shard, &mut context.shard),
        ];
        for (flag, field) in fields {
            flag.iter().for_each(|flag| field.clone_from(flag));
        }
        context.at = self.at.unwrap_or(context.at);
    }
}

/// Adds the files that the tests may have read. `have_run` is whether the tests have run since those were listed.
pub fn add_loose_files(context: &mut Context, files: &LooseFiles, repository: &Repository, have_run: bool) {
    let folder = repository.root.join(state::FOLDER);
    let known = std::fs::read(folder.join(OUTPUTS)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut outputs: BTreeSet<PathBuf> = known.unwrap_or_default();
    let count = outputs.len();
    outputs.extend(have_run.then(|| files.written_since()).into_iter().flatten());
    if (count + 1..MOST_OUTPUTS).contains(&outputs.len()) {
        // Without the list, some runs of the same code are only not known to be that.
        let _ = state::create_folder(&folder)
            .and_then(|()| write_atomically(&folder.join(OUTPUTS), &serde_json::to_vec(&outputs)?));
    }
    files.add_to(context, &outputs);
}
