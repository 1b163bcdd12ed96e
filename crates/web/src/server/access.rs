//! Who may do what.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use flakelab_history::{Local, Scope, Token};
use serde::Deserialize;

use super::problem::Problem;
use super::{App, blocking, is_loopback};

pub const COOKIE: &str = "flakelab_token";
const LONGEST_PROJECT: usize = 200;

/// Every guarded handler gets one.
#[derive(Clone)]
pub struct Caller {
    /// Of the one project that this request may see.
    pub history: Local,
    /// None on a server that needs no token.
    pub token: Option<Token>,
}

#[derive(Deserialize)]
pub struct Wanted {
    project: Option<String>,
}

fn needed_scope(method: &Method, path: &str) -> Scope {
    match (method, path) {
        (&Method::GET | &Method::HEAD, _) | (&Method::POST, "/api/v1/triage") => Scope::Read,
        (&Method::POST, "/api/v1/runs" | "/api/v1/diagnoses") => Scope::Ingest,
        _ => Scope::Admin,
    }
}

pub async fn guard(
    State(app): State<Arc<App>>,
    Query(wanted): Query<Wanted>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let secret = secret(request.headers(), request.uri().path().starts_with("/api/"));
    let (store, always) = (Arc::clone(&app.history.store), app.always_needs_token);
    let was_given = secret.is_some();
    let look_up = move || {
        Ok((always || store.has_had_tokens()?, secret.map(|secret| store.find_token(&secret)).transpose()?.flatten()))
    };
    let (needs_token, token) = blocking(look_up).await?;
    let project = wanted.project.filter(|project| !project.is_empty());
    let forbidden =
        |error: String| Problem::new(StatusCode::FORBIDDEN, error, "Ask for another token: flakelab token create.");
    let needed = needed_scope(request.method(), request.uri().path());

    let project = match &token {
        Some(token) if project.as_ref().is_some_and(|project| *project != token.project) => {
            return Err(forbidden(format!("this token is for the project {} only", token.project)));
        }
        Some(token) if token.scope < needed => {
            return Err(forbidden(format!("this needs a token with the {needed} scope, not {}", token.scope)));
        }
        Some(token) => token.project.clone(),
        None if needs_token => {
            let error =
                if was_given { "this token is not valid, or has been revoked" } else { "this server needs a token" };
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                error,
                "Set FLAKELAB_TOKEN to one from flakelab token create.",
            ));
        }
        None => {
            check_host(request.headers())?;
            project.unwrap_or_else(|| app.history.project.clone())
        }
    };
    if project.len() > LONGEST_PROJECT {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "the project's name is too long",
            format!("Use at most {LONGEST_PROJECT} bytes."),
        ));
    }
    request.extensions_mut().insert(Caller { history: app.history.of(&project), token });
    Ok(next.run(request).await)
}

/// The API takes no cookie, so that a browser's sign-in cannot be used on it by another page.
fn secret(headers: &HeaderMap, is_api: bool) -> Option<String> {
    let bearer = header(headers, "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let cookie =
        || header(headers, "cookie")?.split(';').find_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='));
    bearer.map(|(_, token)| token).or_else(|| cookie().filter(|_| !is_api)).map(String::from)
}

pub fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Without a token, only this machine is trusted. A foreign name may have been pointed at it by someone's page.
fn check_host(headers: &HeaderMap) -> Result<(), Problem> {
    let is_own = header(headers, "host")
        .and_then(|host| host.parse::<Authority>().ok())
        .is_some_and(|host| is_loopback(host.host()));
    let is_proxied = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"]
        .iter()
        .any(|name| headers.contains_key(*name));
    if is_own && !is_proxied {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        "this server answers to localhost only",
        "To share it, create a token: flakelab token create.",
    ))
}

/// Refuses what another site's page has sent. Following a link from one is fine.
pub fn check_origin(request: &Request) -> Result<(), Problem> {
    let headers = request.headers();
    let is_own = |origin: &str| origin.split_once("://").map(|(_, authority)| authority) == header(headers, "host");
    let is_foreign = match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        // A proxy may have changed the host, but the browser knows.
        (Some("same-origin"), _) => false,
        (_, Some(origin)) => !is_own(origin),
        (site, None) => site.is_some_and(|site| site != "none") && !request.method().is_safe(),
    };
    if is_foreign {
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this request came from another site",
            "Use the dashboard's own pages.",
        ))
    } else {
        Ok(())
    }
}
