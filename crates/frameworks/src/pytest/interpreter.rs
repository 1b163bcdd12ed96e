//! Which Python runs the tests, and how the user would start pytest with it.

use std::path::{Path, PathBuf};

use flakelab_common::UserError;

use flakelab_engine::workspace::Project;

#[derive(Clone, Debug)]
pub struct Interpreter {
    /// Not resolved: a virtual environment's Python is a link, and is known by where that is.
    pub path: PathBuf,
    directory: PathBuf,
}

impl Interpreter {
    /// The one that was asked for, else the active environment's, the project's `.venv`, or the one on `PATH`.
    pub fn find(given: Option<&Path>, project: &Project) -> Result<Self, UserError> {
        let directory = project.directory();
        let in_environment =
            |environment: PathBuf| Some(environment.join("bin/python")).filter(|python| python.is_file());
        let active = |variable| std::env::var_os(variable).and_then(|environment| in_environment(environment.into()));
        let folders = directory.ancestors().take_while(|folder| folder.starts_with(&project.root));
        let path = match given {
            Some(given) => in_environment(given.into()).or_else(|| which::which(given).ok()).ok_or_else(|| {
                UserError::new(
                    format!("there is no Python at {}", given.display()),
                    "Give --python an interpreter or a virtual environment.",
                )
            })?,
            None => active("VIRTUAL_ENV")
                // Conda's base environment is active in many shells without having been chosen.
                .or_else(|| {
                    active("CONDA_PREFIX").filter(|_| std::env::var("CONDA_DEFAULT_ENV").as_deref() != Ok("base"))
                })
                .or_else(|| {
                    folders.flat_map(|folder| [folder.join(".venv"), folder.join("venv")]).find_map(in_environment)
                })
                .or_else(|| ["python", "python3"].into_iter().find_map(|name| which::which(name).ok()))
                .ok_or_else(|| {
                    UserError::new("no Python was found", "Activate the project's environment, or give --python.")
                })?,
        };
        Ok(Self { path: directory.join(path).components().collect(), directory })
    }

    /// The words that start pytest. As a module, it has the working directory on `sys.path`.
    pub fn pytest(&self, as_module: bool) -> Vec<String> {
        let script = self.path.with_file_name("pytest");
        if !as_module && script.is_file() {
            return vec![self.as_typed(&script)];
        }
        vec![self.as_typed(&self.path), "-m".into(), "pytest".into()]
    }

    fn as_typed(&self, program: &Path) -> String {
        let name = program.file_name().unwrap_or_default();
        let is_on_path = which::which(name).is_ok_and(|found| found == program);
        let inside = program.strip_prefix(&self.directory).ok().filter(|inside| inside.components().count() > 1);
        if is_on_path { name.as_ref() } else { inside.unwrap_or(program) }.to_string_lossy().into()
    }
}
