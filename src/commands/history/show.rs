use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use console::style;
use flakelab_diagnosis::report::words::headline;
use flakelab_history::views::{TestHistory, Variant, short};
use flakelab_reports::Status;

use super::{Access, FilterArgs, HistoryArgs, from_root, repository};
use crate::exit::Exit;
use crate::output::{self, findings, marks, text};

const COLUMNS: usize = 60;
const VARIANTS: usize = 4;
const LISTED: usize = 8;

#[derive(Args)]
pub struct Show {
    /// The test's id, or a part of it
    test: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Show {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        let history = self
            .history
            .open(&repository, Access::Read)?
            .show(&from_root(&repository, &self.test), &self.filter.filter())?;
        output::report(self.json, &history, render(&history))
    }
}

fn render(history: &TestHistory) -> String {
    let test = &history.ranked;
    let mut out = format!(
        "{} {}\n{}\n",
        marks::label(test.label),
        style(text::line(&test.test)).bold(),
        text::line(&test.summary())
    );
    for standing in history.entries() {
        let _ = writeln!(
            out,
            "In quarantine{}: {}",
            if standing.entry.names(&test.test) {
                String::new()
            } else {
                format!(", as {}", text::line(&standing.entry.test))
            },
            text::line(&format!("{}. {}", standing.entry.reason, standing.summary()))
        );
    }
    let heading = |out: &mut String, title: &str| out.push_str(&format!("\n{}\n", style(title).bold()));

    let timeline = history.by_commit(COLUMNS);
    if let (Some(first), Some(last)) = (timeline.commits.first(), timeline.commits.last()) {
        heading(&mut out, &text::line(&format!("By commit, from {} to {}", short(first), short(last))));
        let width = timeline.rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        out.extend(
            timeline.rows.iter().map(|(name, cells)| {
                format!("  {:<width$}  {}\n", text::line(name), marks::strip(cells.iter().copied()))
            }),
        );
        if let Some(column) =
            timeline.commits.iter().position(|commit| Some(*commit) == test.since.since_commit.as_deref())
        {
            let _ = writeln!(out, "{}^ {}", " ".repeat(width + 4 + column), text::line(&test.since.to_string()));
        }
        let _ = writeln!(out, "  {}", marks::legend());
    }
    if !history.failures.is_empty() {
        heading(&mut out, "Latest failed runs");
        for run in history.failed_runs().take(LISTED) {
            let attempts: Vec<_> = run
                .attempts
                .iter()
                .map(|attempt| if attempt.status == Status::Fail { "fail" } else { "pass" })
                .collect();
            let facts = [
                &run.at.strftime("%Y-%m-%d %H:%M").to_string(),
                short(&run.commit),
                &run.branch,
                &run.environment,
                &attempts.join(", "),
            ];
            let _ = writeln!(
                out,
                "  {}",
                text::line(&facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join("  "))
            );
        }
        heading(&mut out, "Failures by message");
        for group in history.failures.iter().take(LISTED) {
            let (shown, rest) = group.variants.split_at(group.variants.len().min(VARIANTS));
            for Variant { message, count } in shown {
                let line = text::line(message.lines().next().unwrap_or("(the report has no message)"));
                let _ = writeln!(out, "  {count:>4}x {line}");
            }
            let others: usize = rest.iter().map(|variant| variant.count).sum();
            out.extend((others > 0).then(|| format!("  {others:>4}x the same with other values\n")));
        }
    }
    for diagnosis in &history.diagnoses {
        let found = headline(std::slice::from_ref(&diagnosis.finding));
        heading(&mut out, &text::line(&format!("Diagnosis by {}: {found}", diagnosis.by)));
        if let Some(by) = &diagnosis.cleared {
            let _ = writeln!(out, "  {}", text::line(&format!("Cleared by {by}.")));
            continue;
        }
        findings::details(&mut out, &diagnosis.finding.explanation);
    }
    out
}
