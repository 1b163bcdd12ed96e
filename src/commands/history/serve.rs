use anyhow::Result;
use clap::Args;
use flakelab_history::Local;
use flakelab_web::{Options, Server};

use super::{Access, HistoryArgs, repository};
use crate::exit::Exit;
use crate::output::note;

#[derive(Args)]
pub struct Serve {
    /// On any address but loopback, everything needs a token
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7357")]
    listen: String,
    /// A Slack-compatible webhook to tell of new flaky tests, regressions, and tests that can leave quarantine
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// The address of the proxy in front of this server. Everything then needs a token, and notices have links
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Serve {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        let server = Server::bind(Options { listen: self.listen, webhook: self.webhook, public_url: self.public_url })?;
        let store = self.history.store(&repository, Access::Write)?;
        let (has_tokens, address) = (store.has_had_tokens()?, server.address()?);
        let quarantine_file = self.history.quarantine_file(&repository);
        note(format!("flakelab is serving at http://{address}"));
        if server.is_public() && !has_tokens {
            note(
                "Nothing can be read or written until you make a token: flakelab token create --scope admin, with the same --db.",
            );
        }
        server.run(&Local::new(store, self.history.project(), quarantine_file))?;
        Ok(Exit::Clean)
    }
}
