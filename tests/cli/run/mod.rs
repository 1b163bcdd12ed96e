//! `flakelab run` with real runners. Above all: never a false green.

mod differential;
mod go;
mod launchers;
mod nextest;
mod node;
mod pytest;
mod reports;

use crate::project::{Project, tool};

fn project(files: &[(&str, &str)], quarantined: &[&str]) -> Project {
    let project = Project::new(files).using("plugins").with("NO_COLOR", 1);
    let entries = quarantined.iter().map(|test| format!("[[quarantine]]\ntest = '{test}'\nreason = 'known'\n"));
    project.write("flakelab-quarantine.toml", &entries.collect::<String>());
    project
}

/// `packages` is one of the folders that `scripts/test` installs.
fn with_node_modules(project: Project, packages: &str) -> Project {
    let (installed, own) = (tool(packages).join("node_modules"), project.root.join("node_modules"));
    // Each package has a link of its own, so that projects do not share the caches that runners keep here.
    std::fs::create_dir(&own).unwrap();
    for name in std::fs::read_dir(&installed).unwrap().map(|entry| entry.unwrap().file_name()) {
        std::os::unix::fs::symlink(installed.join(&name), own.join(&name)).unwrap();
    }
    project
}

/// Each test's id, environment and attempts, as `a.py::test_a @py311 fail pass`.
fn saved(project: &Project) -> Vec<String> {
    let run: serde_json::Value = serde_json::from_str(&project.read("../run.json")).unwrap();
    let results = run["reports"].as_array().unwrap().iter().flat_map(|report| report["results"].as_array().unwrap());
    let describe = |result: &serde_json::Value| {
        let mut words = vec![result["test"].as_str().unwrap().to_owned()];
        words.extend(result["environment"].as_str().map(|environment| format!("@{environment}")));
        words.extend(result["attempts"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap().into()));
        words.join(" ")
    };
    let mut described: Vec<_> = results.map(describe).collect();
    described.sort();
    described
}

/// A runner's start-up keeps one core busy, so two cases go at a time.
fn two_at_a_time<T: Send>(cases: impl IntoIterator<Item = T, IntoIter: Send>, check: impl Fn(T) + Sync) {
    let cases = std::sync::Mutex::new(cases.into_iter());
    let next = || cases.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| std::iter::from_fn(next).for_each(&check));
        }
    });
}
