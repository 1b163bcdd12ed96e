//! One run of a package's test binary.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flakelab_reports::Report;
use flakelab_reports::go::Package;

use super::frames::{self, Frames};
use super::text::{Printer, Style};
use crate::recording::hide_from;
use crate::recording::launch::{self, Launcher};

/// Tailscale's `flakytest.Mark` prints its marker only when this is set.
const ATTEMPT: &str = "TS_TESTWRAPPER_ATTEMPT";

pub struct Binary<'a> {
    /// The binary, after any program that starts it.
    program: &'a [OsString],
    arguments: &'a [OsString],
    pub package: String,
    pub launcher: Launcher,
}

/// How a run differs from the one that the user asked for.
#[derive(Default)]
pub struct Changes {
    pub is_repeat: bool,
    pub retries: u32,
    pub skipped: BTreeSet<String>,
    /// It runs every test, despite `-failfast`.
    pub is_thorough: bool,
}

pub struct Outcome {
    pub status: i32,
    pub report: Report,
    pub has_finished: bool,
}

impl<'a> Binary<'a> {
    pub fn new(program: &'a [OsString], arguments: &'a [OsString]) -> Result<Self> {
        Ok(Self { program, arguments, package: import_path(&env::current_dir()?), launcher: Launcher::new()? })
    }

    pub fn run(&self, changes: &Changes) -> Result<Outcome> {
        let mut command = launch::command(self.program);
        command
            .args(self.access_log().map(|log| format!("-test.testlogfile={}", log.display())))
            .arg("-test.v=test2json");
        let own_skip = self.flag("skip").filter(|pattern| !pattern.is_empty());
        let skips: Vec<_> = own_skip.into_iter().chain(changes.skipped.iter().map(|name| exactly(name))).collect();
        command.args((!skips.is_empty()).then(|| format!("-test.skip={}", skips.join("|"))));
        let is_replaced = |name: &str| name == "v" || name == "skip" || name == "failfast" && changes.is_thorough;
        let kept = |word: &&OsString| !split_flag(word).is_some_and(|(name, _)| is_replaced(name));
        command.args(self.arguments.iter().filter(kept));
        if env::var_os(ATTEMPT).is_none() {
            command.env(ATTEMPT, (changes.retries + 1).to_string());
        }
        let (output, their_output) = std::io::pipe()?;
        hide_from(command.stdout(their_output.try_clone()?).stderr(their_output));

        let style = match self.flag("v").as_deref() {
            Some("test2json") => Style::Framed,
            _ if self.is_on("v") => Style::Verbose,
            _ => Style::Quiet,
        };
        let (mut frames, mut printer) = (Frames::default(), Printer::new(style));
        let mut package = Package::new(&self.package);
        let status = self.launcher.follow(command, output, |line| {
            if changes.is_repeat && line == "testing: warning: no tests to run" {
                return;
            }
            for event in frames.read(line) {
                printer.print(&event, event.test.as_ref().and_then(|test| package.parent(test)));
                package.hear(frames::unmarked(event));
            }
        })?;
        printer.finish();
        let (has_finished, mut report) = (package.has_finished(), package.finish(status != 0));
        // Whether a parent also fails by itself shows once its subtests no longer do.
        let failed = report.cases.iter().filter(|case| case.ever_failed());
        let parents: HashSet<_> = failed.flat_map(|case| case.parents.clone()).collect();
        report.cases.iter_mut().for_each(|case| case.failed_through_subtests = parents.contains(&case.name));
        Ok(Outcome { status, report, has_finished })
    }

    /// Go caches a result if it finds here what the tests read. With -exec, it does not ask for that itself.
    pub fn access_log(&self) -> Option<PathBuf> {
        (self.program.len() == 1).then(|| Path::new(&self.program[0]).with_file_name("testlog.txt"))
    }

    pub fn flag(&self, wanted: &str) -> Option<String> {
        self.arguments.iter().filter_map(split_flag).rfind(|(name, _)| *name == wanted).map(|(_, value)| value.into())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name).is_some_and(|value| value != "false")
    }
}

/// The name and value of a flag, as `go test` passes it on.
fn split_flag(word: &OsString) -> Option<(&str, &str)> {
    let flag = word.to_str()?.strip_prefix("-test.")?;
    flag.split_once('=').or(matches!(flag, "v" | "failfast").then_some((flag, "true")))
}

/// A `-skip` pattern for one test.
fn exactly(name: &str) -> String {
    name.split('/').map(|part| format!("^{}$", regex::escape(part))).collect::<Vec<_>>().join("/")
}

/// Go runs a test binary in its package's folder.
fn import_path(folder: &Path) -> String {
    let in_module = folder.ancestors().find_map(|root| {
        let text = std::fs::read_to_string(root.join("go.mod")).ok()?;
        let code = text.lines().flat_map(|line| line.split("//").next().unwrap_or_default().split_whitespace());
        let module = code.skip_while(|word| *word != "module").skip(1).find(|word| *word != "(")?;
        Some(Path::new(module.trim_matches('"')).join(folder.strip_prefix(root).ok()?))
    });
    let path = in_module.unwrap_or_else(|| folder.iter().skip_while(|part| *part != "src").skip(1).collect());
    path.to_string_lossy().trim_end_matches('/').into()
}
