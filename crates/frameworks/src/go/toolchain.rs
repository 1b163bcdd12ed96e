//! The `go` command: finding it, listing packages and building their tests.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use flakelab_common::UserError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks;
use super::relocate::Binary;
use flakelab_engine::Halt;
use flakelab_engine::process::Process;
use flakelab_engine::workspace::{Job, Workspace, remove};

const LONGEST_BUILD: Duration = Duration::from_secs(3600);
/// Added to each package's tests.
const OVERLAY: [(&str, &str); 2] = [
    ("order_test.go", include_str!("overlay/order_test.go")),
    ("writes_test.go", include_str!("overlay/writes_test.go")),
];

pub struct Toolchain {
    /// As the user would type it.
    pub name: String,
    pub root: PathBuf,
    /// Why the race detector cannot be used, if it cannot.
    pub no_race: Option<String>,
    path: PathBuf,
    flags: Vec<String>,
    /// What linking the overlay takes, with the user's own `-ldflags`.
    link_flags: Option<String>,
    /// The files that replace those of the standard library, and how many of the [`hooks::PARTS`] they have.
    library: serde_json::Map<String, Value>,
    pub hooked_parts: usize,
    pub version: String,
    pub halt: Halt,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Package {
    pub import_path: String,
    pub name: String,
    pub dir: PathBuf,
    pub test_go_files: Vec<String>,
    pub x_test_go_files: Vec<String>,
    pub error: Option<PackageError>,
    /// Where `go` has to run to see it.
    #[serde(skip)]
    pub module: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PackageError {
    pub err: String,
}

impl Toolchain {
    pub fn find(given: Option<&Path>, flags: Vec<String>, workspace: &Workspace) -> Result<Self> {
        let wrapper = Path::new("./tool/go");
        let name = given.unwrap_or(if wrapper.is_file() { wrapper } else { Path::new("go") });
        let path = which::which(name).map_err(|_| {
            UserError::new(format!("{} was not found", name.display()), "Install Go, or give its path with --go.")
        })?;
        let (name, halt) = (name.to_string_lossy().into(), workspace.halt.clone());
        let mut go = Self {
            name,
            root: PathBuf::new(),
            no_race: None,
            path: std::path::absolute(path)?,
            flags,
            link_flags: None,
            library: Default::default(),
            hooked_parts: 0,
            version: String::new(),
            halt,
        };

        let mut env = Command::new(&go.path);
        env.args(["env", "GOVERSION", "GOFLAGS", "GOROOT", "CGO_ENABLED", "CC"]);
        let said = go.run(env, &workspace.project.directory())?.map_err(|said| {
            UserError::new(format!("`go env` failed:\n{}", said.trim_end()), "Make that command work in this folder.")
        })?;
        if let [.., version, defaults, root, cgo, compiler] = said.lines().collect::<Vec<_>>()[..] {
            // From Go 1.23 on, the linker has to be told to allow the hook in `writes_test.go`.
            let mut given = defaults.split(' ').chain(go.flags.iter().map(String::as_str));
            let own = given.rfind(|flag| flag.starts_with("-ldflags=")).unwrap_or("-ldflags=");
            let is_old = ["go1.21", "go1.22"].iter().any(|old| version.starts_with(old));
            go.link_flags = (!is_old).then(|| format!("{own} -checklinkname=0"));
            (go.root, go.version) = (root.into(), version.into());
            let compiler = compiler.split(' ').next().unwrap_or_default();
            let has_cgo = cgo == "1" && which::which(compiler).is_ok();
            let why =
                format!("-race was skipped: it needs cgo, and CGO_ENABLED={cgo} with CC={compiler} does not give that");
            go.no_race = (!has_cgo && cfg!(target_os = "linux")).then_some(why);
        }
        Ok(go)
    }

    /// Takes as many parts of the hooks as this Go compiles.
    pub fn hook_into_library(&mut self, job: &Job, module: &Path) -> Result<()> {
        let folder = job.folder.join("go/library");
        fs::create_dir_all(&folder)?;
        for parts in (1..=hooks::PARTS.len()).rev() {
            let Some(files) = hooks::files(&self.root, parts) else { continue };
            let mut library = serde_json::Map::new();
            for (nth, (path, text)) in files.into_iter().enumerate() {
                fs::write(folder.join(format!("{nth}.go")), text)?;
                library.insert(path.to_string_lossy().into(), json!(folder.join(format!("{nth}.go"))));
            }
            let mut build = job.command(&self.path);
            build.args(["build", &overlay_flag(&library, &folder)?]).args(self.build_flags()).arg("testing");
            if self.run(build, &job.path(module))?.inspect_err(|said| tracing::debug!("{said}")).is_ok() {
                (self.library, self.hooked_parts) = (library, parts);
                break;
            }
        }
        Ok(())
    }

    fn build_flags(&self) -> impl Iterator<Item = &String> {
        self.flags
            .iter()
            .filter(|flag| !["-vet", "-exec"].iter().any(|only_for_tests| flag.starts_with(only_for_tests)))
    }

    /// What it printed: as `Ok` if it succeeded.
    fn run(&self, mut command: Command, folder: &Path) -> Result<Result<String, String>> {
        command.current_dir(folder).env("PWD", folder).stdin(Stdio::null());
        let (output, status) = Process::capture(command)?.finish(LONGEST_BUILD, &self.halt)?;
        Ok(if status.is_some_and(|status| status.success()) { Ok(output) } else { Err(output) })
    }

    pub fn list(&self, folder: &Path, patterns: &[String]) -> Result<Result<Vec<Package>, String>> {
        let fields = "-json=ImportPath,Name,Dir,TestGoFiles,XTestGoFiles,Error";
        let mut list = Command::new(&self.path);
        list.args(["list", "-e", fields]).args(self.build_flags()).args(patterns);
        Ok(self.run(list, folder)?.map(|listing| {
            // Notes such as "go: downloading" come on lines of their own.
            let json: String = listing.lines().filter(|line| line.starts_with(['{', '}', '\t'])).collect();
            let packages = serde_json::Deserializer::from_str(&json).into_iter::<Package>().flatten();
            packages.map(|package| Package { module: folder.into(), ..package }).collect()
        }))
    }

    /// Builds each package's test binary from the job's copy. Returns each binary, or why there is none.
    pub fn build(&self, job: &Job, packages: &[Package], race: bool) -> Result<Vec<Result<Binary, String>>> {
        let (folder, mode) = (&job.folder.join("go"), if race { "race" } else { "plain" });
        fs::create_dir_all(folder)?;
        let overlay: Vec<_> = [write_overlay(job, packages, folder, self.library.clone())?]
            .into_iter()
            .chain(self.link_flags.clone())
            .collect();
        let compile = |batch: &[usize], overlay: &[String]| {
            let (output, mut command) = (folder.join("new/"), job.command(&self.path));
            remove(&output)?;
            command.args(["test", "-c", "-vet=off", "-o"]).arg(&output).args(race.then_some("-race"));
            command.args(&self.flags).args(overlay).args(batch.iter().map(|&nth| &packages[nth].import_path));
            let said = self.run(command, &job.path(&packages[batch[0]].module))?;
            let keep = |&nth: &usize| {
                let (own, name) =
                    (folder.join(format!("{mode}-{nth}")), format!("{}.test", binary_name(&packages[nth])));
                let binary = Binary { path: own.join(&name), built_in: job.folder.clone() };
                let moved = fs::create_dir_all(own).and_then(|()| fs::rename(output.join(name), &binary.path));
                let error = || first_error(&job.as_the_user_sees(said.as_ref().unwrap_or_else(|said| said)));
                moved.map(|()| binary).map_err(|_| error())
            };
            anyhow::Ok(batch.iter().map(keep).collect::<Vec<_>>())
        };
        let mut binaries = vec![Err(String::new()); packages.len()];
        for batch in batches(packages) {
            for (&nth, mut binary) in batch.iter().zip(compile(&batch, &overlay)?) {
                // Alone, its error is its own. Without the overlay, it can at least run in its usual order.
                for overlay in (batch.len() > 1).then_some(&overlay[..]).into_iter().chain([&[][..]]) {
                    if binary.is_err() && !self.halt.is_due() && !job.tripwire().is_some_and(|it| it.is_tripped()) {
                        binary = compile(&[nth], overlay)?.remove(0);
                    }
                }
                binaries[nth] = binary;
            }
        }
        Ok(binaries)
    }
}

/// Go leaves a major version out of the name.
fn binary_name(package: &Package) -> &str {
    let is_version =
        |part: &str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok_and(|number| number > 1));
    let mut parts = package.import_path.rsplit('/');
    let last = parts.next().unwrap_or_default();
    parts.next().filter(|_| is_version(last)).unwrap_or(last)
}

/// One `go test -c` builds many packages side by side, if they are in one module and their names differ.
fn batches(packages: &[Package]) -> Vec<Vec<usize>> {
    let mut batches: Vec<(Vec<usize>, HashSet<&str>)> = Vec::new();
    for (nth, package) in packages.iter().enumerate() {
        let name = binary_name(package);
        let fits = |(batch, names): &(Vec<usize>, HashSet<&str>)| {
            packages[batch[0]].module == package.module && !names.contains(name)
        };
        let place = batches.iter().position(fits).unwrap_or(batches.len());
        batches.resize_with(batches.len().max(place + 1), Default::default);
        batches[place].0.push(nth);
        batches[place].1.insert(name);
    }
    batches.into_iter().map(|(batch, _)| batch).collect()
}

fn write_overlay(
    job: &Job,
    packages: &[Package],
    folder: &Path,
    mut replace: serde_json::Map<String, Value>,
) -> Result<String> {
    for package in packages {
        for (name, text) in OVERLAY {
            let source = folder.join(format!("{}_{name}", package.name));
            fs::write(&source, text.replace("PACKAGE", &package.name))?;
            let place = job.path(&package.dir).join(format!("zz_flakelab_{name}"));
            replace.insert(place.to_string_lossy().into(), json!(source.to_string_lossy()));
        }
    }
    overlay_flag(&replace, folder)
}

fn overlay_flag(replace: &serde_json::Map<String, Value>, folder: &Path) -> Result<String> {
    fs::write(folder.join("overlay.json"), json!({ "Replace": replace }).to_string())?;
    Ok(format!("-overlay={}", folder.join("overlay.json").display()))
}

pub fn first_error(output: &str) -> String {
    let is_error = |line: &&str| !line.is_empty() && !line.starts_with('#') && !line.starts_with("go: downloading");
    output.lines().find(is_error).unwrap_or("it did not build").into()
}
