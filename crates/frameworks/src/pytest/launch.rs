//! The ways in which pytest is started.

use std::io::PipeWriter;
use std::process::Command;

use anyhow::Result;
use flakelab_diagnosis::Conditions;

use super::conditions;
use super::interpreter::Interpreter;
use super::plugin::Plugin;
use super::protocol::{Early, Named, Start};
use super::server::Key;
use flakelab_engine::process::{Process, prepend};
use flakelab_engine::surroundings::set_variables;
use flakelab_engine::workspace::Job;

pub struct Launcher {
    pub python: Interpreter,
    pub plugin: Plugin,
    /// Like `python -m pytest`, which puts the working directory on `sys.path`.
    pub as_module: bool,
    pub paths: Vec<String>,
    pub arguments: Vec<String>,
}

/// What a server is first started for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Listing,
    /// A trial that starts with this test.
    Running(Option<Named<'a>>),
}

impl Launcher {
    pub fn serve(&self, job: &Job, key: &Key, purpose: Purpose) -> Result<(Process, PipeWriter)> {
        let (mut command, import_seed) = self.command(job, &key.conditions, key.files.as_deref())?;
        command.envs(matches!(purpose, Purpose::Listing).then_some(("FLAKELAB_LIST_TESTS", "1")));
        let early = match purpose {
            Purpose::Running(Some(test)) if !key.fixtures.is_empty() => Some(Early { test, fixtures: &key.fixtures }),
            _ => None,
        };
        self.plugin.spawn(job, command, &Start { mode: "serve", import_seed, early })
    }

    /// A real pytest-xdist run of the request in the job's folder.
    pub fn distribute(&self, job: &Job, key: &Key, workers: u32, distribution: &str) -> Result<Process> {
        let (mut command, import_seed) = self.command(job, &key.conditions, key.files.as_deref())?;
        command.args(["-n", &workers.to_string(), "--dist", distribution, "--max-worker-restart=1000"]);
        Ok(self.plugin.spawn(job, command, &Start { mode: "workers", import_seed, early: None })?.0)
    }

    /// A shell command, with only the part of the plugin that reports outcomes.
    pub fn observe(&self, job: &Job, script: &str) -> Result<Process> {
        let mut command = job.shell(script);
        prepend(&mut command, "PYTEST_ADDOPTS", "-p flakelab_pytest.plugin", " ");
        Ok(self.plugin.spawn(job, command, &Start { mode: "observe", ..Start::default() })?.0)
    }

    fn command(&self, job: &Job, conditions: &Conditions, files: Option<&[String]>) -> Result<(Command, u32)> {
        let applied = conditions::apply(conditions)?;
        let mut command = job.command(&self.python.path);
        command.arg(self.plugin.launcher()).args(files.unwrap_or(&self.paths));
        command.args(self.arguments.iter().map(|argument| job.redirect(argument)));
        command.env("PYTHONHASHSEED", "0").envs(applied.variables);
        set_variables(&mut command, conditions, job)?;
        command.envs(self.as_module.then_some(("FLAKELAB_AS_MODULE", "1")));
        Ok((command, applied.import_seed))
    }
}
