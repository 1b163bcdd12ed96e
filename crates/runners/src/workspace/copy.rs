//! Copying and removing files.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use super::bulk::StandIns;

/// No test needs these.
const LEFT_OUT: [&str; 3] = [".flakelab", ".mypy_cache", ".ruff_cache"];

/// Copies from one root to another.
pub struct Copier<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    /// A folder that must not be copied into itself.
    pub scratch: &'a Path,
    pub stand_ins: Option<&'a mut StandIns>,
}

impl Copier<'_> {
    /// Copies `path` and all below it. Whatever is missing or unreadable there is so for the user's own runs too.
    pub fn copy(&mut self, path: &Path) -> io::Result<()> {
        let join = |root: &Path| root.join(path).components().collect::<PathBuf>();
        let (source, target) = (join(self.from), join(self.to));
        match self.copy_one(path, &source, &target) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(()),
            result => result,
        }
    }

    fn copy_one(&mut self, path: &Path, source: &Path, target: &Path) -> io::Result<()> {
        let metadata = source.symlink_metadata()?;
        if metadata.is_symlink() {
            symlink(self.link_target(source)?, target)?;
        } else if metadata.is_dir() && path.file_name().is_some() && is_installed(source) {
            symlink(source, target)?;
        } else if let Some(stand_ins) = &mut self.stand_ins
            && stand_ins.replace(self.from, path, &metadata, target)?
        {
            return Ok(());
        } else if metadata.is_file() {
            // This shares the blocks where the file system can.
            fs::copy(source, target)?;
            // Python and Go trust their caches by the time of the source.
            File::open(target)?.set_modified(metadata.modified()?)?;
        } else if metadata.is_dir() {
            fs::create_dir_all(target)?;
            for entry in fs::read_dir(source)? {
                let entry = entry?;
                if !LEFT_OUT.iter().any(|name| entry.file_name() == *name) && entry.path() != self.scratch {
                    self.copy(&path.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }

    /// A link into the project must lead into the copy, and any other must still lead where it did.
    fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        let target = fs::read_link(link)?;
        let mut resolved = link.parent().unwrap_or(link).to_path_buf();
        for component in target.components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
            }
        }
        Ok(match resolved.strip_prefix(self.from) {
            Ok(_) if target.is_relative() => target,
            Ok(inside) => self.to.join(inside),
            Err(_) => resolved,
        })
    }
}

/// Large folders that tests use but do not change. They are linked, not copied.
pub fn is_installed(folder: &Path) -> bool {
    ["node_modules", ".tox", ".nox", ".git/objects", ".git/lfs"].iter().any(|name| folder.ends_with(name))
        || ["pyvenv.cfg", "conda-meta", ".rustc_info.json"].iter().any(|marker| folder.join(marker).exists())
}

/// Removes `path` and all below it, even what a test has made read-only. It never follows a link.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(metadata) if !metadata.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
    }
}
