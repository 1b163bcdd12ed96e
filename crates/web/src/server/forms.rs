//! The forms that change the quarantine. Each sends the entry as it showed it, and so acts on exactly that entry.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Form, Query};
use axum::response::Redirect;
use axum::routing::post;
use axum::{Extension, Router};
use flakelab_common::UserError;
use flakelab_history::History;
use flakelab_history::quarantine::{Entry, today};
use serde::Deserialize;

use super::access::Caller;
use super::problem::Problem;
use super::{App, blocking};
use crate::pages::{Address, Change};

type Done = Result<Redirect, Problem>;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/quarantine", post(save)).route("/release", post(release)).route("/undo", post(undo))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    test: String,
    /// JSON, or empty if the test had no entry.
    seen: String,
    reason: String,
    link: String,
    author: String,
    expires: String,
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, UserError> {
    serde_json::from_str(text).map_err(|_| UserError::new("the form is damaged", "Reload the page, and try again."))
}

impl Fields {
    fn seen(&self) -> Result<Option<Entry>, UserError> {
        filled(&self.seen).map(|seen| from_json(&seen)).transpose()
    }
}

async fn save(Extension(caller): Extension<Caller>, Query(address): Query<Address>, Form(form): Form<Fields>) -> Done {
    blocking(move || {
        let (test, before) = (caller.history.id_for_quarantine(&form.test)?, form.seen()?);
        let expires = filled(&form.expires).map(|date| {
            date.parse().map_err(|_| UserError::new(format!("{date} is not a date"), "Write it like 2027-01-31."))
        });
        let entry = Entry {
            test,
            reason: form.reason,
            link: filled(&form.link),
            author: caller.token.map(|token| token.name).or(filled(&form.author)),
            added: before.as_ref().map_or(Some(today()), |before| before.added),
            expires: expires.transpose()?,
        };
        entry.check_last_day(before.as_ref())?;
        caller.history.swap_entry(&entry.test.clone(), before.as_ref(), Some(entry.clone()))?;
        let page = if before.is_none() && caller.history.show(&entry.test, &Default::default()).is_ok() {
            "/test"
        } else {
            "/quarantine"
        };
        Ok(Redirect::to(&address.after(page, &Change { test: entry.test.clone(), before, after: Some(entry) })))
    })
    .await
}

async fn release(
    Extension(caller): Extension<Caller>,
    Query(address): Query<Address>,
    Form(form): Form<Fields>,
) -> Done {
    blocking(move || {
        let current = caller.history.entries()?.into_iter().find(|entry| entry.names(&form.test));
        let change = Change { before: form.seen()?.or(current), after: None, test: form.test };
        caller.history.swap_entry(&change.test, change.before.as_ref(), None)?;
        Ok(Redirect::to(&address.after("/quarantine", &change)))
    })
    .await
}

#[derive(Deserialize)]
struct Undoing {
    change: String,
}

async fn undo(Extension(caller): Extension<Caller>, Query(address): Query<Address>, Form(form): Form<Undoing>) -> Done {
    blocking(move || {
        let Change { test, before, after } = from_json(&form.change)?;
        let before = before.map(|entry| Entry { test: test.clone(), ..entry });
        caller.history.swap_entry(&test, after.as_ref(), before.clone())?;
        Ok(Redirect::to(&address.after("/quarantine", &Change { test, before: after, after: before })))
    })
    .await
}
