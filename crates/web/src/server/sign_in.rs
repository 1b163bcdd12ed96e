//! A browser keeps its token in a cookie.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Form, Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::{get, post};
use serde::Deserialize;

use super::access::{COOKIE, header};
use super::problem::Problem;
use super::{App, blocking};
use crate::pages;

const SIGNED_IN_SECONDS: u32 = 30 * 24 * 3600;

pub fn routes() -> Router<Arc<App>> {
    let form = async |uri: Uri| Html(pages::sign_in("", &Destination::of(&uri).next).into_string());
    let sign_out = async || ([(SET_COOKIE, format!("{COOKIE}=; Path=/; Max-Age=0"))], Redirect::to("/"));
    Router::new().route("/sign-in", get(form).post(sign_in)).route("/sign-out", post(sign_out))
}

/// Where to go once signed in.
#[derive(Deserialize)]
pub struct Destination {
    pub next: String,
}

impl Destination {
    /// Never on another site, which `//host` and `/\host` would be.
    pub fn of(uri: &Uri) -> Self {
        let is_own = |it: &Self| {
            it.next.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
                && it.next.bytes().all(|byte| byte.is_ascii_graphic())
        };
        Query::try_from_uri(uri).ok().map(|Query(it)| it).filter(is_own).unwrap_or(Self { next: "/".into() })
    }
}

#[derive(Deserialize)]
struct SigningIn {
    token: String,
}

async fn sign_in(
    State(app): State<Arc<App>>,
    uri: Uri,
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
        Some(_) => Ok(([(SET_COOKIE, cookie)], Redirect::to(&Destination::of(&uri).next))),
        None => Err(Problem::new(StatusCode::UNAUTHORIZED, "this token is not valid, or has been revoked", "")),
    }
}
