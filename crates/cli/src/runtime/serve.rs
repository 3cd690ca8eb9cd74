//! `serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::sync::Arc;

use bailiwick_runtime::project::Project;
use bailiwick_runtime::serve::Server;
use bailiwick_runtime::trigger::Triggers;
use serde_json::json;

use super::{Host, interruption};
use crate::confine::console::prompt::approvals;
use crate::context::{Context, Failure, Outcome, note};
use crate::runs;

#[derive(Debug, clap::Args)]
pub(crate) struct Serve {
    /// The address to listen on. Any but loopback needs a token, in BAILIWICK_TOKEN or --token
    #[arg(long = "host", value_name = "ADDRESS", default_value = "127.0.0.1")]
    address: String,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 3141)]
    port: u16,
    /// What every request must carry. Other users of the machine can see an argument, so prefer BAILIWICK_TOKEN
    #[arg(long)]
    token: Option<String>,
    /// Fire no schedule, as when another machine does
    #[arg(long)]
    no_schedules: bool,
    /// Delete each run this long after its end, such as 90d [default: never]
    #[arg(long, value_name = "AGE", value_parser = runs::age)]
    prune_after: Option<std::time::Duration>,
    #[command(flatten)]
    host: Host,
}

impl Serve {
    pub(super) fn start(self, context: &Context) -> Outcome {
        let token = self
            .token
            .clone()
            .or_else(|| std::env::var("BAILIWICK_TOKEN").ok())
            .map(|token| token.trim().to_owned());
        let (mut server, stop) = (Server::bind(self.socket_address()?, token)?, interruption()?);
        let settings = self.host.settings(context, approvals(None))?;

        let mut routes = Vec::new();
        let workspace = bailiwick_host::workspace::Workspace::open(&settings.surroundings)?;
        let triggers = Triggers::new(workspace.clone(), (&settings).into(), runs::report);
        let triggers = self.prune_after.into_iter().fold(triggers, Triggers::pruning_after);
        server = server.triggers(if self.no_schedules { triggers.without_schedules() } else { triggers });
        if Project::is_servable(&workspace) {
            let project = Arc::new(Project::open(settings)?);
            project.diagnostics().iter().filter(|fault| fault.code != "unannotated").for_each(note);
            routes = project.start(&stop)?;
            server = server.project(project);
        }

        let url = format!("http://{}", server.address());
        routes.iter().for_each(|route| note(format_args!("  {route}")));
        context.print(&json!({ "url": url, "routes": routes }), format_args!("listening on {url}\n"))?;
        server.run(&stop)?;
        Ok(ExitCode::SUCCESS)
    }

    fn socket_address(&self) -> Result<SocketAddr, Failure> {
        let found = (self.address.trim_matches(['[', ']']), self.port).to_socket_addrs().ok();
        let first = found.and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        first.ok_or_else(|| {
            Failure::usage(format!("--host takes an address of this machine, not `{}`", self.address))
        })
    }
}
