//! What this process brings to an agent: its environment, its terminal and its choice of model.

use std::ffi::OsStr;
use std::sync::Arc;

use bailiwick_policy::Approvals;
use bailiwick_runtime::Cancel;
use bailiwick_runtime::engine::Choice;
use bailiwick_runtime::project::{Project, Settings};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::confine::console::prompt::{approvals, withdraw_questions};
use crate::context::{Context, Failure, note};
use crate::tools;

#[derive(Debug, clap::Args)]
#[command(mut_arg("agent", |agent| agent.hide(true)))]
pub(crate) struct Host {
    #[command(flatten)]
    tools: tools::Options,
    /// Use the model server at this URL, or of this name, whatever the agent's files say [default: $BAILIWICK_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Use this model, whatever the agent's files say [default: $BAILIWICK_MODEL]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
}

impl Host {
    /// Escalations are asked at the terminal, if there is one.
    pub(crate) fn open(&self, context: &Context) -> Result<Project, Failure> {
        Ok(Project::open(self.settings(context, approvals(None))?)?)
    }

    pub(crate) fn settings(&self, context: &Context, approvals: Approvals) -> Result<Settings, Failure> {
        let confinement = self.tools.confinement.clone();
        if confinement.agent.is_some() {
            return Err(Failure::usage(
                "--agent is not for this command; to run an agent, give its name to `run`",
            ));
        }
        let (surroundings, options) = self.tools.read(context, tools::show_event, approvals)?;
        let mut settings = Settings::new(surroundings);
        settings.tools = options;
        settings.policy = confinement.given_policy(context)?;
        settings.cache = crate::image::cache_folder(context).ok();
        settings.on_notice = Arc::new(tools::show_notice);
        // As variables, they also name the service whose key must stay out of every capsule.
        let (variables, given) = (
            &mut settings.tools.variables,
            [("BAILIWICK_BASE_URL", &self.base_url), ("BAILIWICK_MODEL", &self.model)],
        );
        variables.extend(
            given.into_iter().filter_map(|(name, value)| Some((name.into(), value.as_ref()?.into()))),
        );
        settings.engine =
            Choice::from_variables(|name| Some(variables.get(OsStr::new(name))?.to_str()?.to_owned()))?;
        let context = context.clone();
        settings.equip = Arc::new(move |sandbox| {
            Ok(confinement.equip(sandbox, &context).map_err(Failure::into_message)?)
        });
        Ok(settings)
    }
}

/// A signal that is given at the first Ctrl-C or `kill`. A second ends the process at once.
pub(crate) fn interruption() -> Result<Cancel, Failure> {
    let cancel = Cancel::new();
    let given = cancel.clone();
    on_signals(move |_| given.clone()).map(|()| cancel)
}

/// Each signal stops what `choose` gives for it, or the process if that has been stopped already.
pub(super) fn on_signals(choose: impl Fn(i32) -> Cancel + Send + 'static) -> Result<(), Failure> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        for signal in signals.forever() {
            let given = choose(signal);
            if given.is_cancelled() {
                note("stopping at once");
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            given.cancel();
            withdraw_questions();
        }
    })?;
    Ok(())
}
