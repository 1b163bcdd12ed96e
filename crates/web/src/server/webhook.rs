//! Tells a Slack-compatible webhook, once each, of a new flaky test, a regression, and a test that can leave quarantine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flakelab_common::{UserError, text};
use flakelab_history::views::Status;
use flakelab_history::{Filter, History, Local};
use serde_json::json;
use ureq::http::Uri;

use super::problem::log;
use crate::client::{Remote, agent};
use crate::pages::{Address, short};

/// Runs also reach the database without passing through this server, and a notice may have to be tried again.
const ROUNDS: Duration = Duration::from_secs(60);
const MOST_LINES: usize = 20;

pub struct Webhook(Sender<String>);

impl Webhook {
    pub fn start(url: &str, public_url: Option<String>, history: Local) -> Result<Self, UserError> {
        let url = url.parse::<Uri>().ok().filter(|_| Remote::is_url(url));
        let url = url.ok_or_else(|| {
            UserError::new("the webhook is not a URL", "Give --webhook an address that starts with https://.")
        })?;
        let (sender, changed) = mpsc::channel();
        std::thread::spawn(move || {
            let mut last_round = Instant::now();
            loop {
                let mut projects: BTreeSet<_> = match changed.recv_timeout(ROUNDS.saturating_sub(last_round.elapsed()))
                {
                    Ok(project) => std::iter::once(project).chain(changed.try_iter()).collect(),
                    Err(RecvTimeoutError::Timeout) => BTreeSet::new(),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if last_round.elapsed() >= ROUNDS {
                    last_round = Instant::now();
                    projects.extend(history.store.projects().into_iter().flatten());
                }
                for error in projects
                    .iter()
                    .filter_map(|project| notify(&history.of(project), &url, public_url.as_deref()).err())
                {
                    log(&format!("the webhook was not told, and will be tried again: {error:#}"));
                }
            }
        });
        Ok(Self(sender))
    }

    pub fn look_at(&self, project: &str) {
        let _ = self.0.send(project.into());
    }
}

fn notify(history: &Local, url: &Uri, public_url: Option<&str>) -> Result<()> {
    let named = |test: &str| match public_url {
        Some(base) => format!(
            "<{}{}|{}>",
            escaped(base.trim_end_matches('/')),
            escaped(&Address::default().of_test(test)),
            escaped(test)
        ),
        None => format!("`{}`", escaped(test).replace('`', "'")),
    };
    let mut notices = BTreeMap::new();
    for test in history.rank(&Filter::default())?.tests {
        let line = match (test.status, &test.since_commit) {
            (Status::Regressed, Some(commit)) => {
                format!("Regressed at {}: {}", escaped(short(commit)), named(&test.test))
            }
            (Status::Regressed, None) => format!("Regressed: {}", named(&test.test)),
            _ => format!("New flaky test: {} failed in {} of its runs", named(&test.test), text::percent(test.rate)),
        };
        notices.insert(format!("{} {}", test.status, test.test), line);
    }
    for standing in history.quarantined()?.into_iter().filter(|standing| standing.ready) {
        let line = format!(
            "Ready to leave quarantine: {} has passed {} times in a row",
            named(&standing.entry.test),
            standing.streak
        );
        notices.insert(format!("ready {}", standing.entry.test), line);
    }

    let new = history.store.claim_notices(&history.project, &notices.keys().cloned().collect::<Vec<_>>())?;
    let mut lines: Vec<_> = new.iter().rev().take(MOST_LINES).map(|notice| notices[notice].clone()).collect();
    lines.extend((new.len() > MOST_LINES).then(|| format!("And {} more.", new.len() - MOST_LINES)));
    let send = || {
        let message = json!({ "text": format!("flakelab, {}:\n{}", escaped(&history.project), lines.join("\n")) });
        let status = agent(url).post(url).content_type("application/json").send(message.to_string())?.status();
        ensure!(status.is_success(), "it answered with status {status}");
        Ok(())
    };
    let sent = if new.is_empty() { Ok(()) } else { send() };
    for notice in new.iter().filter(|_| sent.is_err()) {
        history.store.release_notice(&history.project, notice)?;
    }
    sent
}

/// Slack's three control characters, so that a test's name cannot mention anyone or make a link.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}
