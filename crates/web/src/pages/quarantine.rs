use flakelab_history::views::{Standing, Status};
use maud::{Markup, html};

use super::{Frame, badge, name};

pub fn quarantine(frame: &Frame, standings: &[Standing]) -> Markup {
    let mut standings: Vec<_> = standings.iter().collect();
    standings.sort_by_key(|it| (it.status != Status::Regressed, !it.ready, !it.expired));
    let content = html! {
        section.card {
            h1.heading { "Quarantine" span.quiet { "These tests still run, but their failures do not fail a build." } }
            @if standings.is_empty() { p.quiet { "No test is in quarantine. To add one, open it from the overview." } } @else {
                table { thead { tr { th { "Test" } th { "Why" } th { "Who and when" } th { "Standing" } th { span.hidden { "Action" } } } } tbody {
                    @for standing in standings { tr {
                        td.test { a href=(frame.address.of_test(&standing.entry.test)) { (name(&standing.entry.test)) } }
                        td { (why(standing)) } td { (who(standing)) } td { (progress(standing)) } td { (release(frame, standing)) }
                    } }
                } }
            }
        }
    };
    frame.page("/quarantine", "Quarantine", content)
}

/// On a test's own page.
pub fn panel(frame: &Frame, test: &str, standing: Option<&Standing>) -> Markup {
    html! {
        @if let Some(standing) = standing {
            p { (why(standing)) } p { (who(standing)) } p { (progress(standing)) } (release(frame, standing))
        } @else if frame.may_edit {
            form.filters method="post" action=(frame.address.of("/quarantine")) {
                input type="hidden" name="test" value=(test);
                label.whole { span { "Reason" } input name="reason" required maxlength="500"; }
                label.grow { span { "Link (optional)" } input name="link" type="url"; }
                @if frame.user.is_none() { label.grow { span { "Your name (optional)" } input name="author" autocomplete="name"; } }
                label { span { "Last day (optional)" } input name="expires" type="date"; }
                button.primary { "Quarantine" }
            }
        } @else {
            p.quiet { "It is not in quarantine. Adding it takes a token with the admin scope." }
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
        @if standing.status == Status::Regressed { (badge("regressed")) } @else if standing.expired { (badge("expired")) } @else if standing.ready { (badge("ready")) }
        @else { meter value=(standing.streak) max=(standing.streak_needed) aria-label="Passes in a row" {} }
        span.quiet { (standing.summary()) }
    }
}

fn release(frame: &Frame, standing: &Standing) -> Markup {
    html! {
        @if frame.may_edit {
            form method="post" action=(frame.address.of("/release")) { button.primary[standing.ready] name="test" value=(standing.entry.test) { "Release" } }
        }
    }
}
