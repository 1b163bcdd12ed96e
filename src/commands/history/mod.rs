//! The commands that record and read the history, and how they reach it.

pub mod diagnoses;
pub mod ingest;
mod origin;
mod outbox;
pub mod quarantine;
pub mod rank;
pub mod run;
pub mod serve;
pub mod show;
mod triage;
pub mod upkeep;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use flakelab_common::UserError;
use flakelab_history::context::{Owners, Repository};
use flakelab_history::{Filter, History, Local, Store};
use flakelab_reports::identity::Checkout;
use flakelab_secrets::{Kind, masked};
use flakelab_web::Remote;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use self::origin::RunArgs;
use crate::output::note;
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

    /// None for a store on another machine, which keeps the quarantine itself.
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
        Ok(Box::new(self.local(repository, access)?))
    }

    fn local(&self, repository: &Repository, access: Access) -> Result<Local> {
        let history = Local::new(self.store(repository, access)?, self.project(), self.quarantine_file(repository));
        Ok(history.with_owners(Owners::of(repository)))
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
            if looks_like_an_address(&place) {
                return Err(UserError::new(
                    "the history's place looks like an address, but has no scheme",
                    "Start it with postgres:// or https://. If you do mean a file, start it with ./.",
                )
                .into());
            }
            if access == Access::Read {
                return Store::open(Store::IN_MEMORY);
            }
            // If this fails, opening the store says why.
            let _ = std::fs::create_dir_all(folder);
        }
        if access == Access::Write && folder.ends_with(state::FOLDER) {
            let _ = state::create_folder(folder);
        }
        Store::open(&place)
    }
}

/// Of a path that does not exist: whether it is rather a host, as in `user@host/name` or `flakes.example.com`.
fn looks_like_an_address(place: &str) -> bool {
    let (start, has_path) = place.split_once('/').map_or((place, false), |(start, _)| (start, true));
    let is_a_file = [".db", ".sqlite", ".sqlite3"].iter().any(|ending| place.ends_with(ending));
    let dots = start.trim_start_matches('.').matches('.').count();
    let is_a_host = start == "localhost" || dots > usize::from(!has_path);
    place != Store::IN_MEMORY
        && !Path::new(start).exists()
        && (start.contains(['@', ':', '=']) || is_a_host && !is_a_file)
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only runs with this tag, or of this tox environment or Vitest, Jest or Playwright project
    #[arg(long, value_name = "TAG")]
    env: Option<String>,
    /// Only this branch's runs. Regressions are looked for along it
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
pub fn from_root(repository: &Repository, test: &str) -> String {
    let test = &masked(test, Kind::Id);
    let (file, name) = test.split_once("::").unwrap_or_default();
    let file = repository.relative(Path::new(file)).filter(|_| Path::new(file).is_file());
    file.map_or_else(|| test.clone(), |file| format!("{file}::{name}"))
}
