//! Finds the packages, builds them and lists their tests.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::{Capabilities, Cause, Dimension, Setting, Skipped, Span, Suite, Test, Uncollected};
use walkdir::{DirEntry, WalkDir};

use super::arguments::{Arguments, split_selection};
use super::runner::{Built, GoRunner};
use super::toolchain::{Package, Toolchain, first_error};
use crate::Options;
use flakelab_engine::process::Process;
use flakelab_engine::workspace::Workspace;
use flakelab_engine::{Target, surroundings};

/// These would spoil a trial, or are flakelab's to decide.
const OVERRIDDEN: [&str; 14] = [
    "count",
    "failfast",
    "shuffle",
    "timeout",
    "v",
    "json",
    "cpu",
    "list",
    "bench",
    "fuzz",
    "coverprofile",
    "cover",
    "coverpkg",
    "covermode",
];

impl GoRunner {
    pub fn discover(workspace: &Workspace, target: &Target, options: &Options) -> Result<Self> {
        let mut arguments = Arguments::parse(&target.arguments);
        arguments.take(&OVERRIDDEN);
        let selection = arguments.take(&["run"]).unwrap_or(".".into());
        let (selected, subtests) = split_selection(&selection).ok_or_else(|| {
            UserError::new(
                format!("-run {selection} selects other subtests for each test"),
                "Group the alternatives, as in (TestA|TestB)/case, or run each by itself.",
            )
        })?;
        let flags = arguments.build.iter().map(|flag| flag.spelt("")).collect();
        let toolchain = Toolchain::find(options.flags.go.as_deref(), flags, workspace)?;

        let mut suite = suite(&toolchain, options, workspace.project.in_place);
        let patterns = [target.paths.clone(), std::mem::take(&mut arguments.packages)].concat();
        let packages = packages(&toolchain, &workspace.project.directory(), &patterns, &mut suite.uncollected)?;
        let plain = toolchain.build(&*workspace.job(0)?, &packages, false)?;
        let raced = match suite.ruled_out.contains(&Cause::Race) {
            true => vec![Err(String::new()); packages.len()],
            false => toolchain.build(&*workspace.job(0)?, &packages, true)?,
        };

        let directory = workspace.project.directory();
        let mut go = Self {
            toolchain,
            arguments,
            subtests: subtests.into(),
            suite,
            packages: Vec::new(),
            package_of: Vec::new(),
            project: workspace.project.clone(),
        };
        for ((package, plain), raced) in packages.into_iter().zip(plain).zip(raced) {
            let unit = package.import_path.clone();
            if let (Ok(_), Err(error), false) = (&plain, &raced, go.suite.ruled_out.contains(&Cause::Race)) {
                go.suite.skipped.push(Skipped {
                    dimension: Dimension::Parallel,
                    why: format!("-race was skipped for {unit}: {error}"),
                });
            }
            let built = plain.map(|plain| Built { package, plain, raced: raced.ok(), ids: HashMap::new() });
            let listed = match built {
                Ok(built) => go.list(workspace, &built, selected)?.map(|names| (built, names)),
                Err(error) => Err(error),
            };
            match listed {
                Ok((built, names)) => go.add(built, names, &directory),
                Err(error) => go.suite.uncollected.push(Uncollected { unit, error }),
            }
        }
        if go.suite.tests.is_empty() {
            return Err(found_nothing(&go.suite.uncollected).into());
        }
        Ok(go)
    }

