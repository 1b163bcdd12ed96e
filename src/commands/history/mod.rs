//! The commands that record and read the history, and how they reach it.

pub mod ingest;
mod outbox;
pub mod quarantine;
pub mod rank;
pub mod run;
pub mod serve;
pub mod show;
pub mod upkeep;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_common::digest;
use flakelab_diagnosis::report::Finding;
use flakelab_history::context::{self, Repository};
use flakelab_history::views::Diagnosis;
use flakelab_history::{Context, Evidence, Filter, History, Local, Store, Upload};
use flakelab_reports::Report;
use flakelab_reports::identity::{Checkout, Origin};
use flakelab_secrets::{Kind, masked};
use flakelab_web::Remote;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::output::{note, text};
use crate::state;

const DEFAULT_PROJECT: &str = "default";

#[derive(Args, Clone)]
#[command(next_help_heading = "History")]
pub struct HistoryArgs {
    /// An SQLite file, a postgres:// URL, or a flakelab server with FLAKELAB_TOKEN [default: .flakelab/history.db]
    #[arg(long, value_name = "PATH|URL", global = true)]
    db: Option<String>,
    /// Which of a store's projects [default: the token's, or `default`]
    #[arg(long, value_name = "NAME", global = true)]
    project: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A history that does not exist is taken as empty, and is not created.
    Read,
    Write,
}

pub fn repository() -> Result<Repository> {
    Ok(Repository::around(&std::env::current_dir()?))
}

/// The files that ids are matched against.
fn checkout(repository: &Repository) -> Checkout {
    repository.checkout().unwrap_or_else(|| {
        note("flakelab: git cannot list this checkout, so test ids may differ from other runs'. Check `git status`.");
        Checkout::new(&repository.root.to_string_lossy(), [])
    })
}

fn token() -> Option<String> {
    std::env::var("FLAKELAB_TOKEN").ok().filter(|token| !token.trim().is_empty())
}

impl HistoryArgs {
    fn server(&self) -> Option<&str> {
        self.db.as_deref().filter(|place| Remote::is_url(place))
    }

    /// Where the quarantine is kept, unless the store is shared.
    fn quarantine_file(&self, repository: &Repository) -> Option<PathBuf> {
        let is_shared = self.server().is_some() || self.db.as_deref().is_some_and(Store::is_postgres);
        (!is_shared).then(|| repository.root.join(flakelab_history::quarantine::FILE_NAME))
    }

    fn project(&self) -> &str {
        self.project.as_deref().unwrap_or(DEFAULT_PROJECT)
    }

    pub fn open(&self, repository: &Repository, access: Access) -> Result<Box<dyn History>> {
        if let Some(url) = self.server() {
            return Ok(Box::new(Remote::new(url, token(), self.project.clone())?));
        }
        Ok(Box::new(Local::new(self.store(repository, access)?, self.project(), self.quarantine_file(repository))))
    }

    fn store(&self, repository: &Repository, access: Access) -> Result<Store> {
        if self.server().is_some() {
            return Err(UserError::new(
                "this command works on the database itself, not through a server",
                "Run it where the server runs, with the server's --db.",
            )
            .into());
        }
        let own = repository.root.join(state::FOLDER).join("history.db");
        let place = self.db.clone().filter(|place| !place.is_empty()).unwrap_or_else(|| own.to_string_lossy().into());
        let folder = Path::new(&place).parent().unwrap_or(Path::new("."));
        if !Store::is_postgres(&place) && !Path::new(&place).exists() {
            if let Some((scheme, _)) = place.split_once("://") {
                return Err(UserError::new(
                    format!("--db does not take {scheme}://"),
                    "Give a file's path, or a postgres:// or https:// URL.",
                )
                .into());
            }
            if access == Access::Read {
                return Store::open(":memory:");
            }
            // If this fails, opening the store says why.
            let _ = std::fs::create_dir_all(folder);
        }
        if access == Access::Write && folder.ends_with(state::FOLDER) {
            let _ = state::create_folder(folder);
        }
        Store::open(&place)
    }

