//! A [`History`] on a flakelab server.

use std::time::Duration;

use anyhow::Result;
use flakelab_common::UserError;
use flakelab_history::quarantine::Entry;
use flakelab_history::views::{Diagnosis, FailedRun, Failure, Ranking, Standing, TestHistory, Triaged};
use flakelab_history::{Filter, History, Receipt, Rewrite, Upload};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Method, Request, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::server::is_loopback;

/// Before each further try. Every request can be repeated safely.
const PAUSES: [Duration; 3] = [Duration::from_millis(300), Duration::from_secs(1), Duration::from_secs(3)];
const LARGEST_ANSWER: u64 = 1 << 30;

pub struct Remote {
    agent: ureq::Agent,
    url: String,
    token: Option<String>,
    project: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    next_step: String,
}

#[derive(Deserialize)]
struct Tests<T> {
    tests: T,
}

/// An HTTP client that trusts the machine's certificates and follows no redirect.
pub(crate) fn agent(url: &Uri) -> ureq::Agent {
    let mut config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    config = config.timeout_connect(Some(Duration::from_secs(5))).timeout_global(Some(Duration::from_secs(120)));
    if url.scheme_str() == Some("https") {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
        config = config.tls_config(TlsConfig::builder().root_certs(roots).build());
    }
    if url.host().is_some_and(is_loopback) { config.proxy(None) } else { config }.build().into()
}

impl Remote {
    pub fn is_url(place: &str) -> bool {
        place.starts_with("https://") || place.starts_with("http://")
    }

    pub fn new(url: &str, token: Option<String>, project: Option<String>) -> Result<Self, UserError> {
        let uri: Uri = url.parse().map_err(|_| {
            UserError::new(format!("{url} is not a URL"), "Give --db the address of a flakelab server.")
        })?;
        if token.is_some() && uri.scheme_str() != Some("https") && !uri.host().is_some_and(is_loopback) {
            return Err(UserError::new(
                format!("{url} would get the token unencrypted"),
                "Put the server behind TLS, and use https://.",
            ));
        }
        Ok(Self { agent: agent(&uri), url: url.trim_end_matches('/').into(), token, project })
    }

    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, query: &[String], body: Vec<u8>) -> Result<T> {
        let query = [&[serde_urlencoded::to_string([("project", &self.project)])?], query].concat().join("&");
        let send = || -> Result<(u16, Vec<u8>)> {
            let mut request = Request::builder().method(&method).uri(format!("{}/api/v1/{path}?{query}", self.url));
            if let Some(token) = &self.token {
                request = request.header("Authorization", format!("Bearer {}", token.trim()));
            }
            let mut response = match method {
                Method::POST => self.agent.run(request.header("Content-Type", "application/json").body(&body[..])?)?,
                _ => self.agent.run(request.body(())?)?,
            };
            Ok((response.status().as_u16(), response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec()?))
        };
        let mut answer = send();
        for pause in PAUSES {
            if !matches!(answer, Err(_) | Ok((408 | 429 | 500.., _))) {
                break;
            }
            std::thread::sleep(pause);
            answer = send();
        }
        let trouble = |what: String| {
            UserError::new(format!("{} {what}", self.url), "Check the address, and that the server is running.")
        };
        match answer.map_err(|error| trouble(format!("cannot be reached: {error}")))? {
            (200, body) => Ok(serde_json::from_slice(&body)
                .map_err(|_| trouble("did not answer as a flakelab server does".into()))?),
            (status, body) => Err(match serde_json::from_slice(&body) {
                Ok(Refusal { error, next_step }) => UserError::new(error, next_step),
                Err(_) => trouble(format!("answered with status {status}")),
            }
            .into()),
        }
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: &[String]) -> Result<T> {
        self.call(Method::GET, path, query, Vec::new())
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: &(impl Serialize + ?Sized)) -> Result<T> {
        self.call(Method::POST, path, &[], serde_json::to_vec(body)?)
    }
}

impl History for Remote {
    fn record(&self, upload: &Upload) -> Result<Receipt> {
        self.post("runs", upload)
    }

    fn record_diagnoses(&self, diagnoses: &[Diagnosis]) -> Result<()> {
        self.post("diagnoses", diagnoses)
    }

    fn diagnoses(&self) -> Result<Vec<Diagnosis>> {
        self.get("diagnoses", &[])
    }

    fn rank(&self, filter: &Filter) -> Result<Ranking> {
        self.get("rank", &[serde_urlencoded::to_string(filter)?])
    }

    fn show(&self, test: &str, filter: &Filter) -> Result<TestHistory> {
        self.get("test", &[serde_urlencoded::to_string([("test", test)])?, serde_urlencoded::to_string(filter)?])
    }

    fn triage(&self, failures: &[Failure]) -> Result<Vec<Triaged>> {
        self.post("triage", failures)
    }

    fn failed_runs(&self, count: usize) -> Result<Vec<FailedRun>> {
        self.get("failed-runs", &[format!("count={count}")])
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        self.get("quarantine", &[]).map(|Tests { tests }| tests)
    }

    fn quarantined(&self) -> Result<Vec<Standing>> {
        self.get("quarantine", &[]).map(|Tests { tests }| tests)
    }

    fn quarantine(&self, entry: Entry, rewrite: Rewrite) -> Result<Entry> {
        let query = serde_urlencoded::to_string([("rewrite", rewrite)])?;
        self.call(Method::POST, "quarantine", &[query], serde_json::to_vec(&entry)?)
    }

    fn release(&self, test: &str) -> Result<Entry> {
        self.call(Method::DELETE, "quarantine", &[serde_urlencoded::to_string([("test", test)])?], Vec::new())
    }
}