    fn list(&mut self, workspace: &Workspace, built: &Built, selected: &str) -> Result<Result<Vec<String>, String>> {
        let mut command = self.command(&*workspace.job(0)?, built, &built.plain)?;
        command.args(["-test.list", selected]).args(&self.arguments.custom);
        let began = Instant::now();
        let (output, status) = Process::capture(command)?.finish(Duration::from_secs(300), &workspace.halt)?;
        self.suite.start_up = self.suite.start_up.max(began.elapsed());
        self.suite.trial_overhead = self.suite.start_up;
        let is_test = |line: &&str| {
            ["Test", "Example", "Fuzz"].iter().any(|kind| line.starts_with(kind))
                && line.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let names: Vec<_> = output.lines().filter(is_test).map(String::from).collect();
        Ok(if names.is_empty() && !status.is_some_and(|status| status.success()) {
            Err(first_error(&output))
        } else {
            Ok(names)
        })
    }

    fn add(&mut self, mut built: Built, names: Vec<String>, directory: &Path) {
        let places = definitions(&built.package);
        for name in names {
            // A package and its external tests may each have a test of one name. Go runs them together.
            if built.ids.contains_key(&name) {
                continue;
            }
            let span = places.get(&name).map(|(file, lines)| Span {
                file: file.strip_prefix(directory).unwrap_or(file).to_string_lossy().into(),
                lines: Some(lines.clone()),
            });
            let (unit, id) = (built.package.import_path.clone(), format!("{}::{name}", built.package.import_path));
            self.suite.tests.push(Test { parts: super::parts(&id), name: id, unit, span });
            built.ids.insert(name, self.package_of.len());
            self.package_of.push(self.packages.len());
        }
        self.packages.push(built);
    }
}

fn suite(toolchain: &Toolchain, options: &Options, in_place: bool) -> Suite {
    let mut suite = Suite {
        ruled_out: vec![
            Cause::Import,
            Cause::Locale,
            Cause::HashSeed,
            Cause::Random,
            Cause::Clock,
            Cause::FileOrder,
            Cause::Timing,
            Cause::Repeat,
        ],
        // Go takes only the names of zones, and has a database of its own to fall back on.
        zones: surroundings::zone_names(),
        ambient: surroundings::ambient(),
        schedules: vec![Setting::Race, Setting::Race, Setting::Procs(1), Setting::Procs(16)],
        wording: super::WORDING,
        capabilities: Capabilities { isolates_units: true, ..Capabilities::default() },
        ..Suite::default()
    };
    let mut skip = |dimension, why: &str| suite.skipped.push(Skipped { dimension, why: why.into() });
    skip(Dimension::Environment, "Go ignores the locale, so only time zones are tried");
    skip(Dimension::Seed, "Go seeds maps and generators anew in every process, and they cannot be pinned");
    skip(Dimension::Clock, "Go reads the clock without the C library, so it cannot be moved");
    skip(Dimension::Files, "os.ReadDir sorts its entries, so only leftover files are tried");
    skip(Dimension::Timing, "single goroutines cannot be delayed; `parallel` varies their scheduling");
    skip(Dimension::Repeat, "many Go tests are not meant to run twice in one process");
    if let Some(why) = toolchain.no_race.as_ref().filter(|_| options.race) {
        skip(Dimension::Parallel, why);
    }
    suite.ruled_out.extend((toolchain.no_race.is_some() || !options.race).then_some(Cause::Race));
    suite.ruled_out.extend(in_place.then_some(Cause::Leftover));
    suite
}

/// The packages with tests that the patterns name, in this module and in those below it.
fn packages(
    toolchain: &Toolchain,
    directory: &Path,
    patterns: &[String],
    uncollected: &mut Vec<Uncollected>,
) -> Result<Vec<Package>> {
    let everything = ["./...".to_owned()];
    let patterns = if patterns.is_empty() { &everything } else { patterns };
    let is_in_a_module = |folder: &Path| folder.ancestors().any(|folder| folder.join("go.mod").is_file());
    let mut queries: Vec<(PathBuf, Vec<String>)> = Vec::new();
    let mut import_paths = Vec::new();
    for pattern in patterns {
        let folder: PathBuf = directory.join(pattern.strip_suffix("...").unwrap_or(pattern)).components().collect();
        if !folder.is_dir() {
            import_paths.push(pattern.clone());
        } else if pattern.ends_with("...") {
            let own = Some(folder.clone()).filter(|folder| is_in_a_module(folder));
            queries.extend(own.into_iter().chain(modules_below(&folder)).map(|module| (module, everything.to_vec())));
        } else {
            queries.push((folder, vec![".".into()]));
        }
    }
    if !import_paths.is_empty() {
        let modules = std::iter::once(directory.into()).chain(modules_below(directory));
        queries.extend(modules.map(|module| (module, import_paths.clone())));
    }

    let mut found = Vec::new();
    for (folder, patterns) in queries {
        match toolchain.list(&folder, &patterns)? {
            Ok(packages) => found.extend(packages),
            Err(said) => {
                uncollected.push(Uncollected { unit: folder.to_string_lossy().into(), error: first_error(&said) })
            }
        }
    }
    // Of the modules that were asked about an import path, the one that has it knows best.
    found.sort_by_key(|package| {
        (package.import_path.clone(), package.error.is_some(), !package.dir.starts_with(&package.module))
    });
    let mut seen = HashSet::new();
    found.retain(|package| seen.insert(package.import_path.clone()));
    let has_tests = |package: &Package| !package.test_go_files.is_empty() || !package.x_test_go_files.is_empty();
    for package in found.iter().filter(|package| !has_tests(package)) {
        uncollected.extend(
            package
                .error
                .as_ref()
                .map(|error| Uncollected { unit: package.import_path.clone(), error: first_error(&error.err) }),
        );
    }
    found.retain(has_tests);
    Ok(found)
}

fn modules_below(folder: &Path) -> Vec<PathBuf> {
    let may_hold_one = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.file_type().is_dir()
            && !name.starts_with(['.', '_'])
            && !["testdata", "vendor", "node_modules"].contains(&&*name)
    };
    let folders = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(may_hold_one).flatten();
    folders.map(DirEntry::into_path).filter(|folder| folder.join("go.mod").is_file()).collect()
}

/// Where each top-level function of the package's test files is, as gofmt lays them out.
fn definitions(package: &Package) -> HashMap<String, (PathBuf, RangeInclusive<u32>)> {
    let mut places = HashMap::new();
    for file in package.test_go_files.iter().chain(&package.x_test_go_files).map(|name| package.dir.join(name)) {
        let source = fs::read_to_string(&file).unwrap_or_default();
        let mut lines = (1..).zip(source.lines());
        while let Some((first, text)) = lines.next() {
            let Some((name, _)) = text.strip_prefix("func ").and_then(|rest| rest.split_once('(')) else { continue };
            let body = lines.clone().take_while(|(_, text)| !text.starts_with("func "));
            let last = body.filter(|(_, text)| text.starts_with('}')).map(|(line, _)| line).next();
            places.insert(name.into(), (file.clone(), first..=last.filter(|_| !text.ends_with('}')).unwrap_or(first)));
        }
    }
    places
}

fn found_nothing(uncollected: &[Uncollected]) -> UserError {
    if uncollected.is_empty() {
        return UserError::new("go found no tests", "Run flakelab in a Go module, or name the packages.");
    }
    let errors: String =
        uncollected.iter().take(10).map(|package| format!("\n{}: {}", package.unit, package.error)).collect();
    UserError::new(
        format!("no package's tests could be built and listed:{errors}"),
        "Make `go test` work for them first.",
    )
}
