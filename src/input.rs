//! Reading the files that the user names.

use std::path::Path;

use flakelab_diagnosis::UserError;

pub fn read_text(path: &Path, next_step: &str) -> Result<String, UserError> {
    let bytes = std::fs::read(path)
        .map_err(|error| UserError::new(format!("cannot read {}: {error}", path.display()), next_step))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
