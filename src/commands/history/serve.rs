use anyhow::Result;
use clap::Args;
use flakelab_web::{Options, Server};

use super::{Access, HistoryArgs, repository};
use crate::exit::Exit;
use crate::output::note;

#[derive(Args)]
pub struct Serve {
    /// On any address but loopback, everything needs a token
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7357")]
    listen: String,
    /// A Slack-compatible webhook to tell of new flaky tests, regressions, and tests that can leave quarantine.
    /// With OWNER=, it hears only of that owner's tests. Repeat it, or separate several with spaces
    #[arg(long, value_name = "[OWNER=]URL", value_delimiter = ' ')]
    webhook: Vec<String>,
    /// The address of the proxy in front of this server. Everything then needs a token, and notices have links
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    #[command(flatten)]
    history: HistoryArgs,
}

impl Serve {
    pub fn run(self) -> Result<Exit> {
        let repository = repository()?;
        let server =
            Server::bind(Options { listen: self.listen, webhooks: self.webhook, public_url: self.public_url })?;
        let history = self.history.local(&repository, Access::Write)?;
        let (has_tokens, address) = (history.store.has_had_tokens()?, server.address()?);
        note(format!("flakelab is serving at http://{address}"));
        if server.is_public() && !has_tokens {
            note(
                "Nothing can be read or written until you make a token: flakelab token create --scope admin, with the same --db.",
            );
        }
        server.run(&history)?;
        Ok(Exit::Clean)
    }
}
