//! Reports for a CI service: Markdown, and GitHub's annotations.

pub mod hunt;
pub mod run;

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use flakelab_common::UserError;
use flakelab_common::files::{cannot_write, open_to_append};
use flakelab_common::text::cut_markdown;
use flakelab_history::context::{Repository, is_pull_request};

use super::{note, print, text};
use crate::state;

/// GitHub drops a step's summary that is any longer.
const LONGEST_SUMMARY: usize = 1 << 20;
/// The commands whose last report `flakelab comment` posts.
pub const REPORTING: [&str; 2] = ["run", "hunt"];

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct CiArgs {
    /// Append a Markdown report to this file, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Print a GitHub annotation at each test [default: in GitHub Actions]
    #[arg(long)]
    annotations: bool,
}

pub struct Annotation {
    is_error: bool,
    /// From the root of the repository.
    file: Option<String>,
    line: Option<u32>,
    title: String,
    message: String,
}

impl CiArgs {
    pub fn check(&self) -> Result<(), UserError> {
        self.markdown.as_deref().map(open_to_append).transpose().map(drop)
    }

    pub fn annotate(&self, by_default: bool, has_json: bool, annotations: impl FnOnce() -> Vec<Annotation>) {
        if self.annotations || by_default && std::env::var("GITHUB_ACTIONS").as_deref() == Ok("true") {
            // GitHub reads both streams, and a JSON document must have one to itself.
            annotations().iter().for_each(|it| if has_json { note(it) } else { print(format!("{it}\n")) });
        }
    }

    /// In a pull request's job, it is also kept for `flakelab comment`.
    pub fn write(&self, command: &str, markdown: impl Fn() -> String) -> Result<(), UserError> {
        let kept = kept_report(command);
        if let Some(folder) = kept.parent().filter(|_| is_pull_request()) {
            let _ = state::create_folder(folder).and_then(|()| std::fs::write(&kept, markdown()));
        }
        let Some(path) = &self.markdown else { return Ok(()) };
        let mut file = open_to_append(path)?;
        let room = LONGEST_SUMMARY.saturating_sub(file.metadata().map_or(0, |it| it.len() as usize));
        file.write_all(cut_markdown(&markdown(), room).as_bytes()).map_err(|error| cannot_write(path, &error))
    }
}

pub fn kept_report(command: &str) -> PathBuf {
    let root = Repository::around(&std::env::current_dir().unwrap_or_default()).root;
    root.join(state::FOLDER).join(format!("last-{command}.md"))
}

/// As a workflow command.
impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let property = |text: &str| message(&text::line(text)).replace(':', "%3A").replace(',', "%2C");
        write!(f, "::{} ", if self.is_error { "error" } else { "warning" })?;
        self.file.iter().try_for_each(|file| write!(f, "file={},", property(file)))?;
        self.line.iter().try_for_each(|line| write!(f, "line={line},"))?;
        write!(f, "title={}::{}", property(&self.title), message(&self.message))
    }
}

/// Mentions are looked for after escapes are undone, so it takes an invisible character to break one.
fn prose(text: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("\\{c}\u{2060}"),
        _ if r"\`*_[]<>|&~!$:".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text::line(text).chars().map(escape).collect()
}

/// The fence is longer than any run of backticks inside.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text::line(text))
}
