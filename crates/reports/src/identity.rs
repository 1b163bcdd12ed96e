//! One identity for a test, whichever report names it and wherever it ran: its file from the root of the
//! repository, or its class or package, then `::` and its name.

use std::collections::HashMap;

use crate::{Case, Place};

/// Where tests are usually kept. An absolute path from another machine is cut at the first of these.
const USUAL_FOLDERS: [&str; 9] = ["packages", "apps", "src", "lib", "test", "tests", "__tests__", "spec", "e2e"];

/// Each marks the folder of a module.
const BUILD_FILES: [&str; 7] =
    ["pom.xml", "build.gradle", "build.gradle.kts", "package.json", "Cargo.toml", "composer.json", "Gemfile"];

/// What two ids of one test have in common. pytest's JUnit form cannot tell a folder from a class.
pub fn key(id: &str) -> String {
    let Some((place, name)) = id.split_once("::") else { return id.into() };
    let (function, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    format!(
        "{}.{}{parameters}",
        place.strip_suffix(".py").unwrap_or(place).replace('/', "."),
        function.replace("::", ".")
    )
}

/// A test covers its parametrised cases and its subtests, and nothing else.
pub fn covers(test: &str, id: &str) -> bool {
    let is_go_test = |name: &str| ["Test", "Example", "Fuzz"].iter().any(|kind| name.starts_with(kind));
    let is_go = id.split_once("::").is_some_and(|(_, name)| is_go_test(name) && !name.contains(' '));
    let is_pytest = id.contains(".py::");
    key(id)
        .strip_prefix(&key(test))
        .is_some_and(|rest| rest.is_empty() || is_pytest && rest.starts_with('[') || is_go && rest.starts_with('/'))
}

/// The files of a checkout, for telling which of them a report means.
#[derive(Default)]
pub struct Checkout {
    root: String,
    by_name: HashMap<String, Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{given} could be {} or {}", candidates[0], candidates[1])]
pub struct Ambiguous {
    pub given: String,
    pub candidates: [String; 2],
}

/// Where a report came from, as paths from the root.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// The folder that the user says its paths start from.
    pub package: Option<&'a str>,
    /// The report's own path, and the working directory. They settle a tie between packages.
    pub near: &'a [String],
}

impl Origin<'_> {
    /// What the paths in its package start with.
    fn prefix(&self) -> String {
        let folders = self.package.unwrap_or_default().split('/').filter(|folder| !matches!(*folder, "" | "."));
        folders.flat_map(|folder| [folder, "/"]).collect()
    }
}

impl Checkout {
    pub fn new(root: &str, files: impl IntoIterator<Item = String>) -> Self {
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        for file in files {
            by_name.entry(file_name(&file).into()).or_default().push(file);
        }
        Self { root: format!("{}/", root.trim_end_matches('/')), by_name }
    }

    /// Each case's id.
    pub fn identify(&self, cases: &[Case], origin: Origin) -> Result<Vec<String>, Ambiguous> {
        let mut prefixes = HashMap::new();
        let mut ids = Vec::with_capacity(cases.len());
        for case in cases {
            if !prefixes.contains_key(&case.place) {
                prefixes.insert(&case.place, self.place(&case.place, origin)?);
            }
            let prefix = &prefixes[&case.place];
            ids.push(if prefix.is_empty() { case.name.clone() } else { format!("{prefix}::{}", case.name) });
        }
        Ok(ids)
    }

