//! Runs that could not be recorded, kept until their history can be reached again.

use std::path::PathBuf;

use anyhow::Result;
use flakelab_common::digest;
use flakelab_common::files::write_atomically;
use flakelab_history::context::Repository;
use flakelab_history::{History, Upload};
use flakelab_reports::files;

use super::HistoryArgs;
use crate::output::{note, text};
use crate::state;

/// One for each history and token, so that a run never goes to another project than it was meant for.
fn folder(args: &HistoryArgs, repository: &Repository) -> PathBuf {
    let history = digest([&args.db, &args.project, &super::token()].map(|name| name.as_deref().unwrap_or_default()));
    repository.root.join(state::FOLDER).join("outbox").join(&history[..8])
}

pub fn keep(args: &HistoryArgs, repository: &Repository, upload: &Upload) -> Result<PathBuf> {
    let (folder, json) = (folder(args, repository), serde_json::to_vec(upload)?);
    state::create_folder(&repository.root.join(state::FOLDER))?;
    std::fs::create_dir_all(&folder)?;
    let path = folder.join(format!("{}.json", digest([&json])));
    write_atomically(&path, &json)?;
    Ok(path)
}

/// What cannot be sent stays for the next time.
pub fn send(args: &HistoryArgs, repository: &Repository, history: &dyn History) {
    let send = |path: &PathBuf| -> Result<()> {
        history.record(&serde_json::from_slice(&std::fs::read(path)?)?)?;
        Ok(std::fs::remove_file(path)?)
    };
    let folder = folder(args, repository);
    let waiting = if folder.is_dir() { files::expand(&folder.to_string_lossy()) } else { Vec::new() };
    match waiting.iter().filter(|path| send(path).is_ok()).count() {
        0 => {}
        sent => note(format!("flakelab: also recorded {} that had been kept for later.", text::count(sent, "run"))),
    }
}
