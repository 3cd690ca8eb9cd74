//! The hooks of a git remote. All that they print reaches the pusher.

use std::env;
use std::process::ExitCode;

use bailiwick_deploy::git::{Remote, Update};
use bailiwick_host::deploy::{self, Options, Push, Pushed};

use super::show::Shown;
use super::{announce, deployer, refusal};
use crate::context::{Context, Failure, Outcome, note};

pub(super) const COMMAND: &str = "git-hook";

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(crate) enum Hook {
    PreReceive,
    PostReceive,
}

pub(super) fn run(hook: Hook, context: &Context) -> Outcome {
    let (remote, options) = (Remote::open(&context.directory)?, push_options()?);
    let mut status = ExitCode::SUCCESS;
    for update in Update::parse_all(&std::io::read_to_string(std::io::stdin())?) {
        let (done, fate) = match hook {
            Hook::PreReceive => (admit(context, &remote, &update), "is refused"),
            Hook::PostReceive => {
                (receive(context, &remote, &update, &options), "was received, and NOT deployed")
            }
        };
        if let Err(failure) = done {
            status = failure.report(false);
            note(format_args!("the push to `{}` {fate}", update.branch));
        }
    }
    Ok(status)
}

/// `git push -o now` switches at once.
fn push_options() -> Result<Options, Failure> {
    let mut options = Options::default();
    for option in (0..).map_while(|at| env::var(format!("GIT_PUSH_OPTION_{at}")).ok()) {
        match option.as_str() {
            "now" => options.now = true,
            _ => return Err(Failure::new(format!("`{option}` is not a push option; the only one is `now`"))),
        }
    }
    Ok(options)
}

fn admit(context: &Context, remote: &Remote, update: &Update) -> Result<(), Failure> {
    let push = Push::proposed(remote, update)?;
    push.check(&deployer(context)?).map_err(|error| explain(context, &push, error))
}

fn receive(context: &Context, remote: &Remote, update: &Update, options: &Options) -> Result<(), Failure> {
    let push = Push::received(remote, &update.branch)?;
    let pushed = push.apply(&deployer(context)?, options).map_err(|error| explain(context, &push, error))?;
    let target = push.target().clone();
    drop(push);
    match pushed {
        Pushed::Deployed(report) => announce(context, &target, &report),
        Pushed::Deleted(removal) => context.print(&removal, Shown(&(target.name(), removal.clone()))),
    }
}

/// Names the files as the pusher has them.
fn explain(context: &Context, push: &Push, error: deploy::Error) -> Failure {
    let directory = push.folder().unwrap_or(&context.directory).to_owned();
    refusal(&Context { directory, ..context.clone() }, error)
}
