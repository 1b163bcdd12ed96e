//! Finds a test in a checkout, even where its id names only a package or a class.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::Repository;

pub struct TestFiles {
    repository: Repository,
    /// By the name of a class, or by a Go package's path and `::` and a function.
    index: OnceLock<HashMap<String, Vec<String>>>,
}

impl TestFiles {
    pub fn of(repository: &Repository) -> Self {
        Self { repository: repository.clone(), index: OnceLock::new() }
    }

    /// From the root.
    pub fn file_of(&self, id: &str) -> Option<String> {
        let (place, name) = id.split_once("::")?;
        if self.repository.root.join(place).is_file() {
            return Some(place.into());
        }
        let index = self.index.get_or_init(|| self.index());
        if let Some(files) = index.get(&format!("{place}::{}", name.split('/').next()?)) {
            return files.first().cloned();
        }
        let class = place.split('$').next()?.replace(['.', '\\'], "/");
        let namesakes = index.get(class.rsplit('/').next()?)?;
        namesakes.iter().find(|file| file.contains(&class) || namesakes.len() == 1).cloned()
    }

    /// The first line of its file that has its name.
    pub fn line_of(&self, id: &str) -> Option<u32> {
        let (text, name) = (self.read(&self.file_of(id)?)?, written_name(id));
        (1..).zip(text.lines()).find(|(_, line)| holds(line, name)).map(|(number, _)| number)
    }

    pub(super) fn read(&self, file: &str) -> Option<String> {
        Some(encoding_rs::UTF_8.decode(&std::fs::read(self.repository.root.join(file)).ok()?).0.into())
    }

    fn index(&self) -> HashMap<String, Vec<String>> {
        let files = self.repository.files().unwrap_or_default();
        let module = |file: &'_ String| {
            let (folder, text) = (file.strip_suffix("go.mod")?.to_owned(), self.read(file)?);
            let name = text.lines().find_map(|line| line.strip_prefix("module"))?.split_whitespace().next()?;
            Some((folder, name.trim_matches('"').to_owned()))
        };
        let modules: Vec<_> = files.iter().filter_map(module).collect();
        let mut index = HashMap::<_, Vec<_>>::new();
        for file in &files {
            let name = file.rsplit('/').next().unwrap_or(file);
            let own =
                modules.iter().filter(|(folder, _)| file.starts_with(folder)).max_by_key(|(folder, _)| folder.len());
            let keys = match own.filter(|_| name.ends_with("_test.go")) {
                Some((folder, module)) => {
                    let package = format!("{module}/{}", &file[folder.len()..file.len() - name.len()]);
                    let text = self.read(file).unwrap_or_default();
                    let functions = text.lines().filter_map(|line| line.strip_prefix("func ")?.split('(').next());
                    functions.map(|function| format!("{}::{function}", package.trim_end_matches('/'))).collect()
                }
                None => vec![name.split('.').next().unwrap_or(name).to_owned()],
            };
            keys.into_iter().for_each(|key| index.entry(key).or_default().push(file.clone()));
        }
        index
    }
}

/// Without its groups, parameters and subtests.
pub(super) fn written_name(id: &str) -> &str {
    let name = id.split('[').next().unwrap_or(id).rsplit("::").next().unwrap_or(id);
    let name = name.rsplit(" > ").next().unwrap_or(name);
    if name.contains(' ') { name } else { name.split('/').next().unwrap_or(name) }
}

/// As a whole word.
pub(super) fn holds(text: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name)
        .any(|(at, _)| !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word))
}
