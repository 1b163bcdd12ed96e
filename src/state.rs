//! The folder in which flakelab keeps things between commands.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub const FOLDER: &str = ".flakelab";
pub const JOURNAL: &str = ".flakelab/hunt.journal";

/// It holds what tests printed, so it is for its owner alone.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    // A folder that another user owns, as a mounted cache may be, is theirs to close.
    let _ = std::fs::set_permissions(folder, Permissions::from_mode(0o700));
    std::fs::write(folder.join(".gitignore"), "*\n")
}
