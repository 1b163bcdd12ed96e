//! The pages and assets that a browser asks for.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use axum::{Extension, Router};
use flakelab_common::UserError;
use flakelab_history::{History, Local, Pages, Scope};
use maud::Markup;

use super::access::Caller;
use super::api::Named;
use super::problem::Problem;
use super::{App, blocking};
use crate::pages::{self, Address, Frame};

type Page = Result<Html<String>, Problem>;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview))
        .route("/test", get(test))
        .route("/runs", get(runs))
        .route("/runs/{run}", get(run))
        .route("/quarantine", get(quarantine))
        .route("/entry", get(entry))
}

pub fn assets() -> Router<Arc<App>> {
    let asset = |kind: &'static str, content: &'static str| get(async move || ([(CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/style.css", asset("text/css", pages::STYLE))
        .route("/app.js", asset("text/javascript", pages::SCRIPT))
        .route("/icon.svg", asset("image/svg+xml", pages::ICON))
}

async fn page(
    caller: Caller,
    address: Address,
    render: impl FnOnce(&Local, &Frame) -> Result<Markup> + Send + 'static,
) -> Page {
    blocking(move || {
        let Caller { history, token } = caller;
        let frame = Frame {
            address,
            project: history.project.clone(),
            projects: if token.is_some() { Vec::new() } else { history.store.projects()? },
            may_edit: token.as_ref().is_none_or(|token| token.scope == Scope::Admin),
            user: token.map(|token| token.name),
        };
        Ok(Html(render(&history, &frame)?.into_string()))
    })
    .await
}

async fn overview(Extension(caller): Extension<Caller>, Query(address): Query<Address>) -> Page {
    page(caller, address, |history, frame| Ok(pages::overview(frame, &history.rank(&frame.address.filter())?))).await
}

async fn test(
    Extension(caller): Extension<Caller>,
    Query(named): Query<Named>,
    Query(address): Query<Address>,
) -> Page {
    page(caller, address, move |history, frame| {
        Ok(pages::test(frame, &history.choices()?, &history.show(&named.test, &frame.address.filter())?))
    })
    .await
}

async fn runs(Extension(caller): Extension<Caller>, Query(address): Query<Address>) -> Page {
    page(caller, address, |history, frame| {
        Ok(pages::runs(frame, &history.choices()?, &history.runs(&frame.address.filter())?))
    })
    .await
}

async fn run(Extension(caller): Extension<Caller>, Path(run): Path<i64>, Query(address): Query<Address>) -> Page {
    let pages = Pages { failures: address.page_of("failures"), slowest: address.page_of("slowest") };
    page(caller, address, move |history, frame| Ok(pages::run(frame, &history.run(run, pages)?))).await
}

async fn quarantine(Extension(caller): Extension<Caller>, Query(address): Query<Address>) -> Page {
    page(caller, address, |history, frame| Ok(pages::quarantine(frame, &history.quarantined()?))).await
}

async fn entry(
    Extension(caller): Extension<Caller>,
    Query(named): Query<Named>,
    Query(address): Query<Address>,
) -> Page {
    page(caller, address, move |history, frame| {
        let standing = history.quarantined()?.into_iter().find(|standing| standing.entry.names(&named.test));
        let missing =
            UserError::new(format!("{} has no entry in the quarantine", named.test), "It may have been released.");
        Ok(pages::entry(frame, &standing.ok_or(missing)?))
    })
    .await
}
