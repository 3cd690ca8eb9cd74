//! Runs whatever a name stands for: a script, a flow or an agent. This is all of `bailiwick run` but its printing.
//!
//! ```
//! use bailiwick_host::workspace::Surroundings;
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::dispatch::{self, Finished, Order};
//! use bailiwick_runtime::project::Settings;
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! # std::fs::create_dir(folder.join("scripts"))?;
//! std::fs::write(folder.join("scripts/greet.ts"), "console.log(`Hello, ${args.name}`)")?;
//! let mut settings = Settings::new(Surroundings::new(folder));
//! settings.tools.variables = std::env::vars_os().collect();
//!
//! let finished = dispatch::run(settings, Order::new("greet", ["--name=Ada"]), &Cancel::new())?;
//! assert!(matches!(finished, Finished::Script(output) if output.text == "Hello, Ada\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conversation;
mod error;
mod menu;
mod order;
mod repository;

use std::time::Duration;

use bailiwick_host::image::Mounter;
use serde::Serialize;

pub use self::conversation::Conversation;
pub use self::error::Error;
use self::menu::Menu;
pub use self::menu::{Kind, Target};
pub use self::order::Order;
use crate::flow::{self, Job};
use crate::notify::Mail;
use crate::project::{self, Arguments, Output, Project, Request, Settings, Sink};
use crate::runs::Detail;
use crate::{Cancel, Outcome};

/// Carries out an order, and waits for it. A run that fails or waits at a gate is not an error here.
pub fn run(settings: Settings, order: Order, cancel: &Cancel) -> Result<Finished, Error> {
    match Work::find(settings, order)? {
        Work::Errand(project, errand) => Ok(errand.perform_and_close(&project, cancel, None)?),
        Work::Conversation(_) => Err(Error::NoTask),
        Work::Run(job) => Ok(Finished::Run(Box::new(job.work(cancel, &|_| ())?))),
    }
}

/// All that can be run: flows, agents, and then scripts.
pub fn targets(settings: Settings) -> Result<Vec<Target>, Error> {
    Ok(Menu::open(settings, None)?.targets)
}

/// What an order comes to, for a host that shows the work as it goes.
#[derive(Debug)]
pub enum Work {
    /// A script, or a task for a project's agent.
    Errand(Box<Project>, Errand),
    /// A project's agent that was given no task.
    Conversation(Conversation),
    /// A flow, or a workspace's agent. Its run has been recorded.
    Run(Box<Job>),
}

impl Work {
    /// Finds what the order names, and checks the rest of the order against that.
    pub fn find(settings: Settings, order: Order) -> Result<Self, Error> {
        let options = flow::Options::from(&settings);
        let menu = Menu::open(settings, Some(&order))?;
        let kind = menu.kind_of(&order)?;
        let is_own = menu.own_agent.as_ref() == Some(&order.name);
        match (kind, menu.project) {
            (Kind::Script, Some(project)) => Ok(Self::Errand(Box::new(project), order.for_script()?)),
            (Kind::Agent, Some(project)) if is_own => order.for_own_agent(project),
            _ => Ok(Self::Run(Box::new(order.for_run(kind, menu.workspace, options)?))),
        }
    }
}

/// One piece of work for a project.
#[derive(Debug, Clone)]
pub enum Errand {
    /// To run the script of this name.
    Script(String, Arguments),
    /// To give the agent a task.
    Request(Box<Request>),
}

impl Errand {
    /// With a `sink`, a script's text goes only there.
    pub fn perform(
        self,
        project: &Project,
        cancel: &Cancel,
        sink: Option<Sink>,
    ) -> Result<Finished, project::Error> {
        Ok(match (self, sink) {
            (Self::Script(name, arguments), None) => {
                Finished::Script(project.run(&name, &arguments, cancel)?)
            }
            (Self::Script(name, arguments), Some(sink)) => {
                Finished::Script(project.stream(&name, &arguments, cancel, sink)?)
            }
            (Self::Request(request), sink) => Finished::Reply(project.request(*request, cancel, sink)?),
        })
    }

    /// As [`perform`](Self::perform), and then waits for the plugins that a hook has set to work.
    pub fn perform_and_close(
        self,
        project: &Project,
        cancel: &Cancel,
        sink: Option<Sink>,
    ) -> Result<Finished, project::Error> {
        let finished = self.perform(project, cancel, sink);
        project.close(Duration::MAX, cancel);
        finished
    }
}

/// What the work gave.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Finished {
    /// A script's output.
    Script(Output),
    /// The answer of a project's agent.
    Reply(Outcome),
    /// A run, where it came to rest.
    Run(Box<Detail>),
}

/// A run's own progress tells of its refusals, so its tools are not listened to.
impl From<&Settings> for flow::Options {
    fn from(settings: &Settings) -> Self {
        let mut options = Self::default();
        let agent = &mut options.agent;
        (agent.tools, agent.engine) = (settings.tools.clone(), settings.engine.clone());
        agent.equip = Some(settings.equip.clone());
        agent.tools.narrowings.extend(settings.policy.clone());
        agent.tools.on_event = None;
        agent.mounter = settings.cache.clone().map(Mounter::new);
        options.mail = Mail::take_from(&mut agent.tools.variables);
        options
    }
}
