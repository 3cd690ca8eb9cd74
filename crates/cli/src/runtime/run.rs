//! `run`: finds what a name stands for, and runs it.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_host::tools::{Severity, text_of};
use bailiwick_resolve as ladder;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_runtime::project::{Arguments, Error, Project, Request, Script, Sink};
use bailiwick_runtime::{Cancel, Entry, flow};
use camino::{Utf8Path, Utf8PathBuf};

use super::{Host, interruption, picker, values};
use crate::context::{Context, Failure, Outcome, note};

/// What a shell gives for a command that Ctrl-C ended.
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(Debug, clap::Args)]
pub(crate) struct Run {
    /// A script (review, workspace:scout), a flow or an agent [default: choose from a list]
    name: Option<String>,
    /// A script's arguments, or the task of a flow or an agent. Put one that is also an option of ours after `--`
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// Give a script an argument, as JSON or as plain text, or an agent's manifest an input; repeatable
    #[arg(short, long = "input", value_name = "NAME=VALUE")]
    inputs: Vec<String>,
    /// What NAME is, where it could be several things
    #[arg(long)]
    kind: Option<Kind>,
    /// Go on with this thread of the project's agent
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Put this file in the uploads/ of an agent's image; repeatable
    #[arg(long = "upload", value_name = "FILE")]
    uploads: Vec<Utf8PathBuf>,
    /// Build an agent's image in this folder [default: in the run's folder]
    #[arg(long, value_name = "DIR")]
    into: Option<Utf8PathBuf>,
    #[command(flatten)]
    host: Host,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Kind {
    Script,
    Flow,
    Agent,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Something that can be run.
pub(super) struct Target {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) description: String,
}

impl Run {
    pub(super) fn start(mut self, context: &Context) -> Outcome {
        let workspace = crate::workspace::open(context)?;
        let mut targets = declared(&workspace.snapshot()?, self.name.is_none())?;
        // A workspace's flows and agents need no project, and its `scripts/` are mostly its tools' programs.
        let is_declared = targets.iter().any(|target| self.names(target));
        let project = (!is_declared || workspace.source().join(AXON_CONFIG).exists())
            .then(|| self.host.open(context))
            .transpose()?;
        targets.extend(project.as_ref().map(scripts).transpose()?.into_iter().flatten());
        let agent = project.as_ref().and_then(own_agent);
        let agent = agent.filter(|agent| targets.iter().all(|target| target.name != agent.name));
        let own_agent = agent.as_ref().map(|agent| agent.name.clone());
        targets.extend(agent);

        let target = match &self.name {
            Some(name) => self.choose(name, targets)?,
            None => {
                targets.retain(|target| self.kind.is_none_or(|kind| kind == target.kind));
                let Some((target, words)) = picker::pick(targets)? else { return Ok(INTERRUPTED.into()) };
                self.words = words;
                target
            }
        };
        match (target.kind, project) {
            (Kind::Script, Some(project)) => self.script(&project, &target.name, context),
            (Kind::Agent, Some(project)) if own_agent.as_ref() == Some(&target.name) => {
                self.request(&project, context)
            }
            _ => self.declared(target, context),
        }
    }

    fn names(&self, target: &Target) -> bool {
        self.name.as_ref() == Some(&target.name) && self.kind.is_none_or(|kind| kind == target.kind)
    }

    fn choose(&self, name: &str, mut targets: Vec<Target>) -> Result<Target, Failure> {
        let namesakes: Vec<_> = targets.extract_if(.., |target| self.names(target)).collect();
        let others = targets.iter().map(|target| target.name.as_str()).filter(|other| *other != name);
        let stem = Utf8Path::new(name).file_stem().unwrap_or(name);
        let hint =
            bailiwick_manifest::nearest(stem, others).map(|nearest| format!("; did you mean `{nearest}`?"));
        match <[_; 1]>::try_from(namesakes) {
            Ok([only]) => Ok(only),
            // The project knows best why it has no such script.
            Err(none) if none.is_empty() && name.contains(':') => {
                Ok(Target { kind: Kind::Script, name: name.to_owned(), description: String::new() })
            }
            Err(none) if none.is_empty() => {
                let kind = self.kind.map_or("script, flow or agent".to_owned(), |kind| kind.to_string());
                Err(Failure::new(format!("there is no {kind} named `{name}`{}", hint.unwrap_or_default())))
            }
            Err(several) => {
                let kinds: Vec<_> = several.iter().map(|target| format!("--kind {}", target.kind)).collect();
                Err(Failure::usage(format!("several things are named `{name}`; add {}", kinds.join(" or "))))
            }
        }
    }

    fn script(self, project: &Project, name: &str, context: &Context) -> Outcome {
        if let Some(option) = self.thread.as_ref().map(|_| "--thread").or(self.image_option()) {
            return Err(Failure::usage(format!(
                "{option} is for an agent; to give it to a script, put it after `--`"
            )));
        }
        let (arguments, cancel) =
            (Arguments::from_words(self.words).with_values(values(&self.inputs)?), begin(project)?);
        let output = match context.json {
            true => project.run(name, &arguments, &cancel),
            false => project.stream(name, &arguments, &cancel, printer(&cancel)),
        };
        // A hook that the script called may have left a plugin at work.
        project.close(Duration::MAX, &cancel);
        let output = output.map_err(failure)?;
        let value = if output.value.is_null() { String::new() } else { text_of(&output.value) + "\n" };
        context.print(&output, value)?;
        Ok(ExitCode::SUCCESS)
    }

