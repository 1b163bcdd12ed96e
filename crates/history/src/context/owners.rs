//! Who owns a test: the owners of the file that it is in.

use super::codeowners::Rules;
use super::{Repository, TestFiles, variable};

const PLACES: [&str; 4] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

pub struct Owners {
    rules: Rules,
    files: TestFiles,
}

impl Owners {
    /// None if the checkout has no CODEOWNERS file.
    pub fn of(repository: &Repository) -> Option<Self> {
        let files = TestFiles::of(repository);
        let (place, text) = PLACES.into_iter().find_map(|place| Some((place, files.read(place)?)))?;
        let is_gitlab =
            place.starts_with(".gitlab") || !place.starts_with(".github") && variable("GITLAB_CI").is_some();
        Some(Self { rules: Rules::parse(&text, is_gitlab), files })
    }

    pub fn of_test(&self, id: &str) -> Vec<String> {
        self.rules.owners_of(self.files.file_of(id).as_deref().unwrap_or(id.split("::").next().unwrap_or(id)))
    }
}
