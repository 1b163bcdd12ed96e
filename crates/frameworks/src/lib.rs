//! All that is particular to a test framework is in its folder: its Rust, its embedded code and its hook for `run`.
//!
//! To add one, implement [`Hook`] for `run`, and [`Driver`] for the commands that run trials, and list it below.

mod choice;
mod go;
mod nextest;
mod node;
mod pytest;
pub mod recording;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::Parts;
use flakelab_engine::{Conventions, Runner, Target, Workspace};

pub use self::choice::{Choice, FrameworkArgs};
use self::recording::Hook;

/// Where a folder has the project files of two, the earlier one is taken.
static FRAMEWORKS: [Framework; 4] = [
    Framework { title: "go test", hook: &go::Go, driver: Some(&go::Go) },
    Framework { title: "pytest", hook: &pytest::Pytest, driver: Some(&pytest::Pytest) },
    Framework { title: "Vitest, Jest, Playwright", hook: &node::Node, driver: None },
    Framework { title: "nextest", hook: &nextest::Nextest, driver: None },
];
/// For a project that shows no sign of any.
const USUAL: &dyn Driver = &pytest::Pytest;

struct Framework {
    title: &'static str,
    hook: &'static dyn Hook,
    driver: Option<&'static dyn Driver>,
}

/// What can be known of a framework before its tests are found.
pub trait Driver: Sync {
    /// As `--runner` takes it.
    fn name(&self) -> &'static str;

    fn add_conventions(&self, conventions: &mut Conventions);

    /// Whether a path on the command line is one of its own.
    fn owns(&self, path: &str) -> bool;

    fn is_project(&self, folder: &Path) -> bool;

    /// Whether the flags are ones that only it takes.
    fn is_asked_for(&self, flags: &FrameworkArgs) -> bool;

    fn discover(&self, workspace: &Workspace, target: &Target, options: &Options) -> Result<Box<dyn Runner>>;

    /// What a test gets in the first run of the suite.
    fn first_timeout(&self) -> Duration;

    fn parts(&self, name: &str) -> Parts;

    /// What has to be loaded for the test or unit that the user names, if the name says.
    fn unit_of<'n>(&self, name: &'n str) -> Option<&'n str>;

    /// The tests through which one in a report may have to be run, the innermost first.
    fn runs_through<'n>(&self, _name: &'n str) -> Vec<&'n str> {
        Vec::new()
    }

    /// What to start a flaky test with until it is fixed.
    fn flaky_mark(&self) -> Option<&'static str> {
        None
    }
}

pub struct Options<'a> {
    pub flags: &'a FrameworkArgs,
    /// Whether trials may use a race detector.
    pub race: bool,
    /// Whether trials may be provoked, and should be about the smallest tests that can run by themselves.
    pub diagnoses: bool,
    pub share_services: bool,
}

fn drivers() -> impl Iterator<Item = &'static dyn Driver> {
    FRAMEWORKS.iter().filter_map(|framework| framework.driver)
}

/// Those of every framework, since one project may use several.
pub fn conventions() -> Conventions {
    let mut conventions = Conventions::default();
    drivers().for_each(|driver| driver.add_conventions(&mut conventions));
    conventions
}

/// The frameworks that `run` sees, in words.
pub fn titles() -> String {
    let titles: Vec<_> = FRAMEWORKS.iter().map(|framework| framework.title).collect();
    format!("{} and {}", titles[..titles.len() - 1].join(", "), titles[titles.len() - 1])
}
