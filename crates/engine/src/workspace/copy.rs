//! Copying and removing files.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{Mode, UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

/// Given a source, its target and what the source is, deals with it and returns true, or leaves it to be copied.
pub type Exceptions<'a> = dyn FnMut(&Path, &Path, &Metadata) -> io::Result<bool> + 'a;

/// Copies `source` and all below it, with modes and times.
pub fn copy(source: &Path, target: &Path, exceptions: &mut Exceptions) -> io::Result<()> {
    let mut copy_one = || {
        let metadata = source.symlink_metadata()?;
        if exceptions(source, target, &metadata)? {
            return Ok(());
        } else if metadata.is_symlink() {
            symlink(fs::read_link(source)?, target)?;
        } else if metadata.is_file() {
            // This shares the blocks where the file system can.
            fs::copy(source, target)?;
        } else if metadata.is_dir() {
            fs::create_dir_all(target)?;
            for entry in fs::read_dir(source)? {
                let name = entry?.file_name();
                copy(&source.join(&name), &target.join(name), exceptions)?;
            }
            fs::set_permissions(target, metadata.permissions())?;
        } else if metadata.file_type().is_fifo() {
            nix::unistd::mkfifo(target, Mode::from_bits_truncate(metadata.mode() as _))?;
        } else {
            // A socket or a device stands for something that is not a file.
            symlink(source, target)?;
        }
        // Compilers, make and git all go by the time of a file.
        let time = TimeSpec::new(metadata.mtime(), metadata.mtime_nsec());
        Ok(utimensat(AT_FDCWD, target, &TimeSpec::UTIME_OMIT, &time, UtimensatFlags::NoFollowSymlink)?)
    };
    match copy_one() {
        // Whatever is missing or unreadable is so for the user's own runs too.
        Err::<(), io::Error>(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// Puts a copy of `source`, or nothing if that does not exist, in place of `target`, even in a read-only folder.
pub fn replace(source: &Path, target: &Path, exceptions: &mut Exceptions) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let read_only = folder.metadata().map(|it| it.permissions()).ok().filter(|it| it.mode() & 0o200 == 0);
    if read_only.is_some() {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    remove(target)?;
    copy(source, target, exceptions)?;
    read_only.map_or(Ok(()), |permissions| fs::set_permissions(folder, permissions))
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
