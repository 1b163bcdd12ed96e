use anyhow::Result;
use clap::{Args, Subcommand};
use console::style;
use flakelab_history::Rewrite;
use flakelab_history::quarantine::{Entry, FILE_NAME, today};
use flakelab_history::views::{Standing, Status};
use jiff::civil::Date;
use serde_json::json;

use super::{Access, HistoryArgs, from_root, repository, span};
use crate::exit::Exit;
use crate::output::{self, text};

#[derive(Args)]
pub struct Quarantine {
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
    /// Keep a test's failures from failing `flakelab run`, or edit its entry. It still runs
    Add {
        /// The test's id, or a part of one that the history knows
        test: String,
        /// Why, for whoever finds it there
        #[arg(long, value_name = "TEXT", default_value = "")]
        reason: String,
        /// Such as its issue
        #[arg(long, value_name = "URL")]
        link: Option<String>,
        /// [default: git's user.name]
        #[arg(long, value_name = "NAME")]
        author: Option<String>,
        /// The last day on which it is muted: a date, or a time from now such as 30d
        #[arg(long, value_name = "WHEN", value_parser = last_day)]
        expires: Option<Date>,
    },
    /// Let a test's failures count again
    Remove { test: String },
    /// Show what is in quarantine, and what is ready to come out
    List,
}

fn last_day(text: &str) -> Result<Date, &'static str> {
    text.parse().or_else(|_| today().checked_add(span(text)?).map_err(|_| "that is too far ahead"))
}

impl Quarantine {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        let history = self.history.open(&repository, Access::Read)?;
        let file = || self.history.quarantine_file(&repository).and_then(|path| std::fs::read(path).ok());
        let before = file();
        let commit = || if file() == before { String::new() } else { format!(" Commit {FILE_NAME}.") };
        let (document, words) = match self.action {
            Action::Add { test, reason, link, author, expires } => {
                let entry = history.quarantine(
                    Entry {
                        test: from_root(&repository, &test),
                        reason,
                        link,
                        author: author.or_else(|| repository.user()),
                        added: None,
                        expires,
                    },
                    Rewrite::Amend,
                )?;
                let caveat = match history.quarantined()?.into_iter().find(|standing| standing.entry.test == entry.test)
                {
                    Some(it) if it.status == Status::Regressed => {
                        format!("Beware: it has REGRESSED. {}\n", text::line(&it.summary()))
                    }
                    _ => String::new(),
                };
                (
                    json!({ "schema": 1, "added": entry }),
                    format!("{} is in quarantine.{}\n{caveat}", text::line(&entry.test), commit()),
                )
            }
            Action::Remove { test } => {
                let entry = history.release(&from_root(&repository, &test))?;
                let others = history.entries()?.into_iter().filter(|it| it.mutes(&entry.test));
                let caveat: String =
                    others.map(|it| format!("The entry for {} still mutes it.\n", text::line(&it.test))).collect();
                (
                    json!({ "schema": 1, "removed": entry }),
                    format!("{} is out of quarantine.{}\n{caveat}", text::line(&entry.test), commit()),
                )
            }
            Action::List => {
                let standings = history.quarantined()?;
                let words = if standings.is_empty() {
                    "No test is in quarantine.\n".into()
                } else {
                    standings.iter().map(render).collect()
                };
                (json!({ "schema": 1, "tests": standings }), words)
            }
        };
        output::report(self.json, document, words)
    }
}

fn render(standing: &Standing) -> String {
    let label = match standing.flags().first().copied() {
        _ if standing.status == Status::Regressed && !standing.expired => style("REGRESSED".into()).red(),
        Some(flag @ "ready") => style(flag.to_uppercase()).green(),
        Some(flag) => style(flag.to_uppercase()).yellow(),
        None => style("MUTED".into()).dim(),
    };
    let entry = &standing.entry;
    let dates = [entry.added.map(|date| format!("since {date}")), entry.expires.map(|date| format!("until {date}"))];
    let facts = [Some(entry.reason.clone()), entry.link.clone(), entry.author.clone()]
        .into_iter()
        .chain(dates)
        .flatten()
        .filter(|fact| !fact.is_empty());
    let [test, facts, summary] =
        [entry.test.clone(), facts.collect::<Vec<_>>().join(", "), standing.summary()].map(|it| text::line(&it));
    format!("{:<9} {test}\n          {facts}\n          {summary}\n", label.bold())
}
