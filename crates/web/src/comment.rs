//! Keeps one comment up to date on a GitHub pull request or a GitLab merge request.

use std::time::Duration;

use flakelab_common::{UserError, text};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Method, Request, Uri};

use crate::client::agent;
use crate::server::is_loopback;

const PAGE: usize = 100;
const MOST_PAGES: usize = 100;
const TRIES: u32 = 4;
/// For a rate limit to end. GitHub asks for a minute where it does not say.
const LONGEST_WAIT: u64 = 60;

pub struct PullRequest {
    api: String,
    /// From `api`: its comments, and one comment, less the id.
    comments: String,
    comment: String,
    edit: Method,
    token: Option<String>,
    token_variable: &'static str,
    longest_comment: usize,
}

pub enum Posted {
    New,
    Updated,
    /// The job may not write, as is usual for a fork.
    NotAllowed(String),
}

enum Trouble {
    /// After so many seconds, if the service says.
    TryAgain(Option<u64>, String),
    Refused(u16, String),
}

impl PullRequest {
    /// The one that this CI job is for.
    pub fn of_job() -> Option<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(number) = variable("CI_MERGE_REQUEST_IID") {
            let project = variable("CI_MERGE_REQUEST_PROJECT_ID").or(variable("CI_PROJECT_ID"))?;
            let notes = format!("projects/{project}/merge_requests/{number}/notes");
            return Some(Self {
                api: variable("CI_API_V4_URL")?,
                comment: notes.clone(),
                comments: notes,
                edit: Method::PUT,
                token: variable("GITLAB_TOKEN"),
                token_variable: "GITLAB_TOKEN",
                longest_comment: 1_000_000,
            });
        }
        let event = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let event: Value = serde_json::from_slice(&event).unwrap_or_default();
        let in_event = ["/pull_request/number", "/workflow_run/pull_requests/0/number"]
            .iter()
            .find_map(|it| event.pointer(it)?.as_u64());
        let number =
            in_event.or_else(|| variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok())?;
        let issues = format!("repos/{}/issues", variable("GITHUB_REPOSITORY")?);
        Some(Self {
            api: variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into()),
            comments: format!("{issues}/{number}/comments"),
            comment: format!("{issues}/comments"),
            edit: Method::PATCH,
            token: variable("GITHUB_TOKEN").or(variable("GH_TOKEN")),
            token_variable: "GITHUB_TOKEN",
            longest_comment: 65_536,
        })
    }

    /// `name` tells the comments of several jobs apart.
    pub fn comment(&self, name: &str, markdown: &str) -> Result<Posted, UserError> {
        let (variable, uri) = (self.token_variable, self.api.parse::<Uri>().unwrap_or_default());
        if self.token.is_none() {
            return Ok(Posted::NotAllowed(format!("{variable} is not set")));
        }
        if uri.scheme_str() != Some("https") && !uri.host().is_some_and(is_loopback) {
            return Err(UserError::new(format!("{} would get the token unencrypted", self.api), "Use https://."));
        }
        let marker = format!("<!-- flakelab {} -->", name.replace(|c: char| !c.is_alphanumeric(), "_"));
        let body = text::cut_markdown(&format!("{marker}\n{markdown}"), self.longest_comment);
        // A post that seemed to fail may have worked, so each try looks for the comment anew.
        let mut nth = 0;
        loop {
            nth += 1;
            let said = match self.write(&uri, &marker, &body) {
                Ok(posted) => return Ok(posted),
                Err(Trouble::Refused(403, said)) => {
                    return Ok(Posted::NotAllowed(format!("{variable} may not write: {said}")));
                }
                Err(Trouble::TryAgain(wait, _)) if nth < TRIES && wait.is_none_or(|wait| wait <= LONGEST_WAIT) => {
                    std::thread::sleep(Duration::from_secs(wait.unwrap_or(1 << (nth - 1))));
                    continue;
                }
                Err(Trouble::TryAgain(_, said)) => said,
                Err(Trouble::Refused(status, said)) => format!("status {status}: {said}"),
            };
            let cause = format!("the comment was not posted: {said}");
            return Err(UserError::new(cause, format!("Check {variable}, or run the job again later.")));
        }
    }

    fn write(&self, uri: &Uri, marker: &str, body: &str) -> Result<Posted, Trouble> {
        let call = |method: Method, path: &str, body: Option<&str>| self.call(uri, method, path, body);
        // An app's token has no user. Someone else may have quoted the marker.
        let user = match call(Method::GET, "user", None) {
            Err(Trouble::Refused(..)) => Value::Null,
            answer => answer?["id"].take(),
        };
        let is_own = |comment: &&Value| {
            let author = if comment["user"].is_null() { &comment["author"] } else { &comment["user"] };
            let is_ours = if user.is_null() { author["type"] != "User" } else { author["id"] == user };
            is_ours && comment["body"].as_str().is_some_and(|body| body.starts_with(marker))
        };
        for page in 1..=MOST_PAGES {
            let (comments, has_more) = self.page(uri, page)?;
            if let Some(old) = comments.iter().find(is_own) {
                call(
                    self.edit.clone(),
                    &format!("{}/{}", self.comment, old["id"].as_u64().unwrap_or_default()),
                    Some(body),
                )?;
                return Ok(Posted::Updated);
            }
            if !has_more {
                break;
            }
        }
        call(Method::POST, &self.comments, Some(body)).map(|_| Posted::New)
    }

    fn page(&self, uri: &Uri, page: usize) -> Result<(Vec<Value>, bool), Trouble> {
        let (headers, answer) =
            self.send(uri, Method::GET, &format!("{}?per_page={PAGE}&page={page}", self.comments), None)?;
        let comments = answer.as_array().cloned().unwrap_or_default();
        let has_next = header(&headers, "link").contains("rel=\"next\"") || !header(&headers, "x-next-page").is_empty();
        let has_more = has_next || comments.len() >= PAGE;
        Ok((comments, has_more))
    }

    fn call(&self, uri: &Uri, method: Method, path: &str, body: Option<&str>) -> Result<Value, Trouble> {
        self.send(uri, method, path, body).map(|(_, answer)| answer)
    }

    fn send(&self, uri: &Uri, method: Method, path: &str, body: Option<&str>) -> Result<(HeaderMap, Value), Trouble> {
        let request = Request::builder().method(method).uri(format!("{}/{path}", self.api.trim_end_matches('/')));
        let request =
            request.header("Authorization", format!("Bearer {}", self.token.as_deref().unwrap_or_default().trim()));
        let send = || -> anyhow::Result<_> {
            let mut response = match body.map(|body| json!({ "body": body }).to_string()) {
                Some(json) => agent(uri).run(request.header("Content-Type", "application/json").body(json)?)?,
                None => agent(uri).run(request.body(())?)?,
            };
            let answer: Value = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
            Ok((response.status().as_u16(), response.headers().clone(), answer))
        };
        let (status, headers, answer) = send().map_err(|error| Trouble::TryAgain(None, error.to_string()))?;
        let said = answer["message"].as_str().unwrap_or_default().to_owned();
        let number = |name| header(&headers, name).parse::<u64>().ok();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let until_reset = reset.map(|reset| reset.saturating_sub(jiff::Timestamp::now().as_second() as u64) + 1);
        let is_limited = status == 429 || said.contains("rate limit");
        match (status, number("retry-after").or(until_reset).or(is_limited.then_some(LONGEST_WAIT))) {
            (200..300, _) => Ok((headers, answer)),
            (403 | 429, Some(wait)) => Err(Trouble::TryAgain(Some(wait), format!("a rate limit lasts {wait} s more"))),
            (500.., _) => Err(Trouble::TryAgain(None, format!("status {status}"))),
            _ => Err(Trouble::Refused(status, said)),
        }
    }
}

fn header<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
