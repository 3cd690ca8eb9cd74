//! Commands that ask a policy for verdicts.

mod decide;
mod explain;
mod hook;

use bailiwick_host::workspace::AgentView;
use bailiwick_policy::{Anchors, Policy};
use camino::Utf8PathBuf;

use crate::context::{Context, Failure, Outcome};
use crate::workspace::{self, load_policy};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Answer requests such as {"shell": "git status"}: one JSON object a line in, one out
    Decide(Files),
    /// Show one verdict and the rule behind it; exits with 1 unless it is allow
    Explain(explain::Arguments),
    /// Answer Claude Code's PreToolUse hook
    Hook(Files),
}

/// Where a policy comes from.
#[derive(Debug, clap::Args)]
pub(crate) struct Files {
    /// The policy, in YAML or JSON
    #[arg(long, value_name = "FILE", required_unless_present = "agent")]
    policy: Option<Utf8PathBuf>,
    /// The policy of this agent of the workspace, with every ceiling; its root is the workspace
    #[arg(long, value_name = "NAME", conflicts_with_all = ["policy", "root"])]
    agent: Option<String>,
    /// A further layer, which can only restrict; repeatable
    #[arg(long, value_name = "FILE")]
    narrow: Vec<Utf8PathBuf>,
    /// Where relative rules start [default: the current folder]
    #[arg(long, value_name = "DIR")]
    root: Option<Utf8PathBuf>,
}

impl Files {
    fn load(&self, context: &Context) -> Result<Policy, Failure> {
        self.load_for(self.view(context)?.as_ref(), context)
    }

    fn view(&self, context: &Context) -> Result<Option<AgentView>, Failure> {
        self.agent.as_ref().map(|name| Ok(workspace::open(context)?.agent_view(name)?)).transpose()
    }

    fn load_for(&self, view: Option<&AgentView>, context: &Context) -> Result<Policy, Failure> {
        let base = match (view, &self.policy) {
            (Some(view), _) => view.policy.clone(),
            (None, Some(file)) => {
                let root = context.path(self.root.as_deref().unwrap_or(".".into()));
                let anchors = Anchors::new(root).with_optional_home(context.home.as_ref());
                Policy::new(load_policy(context, file)?, &anchors)?
            }
            (None, None) => return Err(Failure::usage("give --policy or --agent")),
        };
        self.narrow.iter().try_fold(base, |policy, file| Ok(policy.narrow(load_policy(context, file)?)?))
    }
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Decide(files) => decide::run(files.load(context)?.on_disk()),
        Command::Explain(arguments) => explain::run(arguments, context),
        Command::Hook(files) => hook::run(&files, context),
    }
}

impl Command {
    /// The status for any failure, where it is not the usual one.
    pub(crate) fn failure_status(&self) -> Option<u8> {
        matches!(self, Self::Hook(_)).then_some(hook::BLOCK)
    }
}
