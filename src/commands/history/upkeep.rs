//! Commands for whoever looks after a store.

use anyhow::Result;
use clap::{Args, Subcommand};
use flakelab_common::UserError;
use flakelab_history::{Scope, Store};
use jiff::Timestamp;
use serde_json::json;

use super::{Access, HistoryArgs, moment, repository};
use crate::exit::Exit;
use crate::output::{self, note, text};

#[derive(Args)]
pub struct Prune {
    /// Remove the runs from before this: an age such as 90d, or a date
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    older_than: Timestamp,
    /// Only say how many that would be
    #[arg(long)]
    dry_run: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Prune {
    pub fn run(self) -> Result<Exit> {
        let runs = self.history.store(&repository()?, Access::Read)?.prune(
            self.history.project(),
            self.older_than,
            self.dry_run,
        )?;
        let words = format!(
            "{} {} from before {:.0}.\n",
            if self.dry_run { "Would remove" } else { "Removed" },
            text::count(runs, "run"),
            self.older_than
        );
        output::report(self.json, json!({ "schema": 1, "runs": runs, "dry_run": self.dry_run }), words)
    }
}

#[derive(Args)]
pub struct Migrate {
    /// The database to copy the history into. The original is left as it is
    #[arg(long, value_name = "URL|PATH")]
    to: String,
    /// The project's name there [default: its name here]
    #[arg(long = "as", value_name = "NAME")]
    renamed: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Migrate {
    pub fn run(self) -> Result<Exit> {
        let (repository, project) = (repository()?, self.history.project());
        // FLAKELAB_DB may name the new store already.
        let is_standing = std::env::var("FLAKELAB_DB").ok() == self.history.db;
        let local = HistoryArgs { db: None, project: self.history.project.clone() };
        let has_project = |args: &HistoryArgs| -> Result<bool> {
            Ok(args.store(&repository, Access::Read)?.projects()?.iter().any(|known| known == project))
        };
        let is_a_file =
            self.history.quarantine_file(&repository).is_some() && self.history.db.as_ref() != Some(&self.to);
        let from = if is_standing && !is_a_file && has_project(&local)? { &local } else { &self.history };
        if !has_project(from)? {
            return Err(UserError::new(
                format!("this history has no project named {project}"),
                "Give --db and --project of the history to copy.",
            )
            .into());
        }
        let entries = from.open(&repository, Access::Read)?.entries()?;
        let target = HistoryArgs { db: Some(self.to), project: None }.store(&repository, Access::Write)?;
        let renamed = self.renamed.as_deref().unwrap_or(project);
        let runs = from.store(&repository, Access::Read)?.copy(project, &target, renamed)?;
        for entry in entries {
            target.edit_quarantine(renamed, &entry.test.clone(), |_| Ok(Some(entry)))?;
        }
        let words = format!(
            "Copied {} and the quarantine into the project {}.\n",
            text::count(runs, "run"),
            text::line(renamed)
        );
        output::report(self.json, json!({ "schema": 1, "runs": runs, "project": renamed }), words)
    }
}

#[derive(Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    history: HistoryArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Make a token for one project. It is shown once. From then on the server needs a token for everything
    Create {
        /// read; ingest, which can also upload; or admin, which can also change the quarantine
        #[arg(long)]
        scope: Scope,
        /// Whose it is. The quarantine shows this as the author
        #[arg(long, default_value = "unnamed")]
        name: String,
    },
    /// Show the tokens of every project
    List,
    /// Make a token stop working, at once
    Revoke {
        /// The token, or its id as `list` shows it
        id: String,
    },
}

impl Token {
    pub fn run(self) -> Result<Exit> {
        let store = |access| -> Result<Store> { self.history.store(&repository()?, access) };
        match &self.action {
            Action::Create { scope, name } => {
                let secret = store(Access::Write)?.create_token(self.history.project(), *scope, name)?;
                note("Keep this token: it cannot be shown again. Clients take it in FLAKELAB_TOKEN.");
                output::report(self.json, json!({ "schema": 1, "token": secret }), secret.clone() + "\n")
            }
            Action::List => {
                let tokens = store(Access::Read)?.tokens()?;
                let line = |it: &flakelab_history::Token| {
                    text::line(&format!(
                        "{}  {:<6}  {}  {}  {}",
                        it.id,
                        it.scope,
                        it.created.strftime("%Y-%m-%d"),
                        it.project,
                        it.name
                    )) + "\n"
                };
                output::report(self.json, json!({ "schema": 1, "tokens": tokens }), tokens.iter().map(line).collect())
            }
            Action::Revoke { id } => {
                let missing = UserError::new(
                    "this store has no such token, or it has been revoked",
                    "Give a token, or its id from flakelab token list.",
                );
                let id = store(Access::Read)?.revoke_token(id.trim())?.ok_or(missing)?;
                output::report(self.json, json!({ "schema": 1, "revoked": id }), format!("Revoked {id}.\n"))
            }
        }
    }
}
