//! What surrounds every page.

use flakelab_history::views::Choices;
use maud::{DOCTYPE, Markup, html};

use super::Address;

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

    pub fn filters(&self, path: &str, Choices { branches, environments, owners }: &Choices) -> Markup {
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
            // After Back, a browser would otherwise fill in what was chosen last, beside the results from before.
            form.filters role="search" action=(path) autocomplete="off" {
                @if path == "/test" { input type="hidden" name="test" value=(self.address.test); }
                @if path == "/" {
                    label.grow { span { "Search" } input type="search" name="q" value=(self.address.q) placeholder="Part of a test's name"; }
                }
                @if self.projects.iter().any(|other| *other != self.project) { (select("project", "Project", None, &self.projects, &self.project)) }
                @else if !self.address.project.is_empty() { input type="hidden" name="project" value=(self.project); }
                (select("branch", "Branch", Some("All branches"), branches, &self.address.branch))
                (select("env", "Environment", Some("All environments"), environments, &self.address.env))
                @if path == "/" && !(owners.is_empty() && self.address.owner.is_empty()) { (select("owner", "Owner", Some("All owners"), owners, &self.address.owner)) }
                button { "Apply" }
            }
        }
    }

    /// One page of `items`, and the links to the pages beside it. `list` is also the id of the element that shows them.
    pub fn paged<'i, T>(&self, path: &str, list: &str, size: usize, items: &'i [T]) -> (&'i [T], Markup) {
        let pages = items.len().div_ceil(size);
        let page = self.address.page_of(list).min(pages.saturating_sub(1));
        (items.chunks(size).nth(page).unwrap_or_default(), self.page_links(path, list, pages))
    }

    pub fn page_links(&self, path: &str, list: &str, pages: usize) -> Markup {
        let page = self.address.page_of(list).min(pages.saturating_sub(1));
        html! {
            @if pages > 1 {
                nav.pages aria-label={ "Pages of " (list) } {
                    @if page > 0 { a href=(self.address.turned(path, list, page - 1)) { "Previous" } }
                    span.quiet { "Page " (page + 1) " of " (pages) }
                    @if page + 1 < pages { a href=(self.address.turned(path, list, page + 1)) { "Next" } }
                }
            }
        }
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

/// `next` is the address to go on to.
pub fn sign_in(why: &str, next: &str) -> Markup {
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if !why.is_empty() { p { (sentence(why)) "." } }
            p.quiet { "Whoever runs the server can make a token with " code { "flakelab token create" } "." }
            form.filters method="post" action=(Address::default().with("/sign-in", &[("next", next)])) {
                label.grow { span { "Token" } input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
        }
    };
    document("Sign in", linked_assets(), html! {}, content)
}
