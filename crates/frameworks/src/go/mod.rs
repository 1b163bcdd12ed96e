//! `go test`. The code that is added to each package is in `overlay/`.

mod arguments;
mod discover;
mod failure;
mod hooks;
mod output;
mod provoke;
mod recording;
mod relocate;
mod runner;
mod subtests;
mod syntax;
mod toolchain;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Advice, Parts, Setting, Wording};
use flakelab_engine::{Conventions, Runner, Target, Workspace};

use self::runner::GoRunner;
use crate::{Driver, FrameworkArgs, Options};

const WORDING: Wording = Wording {
    setting: |setting| if let Setting::Procs(count) = setting { Some(format!("GOMAXPROCS={count}")) } else { None },
    advice: |advice| match advice {
        Advice::Restore(_) => Some("t.Cleanup and t.Setenv do that"),
        Advice::Separate => Some("Give each its own, or drop t.Parallel from one."),
        Advice::Synchronise => Some("Synchronise the goroutines with a mutex, a channel or a WaitGroup."),
        Advice::Await => {
            Some("Wait on a channel or a WaitGroup with a limit of several seconds, or use testing/synctest.")
        }
        Advice::SetVariable => Some("Fix its value with t.Setenv."),
        Advice::SupportFile => None,
    },
};

pub struct Go;

impl Driver for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn add_conventions(&self, conventions: &mut Conventions) {
        conventions.project_files.push("go.mod");
        conventions.workspace_files.push("go.work");
        conventions.source_endings.push("go");
        conventions.shared_variables.extend(["GOROOT", "GOPATH", "GOCACHE", "GOMODCACHE"]);
    }

    fn owns(&self, path: &str) -> bool {
        let mut files = Path::new(path).read_dir().into_iter().flatten().flatten();
        path.ends_with("...") || files.any(|entry| entry.path().extension().is_some_and(|it| it == "go"))
    }

    fn is_project(&self, folder: &Path) -> bool {
        ["go.mod", "go.work"].iter().any(|name| folder.join(name).exists())
    }

    fn is_asked_for(&self, flags: &FrameworkArgs) -> bool {
        flags.go.is_some()
    }

    fn discover(&self, workspace: &Workspace, target: &Target, options: &Options) -> Result<Box<dyn Runner>> {
        Ok(Box::new(GoRunner::discover(workspace, target, options)?))
    }

    fn first_timeout(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn parts(&self, name: &str) -> Parts {
        parts(name)
    }

    fn unit_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.split_once("::").map(|(package, _)| package).filter(|package| !package.starts_with("Test"))
    }

    fn runs_through<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let title = parts(name).title;
        name[title..].rmatch_indices('/').filter(|_| title > 0).map(|(slash, _)| &name[..title + slash]).collect()
    }

    fn flaky_mark(&self) -> Option<&'static str> {
        Some(r#"flakytest.Mark(t, "URL of its issue")"#)
    }
}

/// Of `package::Test/subtest`.
fn parts(name: &str) -> Parts {
    let package = name.find("::");
    let title = package.map_or(0, |end| end + 2);
    let parent = name[title..].find('/').filter(|_| title > 0).map(|slash| title + slash);
    Parts { ends: package.into_iter().chain(parent).chain([name.len()]).collect(), title }
}
