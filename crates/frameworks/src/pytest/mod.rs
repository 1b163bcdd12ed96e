//! pytest. The code that runs inside it is in `python/`.

mod conditions;
mod discover;
mod events;
mod hook;
mod interpreter;
mod launch;
mod plugin;
mod protocol;
mod runner;
mod server;
mod syntax;
mod workers;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Advice, Parts, Setting, StateKind, Wording};
use flakelab_engine::{Conventions, Runner, Target, Workspace};

use self::runner::PytestRunner;
use crate::{Driver, FrameworkArgs, Options};

const PROJECT_FILES: [&str; 6] = ["pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py"];

const WORDING: Wording = Wording {
    setting: |setting| {
        if let Setting::HashSeed(seed) = setting { Some(format!("PYTHONHASHSEED={seed}")) } else { None }
    },
    advice: |advice| match advice {
        Advice::Restore(Some(StateKind::Variable)) => Some("monkeypatch.setenv does that"),
        Advice::Restore(Some(StateKind::WorkingDirectory)) => Some("monkeypatch.chdir does that"),
        Advice::Restore(Some(StateKind::Cache)) => Some("call cache_clear() in a fixture's teardown"),
        Advice::Restore(Some(StateKind::SharedCache)) => Some("call cache.clear() in a fixture's teardown"),
        Advice::Restore(Some(StateKind::Setting)) => Some("use override_settings, or the settings fixture"),
        Advice::Restore(Some(StateKind::Activation)) => Some("use `with override(...)` in place of activate()"),
        Advice::Restore(Some(StateKind::Context)) => Some("reset or delete it in a fixture's teardown"),
        Advice::Restore(Some(StateKind::Generator)) => Some("give each test a generator of its own"),
        Advice::Restore(Some(StateKind::Thread)) => Some("stop the thread and join it in a teardown"),
        Advice::Restore(Some(StateKind::OpenFile)) => Some("close it, best in a with block"),
        Advice::Restore(_) => Some("use monkeypatch, or a fixture with a teardown"),
        Advice::Separate => {
            Some("Give each its own (tmp_path, port 0), or put both in one xdist_group and run with --dist loadgroup.")
        }
        Advice::Await => Some("Join it, or wait for an event or a message from it with a limit of several seconds."),
        Advice::SetVariable => Some("Fix its value with monkeypatch.setenv or delenv."),
        Advice::SupportFile => Some("a conftest.py"),
        Advice::Synchronise => None,
    },
};

pub struct Pytest;

impl Driver for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn add_conventions(&self, conventions: &mut Conventions) {
        conventions.project_files.extend(PROJECT_FILES);
        conventions.source_endings.push("py");
        conventions.own_files.extend([".pytest_cache", "pytest-of-"]);
    }

    fn owns(&self, path: &str) -> bool {
        path.contains(".py")
    }

    fn is_project(&self, folder: &Path) -> bool {
        PROJECT_FILES.iter().chain(&["conftest.py"]).any(|name| folder.join(name).exists())
    }

    fn is_asked_for(&self, flags: &FrameworkArgs) -> bool {
        flags.python.is_some()
    }

    fn discover(&self, workspace: &Workspace, target: &Target, options: &Options) -> Result<Box<dyn Runner>> {
        Ok(Box::new(PytestRunner::discover(workspace, target, options)?))
    }

    /// A test may have to build a fixture for the whole session, and being cut off there does harm.
    fn first_timeout(&self) -> Duration {
        Duration::from_secs(120)
    }

    fn parts(&self, name: &str) -> Parts {
        parts(name)
    }

    fn unit_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.split("::").next().filter(|file| Path::new(file).is_file())
    }
}

/// Of `file::Class::function[parameters]`.
fn parts(name: &str) -> Parts {
    let title = name.find("::").map_or(0, |end| end + 2);
    let function = name[title..].find('[').filter(|_| title > 0).map_or(name.len(), |bracket| title + bracket);
    Parts { ends: name[..function].match_indices("::").map(|(end, _)| end).chain([function]).collect(), title }
}
