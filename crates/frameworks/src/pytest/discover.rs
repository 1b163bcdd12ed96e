//! The first start: finds the tests, and what can be varied here.

use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::{Capabilities, Cause, Dimension, Skipped, Suite, Test};
use flakelab_secrets::conceal;

use super::interpreter::Interpreter;
use super::launch::{Launcher, Purpose};
use super::plugin::Plugin;
use super::protocol::Collected;
use super::runner::PytestRunner;
use super::server::{Key, Server};
use crate::Options;
use flakelab_common::shell;
use flakelab_engine::workspace::{Job, Workspace};
use flakelab_engine::{Target, surroundings};

impl PytestRunner {
    pub fn discover(workspace: &Workspace, target: &Target, options: &Options) -> Result<Self> {
        let project = &workspace.project;
        let path = |word: &String| {
            let cause = || format!("{word} is outside the project at {}", project.root.display());
            project.inside(word).ok_or_else(|| {
                UserError::new(cause(), "Run flakelab in the folder of the project that has those tests.")
            })
        };
        let mut launcher = Launcher {
            python: Interpreter::find(options.flags.python.as_deref(), &workspace.project)?,
            plugin: Plugin::unpack(&workspace.scratch.path)?,
            as_module: false,
            paths: target.paths.iter().map(path).collect::<Result<_, _>>()?,
            arguments: target
                .arguments
                .iter()
                .map(|word| project.inside(word).unwrap_or_else(|| word.clone()))
                .collect(),
        };
        let (first, locales) = std::thread::scope(|scope| {
            let locales = target.varies_environment.then(|| scope.spawn(surroundings::locales));
            (
                first_server(&mut launcher, workspace, target),
                locales.and_then(|thread| thread.join().ok()).unwrap_or_default(),
            )
        });
        let (mut server, start_up) = first?;
        let listed = std::mem::take(&mut server.collected.tests);
        let facts = server.collected.clone();

        // A path after `--` would otherwise be added to every printed command.
        for path in facts.paths.iter().filter(|path| !target.paths.contains(path)) {
            if let Some(place) = launcher.arguments.iter().rposition(|argument| argument == path) {
                launcher.paths.push(launcher.arguments.remove(place));
            }
        }
        let (tests, groups) = listed
            .into_iter()
            .map(|listed| {
                (
                    Test {
                        parts: super::parts(&listed.name),
                        name: listed.name,
                        unit: listed.span.file.clone(),
                        span: Some(listed.span),
                    },
                    listed.group,
                )
            })
            .unzip();
        // System frameworks on macOS are not safe to use after a fork.
        let may_fork = !options.flags.no_fork && cfg!(target_os = "linux");
        let forks = facts.can_fork && may_fork;
        let mut suite = Suite {
            tests,
            uncollected: server.uncollected.clone(),
            ruled_out: vec![Cause::Race, Cause::MapOrder],
            zones: surroundings::zones(),
            locales: locales.0,
            terminals: surroundings::terminals(),
            variables: surroundings::other_machine(),
            reads_at_import: facts.reads_at_import.clone(),
            ambient: surroundings::ambient(),
            schedules: Vec::new(),
            draws_at_import: facts.draws_at_import,
            capabilities: Capabilities {
                observes: true,
                isolates_units: false,
                keeps_group_order: false,
                repeats: true,
                has_lockstep: false,
                has_workers: true,
                forks,
                services_may_overlap: facts.uses_workers || options.share_services,
            },
            wording: super::WORDING,
            start_up,
            trial_overhead: if forks {
                Duration::from_millis(8) + Duration::from_micros(facts.kilobytes / 20)
            } else {
                start_up
            },
            skipped: Vec::new(),
        };
        rule_out(&mut suite, &facts, &locales.1, workspace.project.in_place);
        Ok(Self::new(launcher, suite, groups, server, may_fork))
    }
}

