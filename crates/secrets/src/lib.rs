//! Keeps passwords and tokens out of what flakelab stores and prints.
//!
//! Text from a test passes [`mask`] where it enters flakelab, so nothing further on has to think about secrets.

mod known;
mod references;
mod shapes;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

pub use known::{Kind, MASK, Secrets};
pub use references::{Part, parts};

static SECRETS: LazyLock<RwLock<Secrets>> = LazyLock::new(|| {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    Secrets::new(std::env::vars_os().map(|(name, value)| (text(name), text(value)))).into()
});

/// The secrets of this process: those in its environment, and those that it has learnt since.
pub fn secrets() -> RwLockReadGuard<'static, Secrets> {
    SECRETS.read()
}

pub fn secrets_mut() -> RwLockWriteGuard<'static, Secrets> {
    SECRETS.write()
}

/// Replaces each secret in `text` with [`MASK`].
pub fn mask(text: &mut String, kind: Kind) {
    if let Some(masked) = secrets().masked(text, kind) {
        *text = masked;
    }
}

pub fn masked(text: &str, kind: Kind) -> String {
    secrets().masked(text, kind).unwrap_or_else(|| text.into())
}

/// Ids that differ only in their secrets stay apart: the second becomes `id#2`. Repeats of one id stay alike.
pub fn mask_ids<'a>(ids: impl IntoIterator<Item = &'a mut String>) {
    let (secrets, mut namesakes) = (secrets(), HashMap::<String, HashMap<String, usize>>::new());
    for id in ids {
        if let Some(masked) = secrets.masked(id, Kind::Id) {
            let alike = namesakes.entry(masked.clone()).or_default();
            let next = alike.len() + 1;
            *id = match *alike.entry(std::mem::take(id)).or_insert(next) {
                1 => masked,
                nth => format!("{masked}#{nth}"),
            };
        }
    }
}

/// See [`Secrets::conceal`].
pub fn conceal(words: &[String]) -> Vec<String> {
    secrets_mut().conceal(words)
}

/// Tests often load their secrets from `.env`, `.env.test` and the like.
pub fn learn_from_files_in(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_template = [".example", ".sample", ".template", ".dist"].iter().any(|ending| name.ends_with(ending));
        if (name == ".env" || name.starts_with(".env.")) && !is_template && entry.path().is_file() {
            let text = std::fs::read_to_string(entry.path()).unwrap_or_default();
            for (name, value) in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()).flatten() {
                secrets_mut().learn(&name, &value);
            }
        }
    }
}
