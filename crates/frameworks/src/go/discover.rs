//! Finds the packages, builds them and lists their tests.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_diagnosis::{Capabilities, Cause, Dimension, Setting, Skipped, Span, Suite, Test, Uncollected};
use walkdir::{DirEntry, WalkDir};

use super::arguments::{Arguments, split_selection};
use super::hooks;
use super::runner::{Built, GoRunner};
use super::subtests::definitions;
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
        let mut toolchain = Toolchain::find(options.flags.go.as_deref(), flags, workspace)?;

        let patterns = [target.paths.clone(), std::mem::take(&mut arguments.packages)].concat();
        let mut uncollected = Vec::new();
        let packages = packages(&toolchain, &workspace.project.directory(), &patterns, &mut uncollected)?;
        if let Some(first) = packages.first().filter(|_| options.diagnoses) {
            toolchain.hook_into_library(&*workspace.job(0)?, &first.module)?;
        }
        let suite = Suite { uncollected, ..suite(&toolchain, options, workspace.project.in_place) };
        let plain = toolchain.build(&*workspace.job(0)?, &packages, false)?;
        let raced = match suite.ruled_out.contains(&Cause::Race) {
            true => vec![Err(String::new()); packages.len()],
            false => toolchain.build(&*workspace.job(0)?, &packages, true)?,
        };

        let is_named = |test: &str| target.named.iter().any(|it| it.rsplit("::").next() == Some(test));
        let may_split = |test: &str| options.diagnoses && subtests.is_empty() && !is_named(test);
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
                Ok((built, names)) => go.add(built, names, may_split),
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

    fn add(&mut self, mut built: Built, names: Vec<String>, may_split: impl Fn(&str) -> bool) {
        let (mut definitions, directory) = (definitions(&built.package), self.project.directory());
        let mut seen = HashSet::new();
        // A package and its external tests may each have a test of one name. Go runs them together.
        for name in names.into_iter().filter(|name| seen.insert(name.clone())) {
            let tests = match definitions.remove(&name) {
                Some(parent) if !parent.subtests.is_empty() && may_split(&name) => {
                    parent.subtests.into_iter().map(|it| (format!("{name}/{}", it.name), Some(it))).collect()
                }
                whole => vec![(name, whole)],
            };
            for (name, definition) in tests {
                let span = definition.map(|it| Span {
                    file: it.file.strip_prefix(&directory).unwrap_or(&it.file).to_string_lossy().into(),
                    lines: Some(it.lines),
                });
                let (unit, id) = (built.package.import_path.clone(), format!("{}::{name}", built.package.import_path));
                self.suite.tests.push(Test { parts: super::parts(&id), name: id, unit, span });
                built.ids.insert(name, self.package_of.len());
                self.package_of.push(self.packages.len());
            }
        }
        self.packages.push(built);
    }
}

fn suite(toolchain: &Toolchain, options: &Options, in_place: bool) -> Suite {
    use Cause::{AddressOrder, FileOrder, FileTime, HashSeed, Import, Locale, Random, Repeat, RowOrder};
    let mut suite = Suite {
        ruled_out: vec![Import, Locale, HashSeed, AddressOrder, Random, FileOrder, FileTime, RowOrder, Repeat],
        // Go takes only the names of zones, and has a database of its own to fall back on.
        zones: surroundings::zone_names(),
        terminals: surroundings::terminals(),
        variables: surroundings::other_machine(),
        ambient: surroundings::ambient(),
        schedules: vec![Setting::Race, Setting::Procs(1), Setting::Procs(16)],
        wording: super::WORDING,
        capabilities: Capabilities {
            isolates_units: true,
            keeps_group_order: true,
            has_lockstep: toolchain.hooked_parts > 0,
            ..Capabilities::default()
        },
        ..Suite::default()
    };
    for part in &hooks::PARTS[toolchain.hooked_parts..] {
        let why = format!("{} does not fit the standard library of this {}", part.what, toolchain.version);
        suite.skipped.extend(options.diagnoses.then_some(Skipped { dimension: part.dimension, why }));
        suite.ruled_out.extend(part.causes);
    }
    let no_race = toolchain.no_race.clone().filter(|_| options.race);
    suite.skipped.extend(no_race.map(|why| Skipped { dimension: Dimension::Parallel, why }));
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