fn first_server(launcher: &mut Launcher, workspace: &Workspace, target: &Target) -> Result<(Server, Duration)> {
    let start = |launcher: &Launcher| -> Result<Result<(Server, Duration), UserError>> {
        let mut job = workspace.job(0)?;
        let (began, key) =
            (Instant::now(), Key { conditions: target.conditions.at_start(), files: None, fixtures: Vec::new() });
        Ok(match Server::start(launcher, &mut job, key, Purpose::Listing, &workspace.halt)? {
            None => Err(did_not_start(launcher, &job)),
            Some(server) if server.collected.tests.is_empty() => Err(found_nothing(&server)),
            Some(server) => Ok((server, began.elapsed())),
        })
    };
    let mut first = start(launcher)?;
    let errors = match &first {
        Ok((server, _)) => server.uncollected.iter().map(|file| file.error.as_str()).collect(),
        Err(error) => error.cause.clone(),
    };
    // Many projects run only as `python -m pytest`.
    if errors.contains("No module named") && !workspace.halt.is_due() {
        let count = |result: &Result<(Server, Duration), UserError>| {
            result.as_ref().map_or(0, |(server, _)| server.collected.tests.len())
        };
        let tests_before = count(&first);
        drop(first);
        launcher.as_module = true;
        first = start(launcher)?;
        if count(&first) <= tests_before && tests_before > 0 {
            drop(first);
            launcher.as_module = false;
            first = start(launcher)?;
        }
    }
    Ok(first?)
}

fn did_not_start(launcher: &Launcher, job: &Job) -> UserError {
    let (said, python) = (job.last_words(15), launcher.python.path.to_string_lossy());
    if said.contains("No module named 'pytest'") || said.contains("No module named '_pytest'") {
        let install = shell::join([&python, "-m", "pip", "install", "pytest"]);
        return UserError::new(
            format!("pytest is not installed for {python}"),
            format!("Activate the project's environment, give --python, or run: {install}"),
        );
    }
    let words = [launcher.python.pytest(false), launcher.paths.clone(), launcher.arguments.clone()].concat();
    UserError::new(
        format!("pytest could not collect the tests:\n{said}"),
        format!("Make this work first: {} --collect-only", shell::join(conceal(&words))),
    )
}

fn found_nothing(server: &Server) -> UserError {
    if server.uncollected.is_empty() {
        let cause = format!("pytest found no tests in {}", server.collected.paths.join(", "));
        return UserError::new(cause, "Run flakelab from the project's root, or give the path of the tests.");
    }
    let errors: String =
        server.uncollected.iter().take(10).map(|file| format!("\n{}: {}", file.unit, file.error)).collect();
    UserError::new(
        format!("no test could be collected:{errors}"),
        "Fix these errors, or check that this is the project's environment (--python).",
    )
}

fn rule_out(suite: &mut Suite, facts: &Collected, missing_locales: &[String], in_place: bool) {
    let mut skip = |dimension, cause: Option<Cause>, why: &str| {
        suite.ruled_out.extend(cause);
        suite.skipped.push(Skipped { dimension, why: why.into() });
    };
    if !facts.has_xdist {
        skip(Dimension::Parallel, Some(Cause::Parallel), "pytest-xdist is not installed");
    } else if facts.is_exclusive && !facts.uses_workers {
        skip(
            Dimension::Parallel,
            Some(Cause::Parallel),
            "collection itself uses a service or a port, which two workers would share",
        );
    }
    if let Some(hook) = &facts.order_fixed_by {
        skip(Dimension::Order, None, &format!("{hook} sorts all tests, so none ran before one that it puts earlier"));
    }
    if !missing_locales.is_empty() {
        let why = format!("{} could not be built; install the `locales` package", missing_locales.join(" and "));
        skip(Dimension::Environment, None, &why);
    }
    if !facts.has_preload {
        let needs =
            "needs Linux with glibc, a dynamically linked Python with ctypes, and a TMPDIR that allows execution";
        skip(Dimension::Clock, Some(Cause::Clock), &format!("moving the clock {needs}"));
        skip(Dimension::Timing, None, &format!("stalling a test and waking left-over threads {needs}"));
        skip(Dimension::Files, Some(Cause::FileOrder), &format!("changing listings and file times {needs}"));
    }
    if in_place {
        skip(Dimension::Files, Some(Cause::Leftover), "with --in-place, files are not put back between trials");
    }
    suite.ruled_out.extend((!facts.has_preload).then_some(Cause::FileTime));
}
