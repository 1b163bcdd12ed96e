use flakelab_history::quarantine::{Entry, today};
use flakelab_history::views::Standing;
use maud::{Markup, html};

use super::{Change, Frame, ROWS, badge, name};

pub fn quarantine(frame: &Frame, standings: &[Standing]) -> Markup {
    let mut standings: Vec<_> = standings.iter().collect();
    standings.sort_by_key(|it| (it.since.since_commit.is_none(), !it.expired, it.flags().is_empty()));
    let (shown, pages) = frame.paged("/quarantine", "entries", ROWS, &standings);
    let content = html! {
        (what_was_done(frame, &standings))
        section.card #entries {
            h1.heading { "Quarantine" span.quiet { "These tests still run, but their failures do not fail a build." } }
            @if standings.is_empty() { p.quiet { "No test is in quarantine. To add one, open it from the overview." } } @else {
                table { thead { tr { th { "Test" } th { "Why" } th { "Who and when" } th { "Standing" } th { span.hidden { "Action" } } } } tbody {
                    @for standing in shown { tr {
                        td.test { a href=(match &standing.covers[..] { [only] => frame.address.of_test(only), _ => page_of(frame, standing) }) { (name(&standing.entry.test)) } }
                        td { (why(standing)) } td { (who(standing)) } td { (progress(standing)) } td { (actions(frame, standing)) }
                    } }
                } }
                (pages)
            }
        }
    };
    frame.page("/quarantine", "Quarantine", content)
}

/// One entry, with its form and the tests that it covers.
pub fn entry(frame: &Frame, standing: &Standing) -> Markup {
    let (tests, pages) = frame.paged("/entry", "tests", ROWS, &standing.covers);
    let content = html! {
        div.title { h1 { (name(&standing.entry.test)) } p { (progress(standing)) } }
        section.card {
            h2 { "In quarantine" }
            @if frame.may_edit { (form(frame, &standing.entry.test, Some(&standing.entry))) } @else { p { (why(standing)) } p { (who(standing)) } }
        }
        section.card #tests {
            h2 { "Tests that it covers" }
            @if tests.is_empty() { p.quiet { "No recent run has one." } }
            table { tbody { @for test in tests { tr { td.test { a href=(frame.address.of_test(test)) { (name(test)) } } } } } }
            (pages)
        }
    };
    frame.page("/quarantine", &standing.entry.test, content)
}

/// On a test's own page. `standings` are of the entries that cover it.
pub fn panel(frame: &Frame, test: &str, standings: &[&Standing]) -> Markup {
    html! {
        @for standing in standings {
            @if !standing.entry.names(test) { p { "Through the entry for " a href=(page_of(frame, standing)) { code { (standing.entry.test) } } } }
            p { (why(standing)) } p { (who(standing)) } p { (progress(standing)) } (actions(frame, standing))
        }
        @if standings.is_empty() {
            @if frame.may_edit { (form(frame, test, None)) } @else { p.quiet { "It is not in quarantine. Adding it takes a token with the admin scope." } }
        }
    }
}

/// Says nothing once it is no longer so, as after Back.
pub fn what_was_done(frame: &Frame, standings: &[&Standing]) -> Markup {
    let current = |test: &str| standings.iter().map(|standing| &standing.entry).find(|entry| entry.names(test));
    let is_so = |change: &Change| change.after.as_ref() == current(&change.test) && change.before != change.after;
    let Some(change) = frame.address.done().filter(is_so) else { return html! {} };
    let still_muting =
        standings.iter().find(|it| change.after.is_none() && !it.expired && it.entry.covers(&change.test));
    let what = match (&change.before, &change.after) {
        (_, None) => "Released ",
        (None, _) => "Quarantined ",
        _ => "Changed the entry for ",
    };
    html! {
        div.card.done role="status" {
            p {
                (what) code { (change.test) } "."
                @if let Some(other) = still_muting { " The entry for " code { (other.entry.test) } " still mutes it." }
            }
            @if frame.may_edit { form method="post" action=(frame.address.of("/undo")) { button name="change" value=(json(&change)) { "Undo" } } }
        }
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn page_of(frame: &Frame, standing: &Standing) -> String {
    frame.address.with("/entry", &[("test", &standing.entry.test)])
}

fn form(frame: &Frame, test: &str, seen: Option<&Entry>) -> Markup {
    let Entry { reason, link, author, expires, .. } = seen.cloned().unwrap_or_default();
    html! {
        form.filters method="post" action=(frame.address.of("/quarantine")) {
            input type="hidden" name="test" value=(test);
            input type="hidden" name="seen" value=[seen.map(json)];
            label.whole { span { "Reason" } input name="reason" required maxlength="500" value=(reason); }
            label.grow { span { "Link (optional)" } input name="link" inputmode="url" value=[link]; }
            @if frame.user.is_none() { label.grow { span { "Your name (optional)" } input name="author" autocomplete="name" value=[author]; } }
            label { span { "Last day (optional)" } input name="expires" type="date" min=(expires.map_or(today(), |day| day.min(today()))) value=[expires]; }
            button.primary { @if seen.is_some() { "Save" } @else { "Quarantine" } }
        }
    }
}

fn why(standing: &Standing) -> Markup {
    html! {
        (standing.entry.reason) " "
        @match standing.entry.link.as_deref() {
            // Any other scheme could be a script.
            Some(link) if link.starts_with("https://") || link.starts_with("http://") => a href=(link) rel="noreferrer" { "Link" },
            Some(link) => span.quiet { (link) },
            None => {}
        }
    }
}

fn who(standing: &Standing) -> Markup {
    let entry = &standing.entry;
    html! {
        (entry.author.as_deref().unwrap_or_default()) " "
        span.quiet.dates { @if let Some(added) = entry.added { "since " (added) } @if let Some(expires) = entry.expires { ", until " (expires) } }
    }
}

fn progress(standing: &Standing) -> Markup {
    html! {
        @for flag in standing.flags() { (badge(flag)) }
        @if standing.flags().is_empty() { meter value=(standing.streak) max=(standing.streak_needed) aria-label="Passes in a row" {} }
        span.quiet { (standing.summary()) }
    }
}

fn actions(frame: &Frame, standing: &Standing) -> Markup {
    html! {
        @if frame.may_edit {
            form.actions method="post" action=(frame.address.of("/release")) {
                input type="hidden" name="seen" value=(json(&standing.entry));
                a href=(page_of(frame, standing)) { "Edit" }
                button.primary[standing.ready] name="test" value=(standing.entry.test) { "Release" }
            }
        }
    }
}
