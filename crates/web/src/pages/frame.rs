//! What surrounds every page, and the addresses that lead between them.

use flakelab_history::Filter;
use maud::{DOCTYPE, Markup, html};
use serde::{Deserialize, Serialize};

/// The filters in a page's URL. Links carry them along.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub project: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub branch: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub env: String,
    #[serde(skip_serializing)]
    pub q: String,
    #[serde(skip_serializing)]
    pub page: usize,
}

impl Address {
    pub fn filter(&self) -> Filter {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.trim().is_empty());
        Filter {
            branch: given(&self.branch),
            environment: given(&self.env),
            search: given(&self.q),
            ..Filter::default()
        }
    }

    pub fn of(&self, path: &str) -> String {
        self.with(path, &[])
    }

    pub fn of_test(&self, test: &str) -> String {
        self.with("/test", &[("test", test)])
    }

    pub fn with(&self, path: &str, more: &[(&str, &str)]) -> String {
        let parts = [serde_urlencoded::to_string(more), serde_urlencoded::to_string(self)];
        let query: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
        if query.is_empty() { path.into() } else { format!("{path}?{}", query.join("&")) }
    }
}

pub struct Frame {
    pub address: Address,
    pub project: String,
    /// Those that the visitor can switch between.
    pub projects: Vec<String>,
    pub user: Option<String>,
    pub may_edit: bool,
}

impl Frame {
    /// `section` is the path of the tab that the page belongs to.
    pub fn page(&self, section: &str, title: &str, content: Markup) -> Markup {
        let navigation = html! {
            nav aria-label="Sections" {
                @for (path, label) in [("/", "Overview"), ("/runs", "Runs"), ("/quarantine", "Quarantine")] {
                    a href=(self.address.of(path)) aria-current=[(path == section).then_some("page")] { (label) }
                }
            }
            @if let Some(user) = &self.user {
                form.account method="post" action="/sign-out" { span.quiet { (user) " · " (self.project) } button { "Sign out" } }
            }
        };
        document(title, linked_assets(), navigation, content)
    }

    pub fn filters(&self, path: &str, branches: &[String], environments: &[String], has_search: bool) -> Markup {
        let select = |name: &str, label: &str, all: Option<&str>, values: &[String], chosen: &str| {
            html! {
                label { span { (label) }
                    select name=(name) {
                        @if let Some(all) = all { option value="" { (all) } }
                        @if !chosen.is_empty() && values.iter().all(|value| value != chosen) { option selected { (chosen) } }
                        @for value in values { option selected[value == chosen] { (value) } }
                    }
                }
            }
        };
        html! {
            form.filters role="search" action=(path) {
                @if has_search {
                    label.grow { span { "Search" } input type="search" name="q" value=(self.address.q) placeholder="Part of a test's name"; }
                }
                @if self.projects.iter().any(|other| *other != self.project) { (select("project", "Project", None, &self.projects, &self.project)) }
                @else if !self.address.project.is_empty() { input type="hidden" name="project" value=(self.project); }
                (select("branch", "Branch", Some("All branches"), branches, &self.address.branch))
                (select("env", "Environment", Some("All environments"), environments, &self.address.env))
                button { "Apply" }
            }
        }
    }

    /// One page of `items`, and the links to the pages beside it.
    pub fn paged<'i, T>(&self, path: &str, items: &'i [T]) -> (&'i [T], Markup) {
        let pages: Vec<_> = items.chunks(50).collect();
        let page = self.address.page.clamp(1, pages.len().max(1));
        let link = |page: usize| self.address.with(path, &[("page", &page.to_string()), ("q", &self.address.q)]);
        let links = html! {
            @if pages.len() > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(link(page - 1)) { "Previous" } }
                    span.quiet { "Page " (page) " of " (pages.len()) }
                    @if page < pages.len() { a href=(link(page + 1)) { "Next" } }
                }
            }
        };
        (pages.get(page - 1).copied().unwrap_or_default(), links)
    }
}

fn linked_assets() -> Markup {
    html! { link rel="stylesheet" href="/style.css"; link rel="icon" href="/icon.svg"; script src="/app.js" defer {} }
}

pub fn document(title: &str, assets: Markup, navigation: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · flakelab" }
                (assets)
            }
            body {
                a.skip-link href="#content" { "Skip to content" }
                header { div.bar { span.brand { "flake" span { "lab" } } (navigation) } }
                main #content { (content) }
            }
        }
    }
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn problem(error: &str, next_step: &str) -> Markup {
    let content = html! { section.card.narrow { h1.lines { (sentence(error)) } p { (next_step) } p { a href="/" { "Go to the overview" } } } };
    document("Not possible", linked_assets(), html! {}, content)
}

pub fn sign_in(why: &str) -> Markup {
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            p.quiet { (sentence(why)) ". Whoever runs it can make one with " code { "flakelab token create" } "." }
            form.filters method="post" action="/sign-in" {
                label.grow { span { "Token" } input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
        }
    };
    document("Sign in", linked_assets(), html! {}, content)
}
