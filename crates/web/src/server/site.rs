//! What a browser asks for: pages, forms and assets.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Form, Path, Query, State};
use axum::http::header::{CONTENT_TYPE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router};
use flakelab_common::UserError;
use flakelab_history::quarantine::Entry;
use flakelab_history::{History, Local, Scope};
use maud::Markup;
use serde::Deserialize;

use super::access::{COOKIE, Caller, header};
use super::api::Named;
use super::problem::Problem;
use super::{App, blocking};
use crate::pages::{self, Address, Frame};

const SIGNED_IN_SECONDS: u32 = 30 * 24 * 3600;

type Page = Result<Html<String>, Problem>;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview))
        .route("/test", get(test))
        .route("/runs", get(runs))
        .route("/runs/{run}", get(run))
        .route("/quarantine", get(quarantine).post(add))
        .route("/release", post(release))
}

pub fn open_routes() -> Router<Arc<App>> {
    let asset = |kind: &'static str, content: &'static str| get(async move || ([(CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/style.css", asset("text/css", pages::STYLE))
        .route("/app.js", asset("text/javascript", pages::SCRIPT))
        .route("/icon.svg", asset("image/svg+xml", pages::ICON))
        .route("/sign-in", post(sign_in))
        .route("/sign-out", post(async || ([(SET_COOKIE, format!("{COOKIE}=; Path=/; Max-Age=0"))], Redirect::to("/"))))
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
        Ok(pages::test(frame, &history.show(&named.test, &frame.address.filter())?))
    })
    .await
}

async fn runs(Extension(caller): Extension<Caller>, Query(address): Query<Address>) -> Page {
    page(caller, address, |history, frame| Ok(pages::runs(frame, &history.runs(&frame.address.filter())?))).await
}

async fn run(Extension(caller): Extension<Caller>, Path(run): Path<i64>, Query(address): Query<Address>) -> Page {
    page(caller, address, move |history, frame| Ok(pages::run(frame, &history.run(run)?))).await
}

async fn quarantine(Extension(caller): Extension<Caller>, Query(address): Query<Address>) -> Page {
    page(caller, address, |history, frame| Ok(pages::quarantine(frame, &history.quarantined()?))).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Quarantining {
    test: String,
    reason: String,
    link: String,
    author: String,
    expires: String,
}

async fn add(
    Extension(caller): Extension<Caller>,
    Query(address): Query<Address>,
    Form(form): Form<Quarantining>,
) -> Result<Redirect, Problem> {
    let filled = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let back = address.of_test(&form.test);
    blocking(move || {
        let expires = filled(form.expires).map(|date| {
            date.parse().map_err(|_| UserError::new(format!("{date} is not a date"), "Write it like 2027-01-31."))
        });
        let author = caller.token.map(|token| token.name).or(filled(form.author));
        caller.history.quarantine(Entry {
            test: form.test,
            reason: form.reason,
            link: filled(form.link),
            author,
            added: None,
            expires: expires.transpose()?,
        })
    })
    .await?;
    Ok(Redirect::to(&back))
}

async fn release(
    Extension(caller): Extension<Caller>,
    Query(address): Query<Address>,
    Form(named): Form<Named>,
) -> Result<Redirect, Problem> {
    blocking(move || caller.history.release(&named.test)).await?;
    Ok(Redirect::to(&address.of("/quarantine")))
}

#[derive(Deserialize)]
struct SigningIn {
    token: String,
}

async fn sign_in(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Form(form): Form<SigningIn>,
) -> Result<impl IntoResponse, Problem> {
    let secret = form.token.trim().to_owned();
    let is_https = header(&headers, "origin").is_some_and(|origin| origin.starts_with("https://"));
    let cookie = format!(
        "{COOKIE}={secret}; Path=/; Max-Age={SIGNED_IN_SECONDS}; HttpOnly; SameSite=Lax{}",
        if is_https { "; Secure" } else { "" }
    );
    match blocking(move || app.history.store.find_token(&secret)).await? {
        Some(_) => Ok(([(SET_COOKIE, cookie)], Redirect::to("/"))),
        None => Err(Problem::new(StatusCode::UNAUTHORIZED, "this token is not valid, or has been revoked", "")),
    }
}