    /// The module that a report was written in, unless that is the root. `report` is its path from the root.
    pub fn module<'p>(&self, report: &'p str) -> Option<&'p str> {
        let holds = |folder: &str, name: &str| {
            self.by_name.get(name).is_some_and(|files| files.contains(&format!("{folder}/{name}")))
        };
        let is_module = |&slash: &usize| {
            ["/target/", "/build/"].iter().any(|output| report[slash..].starts_with(output))
                || BUILD_FILES.iter().any(|name| holds(&report[..slash], name))
        };
        report.rmatch_indices('/').map(|(slash, _)| slash).find(is_module).map(|slash| &report[..slash])
    }

    fn place(&self, place: &Place, origin: Origin) -> Result<String, Ambiguous> {
        let in_package = |path: &str| origin.prefix() + path.strip_prefix(&origin.prefix()).unwrap_or(path);
        match place {
            Place::Named(name) => Ok(in_package(name)),
            Place::Imported(package) => Ok(package.clone()),
            Place::File(path) => {
                let path = path.replace('\\', "/");
                let path = path.trim_start_matches("./");
                if let Some(inside) = path.strip_prefix(&self.root).filter(|_| self.root.len() > 1) {
                    return Ok(inside.into());
                }
                Ok(self.find(path, origin)?.unwrap_or_else(|| in_package(without_machine(path))))
            }
            Place::Below { folder, file } => {
                let whole = format!("{folder}/{file}").replace('\\', "/");
                let is_known = whole.starts_with(&self.root) || self.find(&whole, origin)?.is_some();
                self.place(&Place::File(if is_known { whole } else { file.clone() }), origin)
            }
            Place::Dotted(dotted) => {
                let parts: Vec<_> = dotted.split('.').collect();
                let file = |count: usize| parts[..count].join("/") + ".py";
                let with_classes = |file: String, count: usize| [&[file.as_str()], &parts[count..]].concat().join("::");
                // pytest's --junit-prefix puts any words in front.
                for start in 0..parts.len() {
                    for count in (start + 1..=parts.len()).rev() {
                        let path = parts[start..count].join("/") + ".py";
                        let found = if start == 0 { self.find(&path, origin)? } else { self.exactly(&path, origin) };
                        if let Some(found) = found {
                            return Ok(with_classes(found, count));
                        }
                    }
                }
                let count =
                    parts.iter().rposition(|part| !part.starts_with(char::is_uppercase)).map_or(1, |last| last + 1);
                Ok(with_classes(in_package(&file(count)), count))
            }
        }
    }

    /// The file at `path` from the root, the package or a folder near the report.
    fn exactly(&self, path: &str, origin: Origin) -> Option<String> {
        let is_start = |folder: &str| {
            folder == origin.prefix() || origin.near.iter().any(|near| format!("{near}/").starts_with(folder))
        };
        let found = self.find(path, origin).ok()??;
        is_start(&found[..found.len() - path.len()]).then_some(found)
    }

    fn find(&self, path: &str, origin: Origin) -> Result<Option<String>, Ambiguous> {
        let ends_with = |long: &str, short: &str| {
            long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let is_in_package = |file: &&String| file.starts_with(&origin.prefix());
        let namesakes = self.by_name.get(file_name(path)).into_iter().flatten().filter(is_in_package);
        if is_absolute(path) {
            return Ok(namesakes.filter(|file| ends_with(path, file)).max_by_key(|file| file.len()).cloned());
        }
        let closeness = |file: &str| {
            let package: Vec<_> = file[..file.len() - path.len()].split('/').filter(|part| !part.is_empty()).collect();
            let holds = |near: &str| near.split('/').zip(&package).take_while(|(one, other)| one == *other).count();
            let names = |near: &str| {
                package.iter().filter(|part| near.split(['/', '-', '_', '.']).any(|word| word == **part)).count()
            };
            // The folder that holds the report, else the one that its path names, else the working directory.
            (origin.near.iter().map(|near| (holds(near), names(near))).collect::<Vec<_>>(), package.is_empty())
        };
        let mut found: Vec<_> = namesakes.filter(|file| ends_with(file, path)).collect();
        found.sort_by_cached_key(|file| std::cmp::Reverse(closeness(file)));
        match found[..] {
            [first, second, ..] if closeness(first) == closeness(second) => {
                Err(Ambiguous { given: path.into(), candidates: [first.clone(), second.clone()] })
            }
            _ => Ok(found.first().copied().cloned()),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}

/// For a file that is not in the checkout.
fn without_machine(path: &str) -> &str {
    if !is_absolute(path) {
        return path;
    }
    // /usr/src/app and /var/lib/jenkins are the machine's, so the search starts below the second folder.
    let skipped = if ["/usr/", "/var/"].iter().any(|system| path.starts_with(system)) { 2 } else { 1 };
    let starts = || path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
    let usual = starts()
        .skip(skipped)
        .find(|rest| rest.split_once('/').is_some_and(|(folder, _)| USUAL_FOLDERS.contains(&folder)));
    usual.unwrap_or_else(|| file_name(path))
}
