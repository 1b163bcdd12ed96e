//! What a page's URL says, and the links between pages.

use flakelab_history::Filter;
use flakelab_history::quarantine::Entry;
use serde::{Deserialize, Serialize};

/// Proxies refuse a longer URL.
const LONGEST_CHANGE: usize = 2000;

/// Links carry the project and the filters along.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub project: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub branch: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub env: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub owner: String,
    #[serde(skip_serializing)]
    pub test: String,
    #[serde(skip_serializing)]
    pub q: String,
    #[serde(skip_serializing)]
    all: bool,
    /// The list that `page` is a page of. The others are at their first.
    #[serde(skip_serializing)]
    list: String,
    #[serde(skip_serializing)]
    page: usize,
    /// A [`Change`] that has just been made, as JSON.
    #[serde(skip_serializing)]
    done: String,
}

/// Of one test's entry in the quarantine.
#[derive(Serialize, Deserialize)]
pub struct Change {
    pub test: String,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Address {
    pub fn filter(&self) -> Filter {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.trim().is_empty());
        Filter {
            branch: given(&self.branch),
            environment: given(&self.env),
            search: given(&self.q),
            owner: given(&self.owner),
            all: self.all,
            ..Filter::default()
        }
    }

    pub fn of(&self, path: &str) -> String {
        self.with(path, &[])
    }

    pub fn of_test(&self, test: &str) -> String {
        self.with("/test", &[("test", test)])
    }

    /// The first is 0.
    pub fn page_of(&self, list: &str) -> usize {
        if self.list == list { self.page.saturating_sub(1) } else { 0 }
    }

    /// The same page of the site, with one list at another page.
    pub fn turned(&self, path: &str, list: &str, page: usize) -> String {
        let (page, all) = ((page + 1).to_string(), if self.all { "true" } else { "" });
        let query = [("test", &*self.test), ("q", &self.q), ("all", all), ("list", list), ("page", &page)];
        format!("{}#{list}", self.with(path, &query))
    }

    /// A page that says what has been done.
    pub fn after(&self, path: &str, change: &Change) -> String {
        let done = serde_json::to_string(change).ok().filter(|done| done.len() < LONGEST_CHANGE).unwrap_or_default();
        self.with(path, &[("test", &change.test), ("done", &done)])
    }

    pub fn done(&self) -> Option<Change> {
        serde_json::from_str(&self.done).ok()
    }

    pub fn with(&self, path: &str, more: &[(&str, &str)]) -> String {
        let more: Vec<_> = more.iter().filter(|(_, value)| !value.is_empty()).collect();
        let parts = [serde_urlencoded::to_string(more), serde_urlencoded::to_string(self)];
        let query: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
        if query.is_empty() { path.into() } else { format!("{path}?{}", query.join("&")) }
    }
}
