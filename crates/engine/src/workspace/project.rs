//! Which folder is the project, and which paths lead into it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flakelab_common::UserError;

/// What may follow a path in a list, a URL or a command.
const AFTER_A_PATH: &str = "/:;,?&|)'\" \t\n";

/// What test frameworks expect of a project's files.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    /// The files that mark a project's root, and those that mark the root of several projects.
    pub project_files: Vec<&'static str>,
    pub workspace_files: Vec<&'static str>,
    pub source_endings: Vec<&'static str>,
    /// How the names of the files begin that a framework writes for itself.
    pub own_files: Vec<&'static str>,
    /// They name a toolchain or its caches, which copies share even where CI keeps them in the checkout.
    pub shared_variables: Vec<&'static str>,
}

impl Conventions {
    /// The repository, since tests may read any file in it. Outside one, the nearest folder that looks like a project.
    pub fn root<'p>(&self, here: &'p Path) -> &'p Path {
        let home = std::env::home_dir();
        // A repository of dotfiles, or a stray file in /tmp, is not the project.
        let folders =
            || here.ancestors().take_while(|&folder| Some(folder) != home.as_deref() && folder != std::env::temp_dir());
        let holding = |names: &[&str]| folders().find(|folder| names.iter().any(|name| folder.join(name).exists()));
        [&[".git"], &self.workspace_files[..], &self.project_files].into_iter().find_map(holding).unwrap_or(here)
    }
}

#[derive(Clone, Debug)]
pub struct Project {
    pub conventions: Conventions,
    /// What is copied.
    pub root: PathBuf,
    /// Where flakelab was started, from the root.
    pub start: PathBuf,
    pub in_place: bool,
}

impl Project {
    pub(super) fn here(conventions: Conventions, in_place: bool) -> Result<Self> {
        let here = std::env::current_dir().context("the working directory is gone")?;
        let root = conventions.root(&here);
        if !in_place && (root.parent().is_none() || std::env::home_dir().is_some_and(|home| home == root)) {
            let cause = format!("{} is not a project, and flakelab would have to copy all of it", root.display());
            return Err(UserError::new(cause, "Run it in the project's folder, or give --in-place.").into());
        }
        Ok(Self { conventions, root: root.into(), start: here.strip_prefix(root)?.into(), in_place })
    }

    pub fn directory(&self) -> PathBuf {
        self.root.join(&self.start).components().collect()
    }

    /// A path, with or without a `::` and a test after it, as it is reached from the working directory without
    /// leaving the root. None if it lies outside, where trials have no copy.
    pub fn inside(&self, word: &str) -> Option<String> {
        let (path, test) = word.split_at(word.find("::").unwrap_or(word.len()));
        let path = Path::new(path);
        let Ok(resolved) = self.directory().join(path).canonicalize() else { return Some(word.into()) };
        if self.in_place || path.is_relative() && !path.starts_with("..") {
            return Some(word.into());
        }
        let relative =
            pathdiff::diff_paths(&resolved, self.directory()).filter(|_| resolved.starts_with(&self.root))?;
        let dot = if relative.starts_with("..") { "" } else { "./" };
        Some(format!("{dot}{}{test}", relative.display()))
    }

    /// Whether a copy has its own version of this canonical path.
    pub(super) fn holds(&self, path: &Path) -> bool {
        let mut below_the_root = path.ancestors().take_while(|&folder| folder != self.root);
        path.starts_with(&self.root) && !below_the_root.any(is_environment)
    }

    /// `text`, with `prefix` before each absolute path that leads into the project, by whatever links.
    pub(super) fn redirect(&self, text: &str, prefix: &Path) -> String {
        let (mut result, mut rest) = (String::new(), text);
        while let Some(slash) = rest.find('/') {
            let start = slash + rest[slash..].bytes().take_while(|&byte| byte == b'/').count() - 1;
            let is_relative = rest[..slash].ends_with(|c: char| c.is_alphanumeric() || "._-~}".contains(c));
            let is_flag = rest[..slash].rsplit(' ').next().is_some_and(|word| word.len() == 2 && word.starts_with('-'));
            let existing = longest_existing(&rest[start..]).filter(|_| !is_relative || is_flag);
            let end = start + existing.as_ref().map_or(1, |(length, _)| *length);
            match existing.filter(|(_, path)| self.holds(path)) {
                Some((_, path)) => result += &format!("{}{}{}", &rest[..start], prefix.display(), path.display()),
                None => result += &rest[..end],
            }
            rest = &rest[end..];
            // The rest of the same path is no path of its own.
            if let Some(more) = rest.strip_prefix('/') {
                (result, rest) = (result + "/", more);
            }
        }
        result + rest
    }

    pub(super) fn cannot_copy(&self, error: &io::Error) -> UserError {
        UserError::new(
            format!("could not copy {} to {}: {error}", self.root.display(), std::env::temp_dir().display()),
            "Free some space, set TMPDIR to a larger disk, lower --jobs, or use --in-place.",
        )
    }
}

/// The length of the longest path that `text` starts with and that exists, and where it really leads.
fn longest_existing(text: &str) -> Option<(usize, PathBuf)> {
    let mut longest = None;
    let ends = text.match_indices(|c| AFTER_A_PATH.contains(c)).skip(1).chain([(text.len(), "")]);
    for (end, separator) in ends.filter(|&(end, _)| !text[..end].ends_with('/')) {
        match Path::new(&text[..end]).canonicalize() {
            Ok(path) => longest = Some((end, path)),
            Err(_) if separator == "/" => break,
            Err(_) => {}
        }
    }
    longest
}

/// A virtual environment works only at its own path, so it is the one thing in a checkout that copies share.
pub(super) fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|marker| folder.join(marker).exists())
}

/// Whether the folder holds packages or build output, and not the project's own code.
pub fn is_installed(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.join(".rustc_info.json").exists() || is_environment(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_into_the_project_are_redirected_wherever_they_stand() {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().canonicalize().unwrap();
        for made in ["my app/src", "my app/.venv/conda-meta", "my app 2"] {
            std::fs::create_dir_all(outside.join(made)).unwrap();
        }
        std::os::unix::fs::symlink("my app", outside.join("alias")).unwrap();
        let project = Project {
            conventions: Conventions::default(),
            root: outside.join("my app"),
            start: PathBuf::new(),
            in_place: false,
        };
        for (text, redirected) in [
            ("@/my app", "/copy@/my app"),
            ("@/alias/src/", "/copy@/my app/src/"),
            ("/usr/bin:@/my app/src:@/my app/.venv/bin", "/usr/bin:/copy@/my app/src:@/my app/.venv/bin"),
            ("sqlite:///@/my app/new.db?mode=rw", "sqlite:////copy@/my app/new.db?mode=rw"),
            ("cc -I@/alias --out=@/alias/a/b", "cc -I/copy@/my app --out=/copy@/my app/a/b"),
            ("@/my app 2/x /mnt@/alias https://host@/alias", "@/my app 2/x /mnt@/alias https://host@/alias"),
        ] {
            let [text, redirected] = [text, redirected].map(|it| it.replace('@', outside.to_str().unwrap()));
            assert_eq!(project.redirect(&text, Path::new("/copy")), redirected);
        }
    }
}