    /// Keeps what `hunt` or `stress` found. That is not their job, so failing to is only mentioned.
    pub fn remember(&self, command: &str, findings: &[(String, Finding)]) {
        let record = || {
            let repository = repository()?;
            let (Context { commit, at, .. }, _) = context::detect(Context::default(), &repository, true);
            let diagnosis = |(selector, finding): &(String, Finding)| Diagnosis {
                test: from_root(&repository, selector),
                command: command.into(),
                at,
                commit: commit.clone(),
                finding: finding.clone(),
            };
            self.open(&repository, Access::Write)?.record_diagnoses(&findings.iter().map(diagnosis).collect::<Vec<_>>())
        };
        if let Some(Err(error)) = (!findings.is_empty()).then(record) {
            note(format!("The findings were not added to the history: {}", text::line(&error.to_string())));
        }
    }
}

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
    fn context(&self, repository: &Repository, ran_here: bool, started: Option<Timestamp>) -> Upload {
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

    /// Each case's id. `path` is the report's file, if it has one.
    fn identify(
        &self,
        repository: &Repository,
        checkout: &Checkout,
        path: Option<&Path>,
        report: &Report,
    ) -> Result<Vec<String>, UserError> {
        let as_given = path.map(|path| repository.relative(path).unwrap_or_else(|| path.to_string_lossy().into()));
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
    fn evidence(&self, path: Option<&Path>, content: &[u8], report: Report, ids: Vec<String>) -> Evidence {
        // What the user says about a report sets it apart from an identical one, and so does its package.
        let said = format!("{:?} {:?} {:?}", self.at, self.shard, ids.first());
        let mut evidence = Evidence::new(digest([content, said.as_bytes()]), report, ids);
        let written = path.and_then(|path| path.metadata().ok()?.modified().ok());
        evidence.file = written.map(|written| digest([&evidence.digest, &format!("{written:?} {:?}", self.commit)]));
        evidence
    }

    /// A saved run knows where it came from, but the flags still win.
    fn correct(&self, context: &mut Context) {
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

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only runs with this tag, or of this tox environment or Vitest, Jest or Playwright project
    #[arg(long, value_name = "TAG")]
    env: Option<String>,
    /// Only this branch, and the main one up to where it starts
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Only runs from then on: a date, a time, or an age such as 14d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only runs up to then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
}

impl FilterArgs {
    fn filter(&self) -> Filter {
        Filter {
            environment: self.env.clone(),
            branch: self.branch.clone(),
            since: self.since,
            until: self.until,
            ..Filter::default()
        }
    }
}

/// A time, the start of a day in UTC, or so long ago.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let day = text.parse::<Date>().ok().and_then(|day| day.to_zoned_datetime(TimeZone::UTC).ok());
    if let Some(moment) = text.parse().ok().or(day.map(|day| day.timestamp())) {
        return Ok(moment);
    }
    let ago = Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span(text)?.abs());
    ago.map(|moment| moment.timestamp()).map_err(|_| "that is too long ago")
}

fn span(text: &str) -> Result<Span, &'static str> {
    if text.trim().strip_suffix(['m', 'M']).is_some_and(|number| number.trim().parse::<f64>().is_ok()) {
        return Err("`m` could be months or minutes; write 6mo or 6min");
    }
    text.parse().map_err(|_| "expected a date such as 2027-01-31, or a length of time such as 30d")
}

/// A test that is named by a file below the working directory gets that file's path from the root.
fn from_root(repository: &Repository, test: &str) -> String {
    let test = &masked(test, Kind::Id);
    let (file, name) = test.split_once("::").unwrap_or_default();
    let file = repository.relative(Path::new(file)).filter(|_| Path::new(file).is_file());
    file.map_or_else(|| test.clone(), |file| format!("{file}::{name}"))
}
