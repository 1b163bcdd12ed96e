//! A project in a temporary folder, and commands run in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Project {
    pub root: PathBuf,
    /// For files that are not part of the project.
    pub outside: PathBuf,
    environment: PathBuf,
    variables: Vec<(String, String)>,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

pub fn tool(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TEST_TOOLS").expect("run these tests through scripts/test")).join(name)
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().canonicalize().unwrap();
        fs::create_dir(outside.join("tmp")).unwrap();
        let root = outside.join("my project");
        fs::create_dir(&root).unwrap();
        let project = Self { root, outside, environment: tool("pytest"), variables: Vec::new(), _folder: folder };
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    pub fn copy_of(fixture: &str) -> Self {
        let project = Self::new(&[]);
        project.sh(&format!("cp -R '{}/.' . && rm -rf .flakelab", repository().join(fixture).display())).expect(0);
        project
    }

    /// One of the virtual environments that `scripts/test` makes.
    pub fn using(self, environment: &str) -> Self {
        Self { environment: tool(environment), ..self }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn command(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_flakelab")).parent().unwrap();
        let path =
            format!("{}:{}/bin:{}", binaries.display(), self.environment.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(&self.root).stdin(Stdio::null());
        let prefixes = ["GITHUB_", "FLAKELAB_", "CI_NODE_", "CIRCLE_NODE_", "BUILDKITE_PARALLEL_", "JOB_COMPLETION_"];
        for (name, _) in std::env::vars().filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix))) {
            command.env_remove(name);
        }
        command.env("PATH", path).env("VIRTUAL_ENV", &self.environment).env("TZ", "UTC").env("LANG", "C.UTF-8");
        for who in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{who}_NAME"), "Tests").env(format!("GIT_{who}_EMAIL"), "tests@example.com");
        }
        command.env("TMPDIR", self.outside.join("tmp")).env("OUTSIDE", &self.outside).envs(self.variables.clone());
        command
    }

    pub fn sh(&self, script: &str) -> Output {
        let output = self.command(script).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn hunt(&self, flags: &str) -> Value {
        let output = self.sh(&format!("flakelab hunt --json --seed 1 {flags}"));
        let report = output.json();
        assert_eq!(output.code == 1, report["verdicts"]["flaky"] != 0, "{output:?}");
        report
    }

    /// `tried` is what the description of some trial has to hold, so that the hunt cannot pass by doing nothing.
    #[track_caller]
    pub fn hunt_finds_nothing(&self, flags: &str, tried: &str) -> Value {
        let report = self.sh(&format!("flakelab hunt --json --verbose --seed 1 {flags}")).expect(0).says(tried).json();
        assert_eq!(report["findings"], serde_json::json!([]));
        report
    }

    /// Runs a finding's commands in a copy, as they may leave files.
    pub fn check_commands(&self, finding: &Value) {
        for (key, code) in [("repro", 1), ("control", 0)] {
            let command = finding[key].as_str().unwrap();
            self.sh(&format!("rm -rf ../copy && cp -R . ../copy && cd ../copy && {command}")).expect(code);
        }
    }

    /// Every file and folder, less caches.
    pub fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let listing = self
            .sh("find . -name __pycache__ -prune -o -name .flakelab -prune -o -name .pytest_cache -prune -o -print");
        listing.stdout.lines().map(|path| (path.into(), fs::read(self.root.join(path)).ok())).collect()
    }
}

impl Output {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }
}

#[track_caller]
pub fn finding<'a>(report: &'a Value, test: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["test"].as_str().unwrap().ends_with(test))
        .unwrap_or_else(|| panic!("no {test} in {report:#}"))
}

/// Each finding's test, without its file or package, and its causes.
pub fn causes(report: &Value) -> Vec<String> {
    let words = |finding: &Value| {
        let causes = finding["causes"].as_array().unwrap().iter().map(|cause| cause.as_str().unwrap());
        format!(
            "{} {}",
            finding["test"].as_str().unwrap().split_once("::").unwrap().1,
            Vec::from_iter(causes).join("+")
        )
    };
    let mut all: Vec<_> = report["findings"].as_array().unwrap().iter().map(words).collect();
    all.sort();
    all
}

/// Of one kind, each as `location text`.
#[track_caller]
pub fn details(report: &Value, test: &str, kind: &str) -> Vec<String> {
    let own = finding(report, test)["details"].as_array().unwrap().iter().filter(|detail| detail["kind"] == kind);
    let words =
        |it: &Value| format!("{} {}", it["location"].as_str().unwrap_or_default(), it["text"].as_str().unwrap());
    own.map(|detail| words(detail).trim().into()).collect()
}

pub fn is_gone(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
