//! Which framework the user means, and the flags that only one of them takes.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::{Driver, USUAL, drivers};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FrameworkArgs {
    /// [default: detected from the paths and the project]
    #[arg(long, ignore_case = true)]
    pub runner: Option<Choice>,
    /// The go command [default: ./tool/go if it exists, else go]
    #[arg(long, value_name = "PATH")]
    pub(crate) go: Option<PathBuf>,
    /// The Python, or the virtual environment, to run pytest with [default: the active one, .venv, or PATH]
    #[arg(long, value_name = "PATH")]
    pub(crate) python: Option<PathBuf>,
    /// Start a new pytest for each trial, as on macOS
    #[arg(long)]
    pub(crate) no_fork: bool,
}

impl FrameworkArgs {
    pub fn choose(&self, paths: &[String]) -> Choice {
        let here = std::env::current_dir().unwrap_or_default();
        let at = |folder: &Path| drivers().find(|driver| driver.is_project(folder));
        let by_path = || paths.iter().find_map(|path| drivers().find(|driver| driver.owns(path)));
        let below = || {
            let folders: Vec<_> = here.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
            drivers().find(|driver| folders.iter().any(|folder| driver.is_project(folder)))
        };
        self.runner.unwrap_or_else(|| {
            let by_flag = by_path().or_else(|| drivers().find(|driver| driver.is_asked_for(self)));
            Choice(by_flag.or_else(|| here.ancestors().find_map(at)).or_else(below).unwrap_or(USUAL))
        })
    }

    /// These flags, with those of a stored hunt where none is given.
    pub fn or(self, stored: &Self) -> Self {
        let Self { runner, go, python, no_fork } = stored.clone();
        Self {
            runner: self.runner.or(runner),
            go: self.go.or(go),
            python: self.python.or(python),
            no_fork: self.no_fork || no_fork,
        }
    }

    /// What another command needs to run tests the same way.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.runner.map(|runner| format!("--runner={}", runner.name())));
        for (flag, program) in [("--python", &self.python), ("--go", &self.go)] {
            words.extend(program.iter().flat_map(|program| [flag.into(), program.to_string_lossy().into()]));
        }
        words
    }
}

/// One driver. It is stored by its name.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub struct Choice(&'static dyn Driver);

impl Deref for Choice {
    type Target = dyn Driver;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl From<Choice> for &'static str {
    fn from(choice: Choice) -> Self {
        choice.name()
    }
}

impl TryFrom<String> for Choice {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_str(&name, true)
    }
}

impl ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Choice>> = LazyLock::new(|| drivers().map(Choice).collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}
