//! Reading and writing the files that the user names.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::UserError;

/// A reader, or a crash, sees the old file or the new one and never a part. A link and permissions stay as they are.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    path.metadata().map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file.persist(path).map(drop)?)
}

pub fn read_text(path: &Path, next_step: &str) -> Result<String, UserError> {
    let bytes = std::fs::read(path)
        .map_err(|error| UserError::new(format!("cannot read {}: {error}", path.display()), next_step))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

pub fn open_to_append(path: &Path) -> Result<File, UserError> {
    File::options().create(true).append(true).open(path).map_err(|error| cannot_write(path, &error))
}

pub fn cannot_write(path: &Path, error: &std::io::Error) -> UserError {
    let next_step = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "Free some space, or write to another disk.",
        _ => "Give a path in a folder that exists and that you can write to.",
    };
    UserError::new(format!("cannot write {}: {error}", path.display()), next_step)
}