    fn request(self, project: &Project, context: &Context) -> Outcome {
        if let Some(option) = self.inputs.first().map(|_| "-i").or(self.image_option()) {
            return Err(Failure::usage(format!(
                "{option} is not for a project's agent, which takes a task alone"
            )));
        }
        if self.words.is_empty() {
            return Err(Failure::usage("give the agent its task, after its name"));
        }
        let (mut request, cancel) = (Request::new(self.task()?), begin(project)?);
        request.thread = self.thread;
        let outcome = project.request(request, &cancel, (!context.json).then(|| printer(&cancel)));
        project.close(Duration::MAX, &cancel);
        context.print(&outcome.map_err(failure)?, "\n")?;
        Ok(ExitCode::SUCCESS)
    }

    /// A workspace's flow or agent.
    fn declared(self, Target { kind, name, .. }: Target, context: &Context) -> Outcome {
        let (task, mut options) = (self.task()?, crate::runs::attended(&self.host, context)?);
        if self.thread.is_some() {
            return Err(Failure::usage(
                "--thread is for a project's agent; each run of a flow or a workspace's agent starts afresh",
            ));
        }
        if !self.inputs.is_empty() || self.image_option().is_some() {
            let workspace = crate::workspace::open(context)?;
            let agent = (kind == Kind::Agent).then(|| workspace.agent(&name)).transpose()?;
            let agent = agent.filter(|agent| agent.definition.manifest.is_some());
            let agent = agent.ok_or_else(|| {
                Failure::usage("-i, --upload and --into are for an agent that names a manifest")
            })?;
            let image = &mut options.agent.image;
            image.inputs = workspace
                .snapshot()?
                .compose_agent(&agent.resource)?
                .parse_inputs(&crate::workspace::pairs(&self.inputs)?)?;
            image.uploads = self.uploads.iter().map(|file| context.path(file)).collect();
            image.folder = self.into.map(|folder| context.path(folder));
        }
        let target = if kind == Kind::Flow { flow::Target::Flow(name) } else { flow::Target::Agent(name) };
        crate::runs::start(target, &task, options, context)
    }

    /// An option that was given, of those for an agent with an image.
    fn image_option(&self) -> Option<&'static str> {
        self.uploads.first().map(|_| "--upload").or(self.into.as_ref().map(|_| "--into"))
    }

    /// The words as one text. One that looks like an option is more likely a misspelt one than part of a task.
    fn task(&self) -> Result<String, Failure> {
        match self.words.iter().find(|word| word.starts_with("--") && !word.contains(char::is_whitespace)) {
            Some(word) => {
                Err(Failure::usage(format!("`{word}` is not an option; put the whole task in quotes")))
            }
            None => Ok(self.words.join(" ")),
        }
    }
}

/// The workspace's flows and agents. Only a list needs their descriptions, for which each file is parsed.
fn declared(snapshot: &ladder::Snapshot, is_for_list: bool) -> Result<Vec<Target>, Failure> {
    let mut targets = Vec::new();
    for (kind, on_ladder) in [(Kind::Flow, ladder::Kind::Flow), (Kind::Agent, ladder::Kind::Agent)] {
        targets.extend(snapshot.winners(on_ladder)?.into_iter().map(|resource| {
            let definition = is_for_list.then(|| resource.definition().ok()).flatten();
            let description = definition.and_then(|definition| definition.description());
            Target {
                kind,
                name: resource.name().to_owned(),
                description: description.unwrap_or_default().to_owned(),
            }
        }));
    }
    Ok(targets)
}

fn scripts(project: &Project) -> Result<Vec<Target>, Failure> {
    let target = |Script { name, description, .. }| Target { kind: Kind::Script, name, description };
    Ok(project.scripts()?.into_iter().map(target).collect())
}

fn own_agent(project: &Project) -> Option<Target> {
    let tools = project.tools();
    let description = tools.config().identity.get("description").and_then(|text| text.as_str());
    Some(Target {
        kind: Kind::Agent,
        name: project.name()?,
        description: description.unwrap_or_default().to_owned(),
    })
}

/// Shows the faults that may explain a failure to come, and gives the signal that ends the work.
fn begin(project: &Project) -> Result<Cancel, Failure> {
    let faults = project.diagnostics();
    faults
        .iter()
        .filter(|fault| fault.severity == Severity::Error || fault.code == "unknown-key")
        .for_each(note);
    interruption()
}

/// Prints text as it comes. Once nobody reads it, as after `| head`, the work ends.
fn printer(cancel: &Cancel) -> Sink {
    let (cancel, is_terminal) = (cancel.clone(), io::stdout().is_terminal());
    Arc::new(move |entry| {
        if let Entry::Retry { reason, .. } = entry {
            crate::tools::show_notice(&format!("\nnote: the reply starts again: {reason}"));
        }
        let Entry::Text(text) = entry else { return };
        // A model must not be able to redraw the terminal that a person is asked on.
        let plain = is_terminal.then(|| anstream::adapter::strip_str(text).to_string());
        let mut stdout = io::stdout().lock();
        if stdout.write_all(plain.as_ref().unwrap_or(text).as_bytes()).and_then(|()| stdout.flush()).is_err()
        {
            cancel.cancel();
        }
    })
}

fn failure(error: Error) -> Failure {
    let status = match &error {
        // What it complained of has been shown.
        Error::Status { file, status, .. } => {
            return Failure::new(format!("{file} ended with status {status}"))
                .with_status(u8::try_from(*status).unwrap_or(1));
        }
        Error::Cancelled => INTERRUPTED,
        _ => 1,
    };
    Failure::from(error).with_status(status)
}
