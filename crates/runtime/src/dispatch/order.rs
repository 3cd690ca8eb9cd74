//! What is asked for, and what each kind of thing makes of it.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;

use bailiwick_host::workspace::Workspace;
use camino::Utf8PathBuf;

use super::{Conversation, Errand, Error, Kind, Target, Work};
use crate::flow::{self, Job, Runner};
use crate::project::{self, Arguments, Project, Request};

const LONGEST_TASK: u64 = 16 << 20;

/// What to run, and with what.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Order {
    /// A script, a flow or an agent.
    pub name: String,
    /// What that is, where it could be several things.
    pub kind: Option<Kind>,
    /// A script's arguments, or a task. A task of `-` is read from `stdin`.
    pub words: Vec<String>,
    /// Arguments by name for a script, or inputs for an agent's manifest, as they were typed.
    pub inputs: Vec<(String, String)>,
    /// The thread that a project's agent goes on with.
    pub thread: Option<String>,
    /// Files for the `uploads/` of an agent's image.
    pub uploads: Vec<Utf8PathBuf>,
    /// Where to build that image.
    pub into: Option<Utf8PathBuf>,
    /// A script's standard input. A terminal is not passed on, as the script could then read what is typed to others.
    pub stdin: Option<OwnedFd>,
}

impl Order {
    /// With nothing but its words.
    pub fn new(name: impl Into<String>, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), words: words.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(super) fn names(&self, target: &Target) -> bool {
        self.name == target.name && self.kind.is_none_or(|kind| kind == target.kind)
    }

    pub(super) fn for_script(self) -> Result<Errand, Error> {
        if let Some(option) = self.thread.as_ref().map(|_| "--thread").or(self.image_option()) {
            return Err(Error::Unsuited(format!(
                "{option} is for an agent; to give it to a script, put it after `--`"
            )));
        }
        let arguments = Arguments::from_words(self.words).with_values(project::typed_values(self.inputs));
        let stdin = self.stdin.filter(|stdin| !stdin.is_terminal());
        Ok(Errand::Script(self.name, stdin.into_iter().fold(arguments, Arguments::with_stdin)))
    }

    pub(super) fn for_own_agent(mut self, project: Project) -> Result<Work, Error> {
        if let Some(option) = self.inputs.first().map(|_| "-i").or(self.image_option()) {
            return Err(Error::Unsuited(format!(
                "{option} is not for a project's agent, which takes a task alone"
            )));
        }
        if self.words.is_empty() {
            return Ok(Work::Conversation(Conversation::new(project, self.thread)));
        }
        let request = Request { prompt: self.task(Kind::Agent)?, thread: self.thread, ..Request::default() };
        Ok(Work::Errand(Box::new(project), Errand::Request(Box::new(request))))
    }

    /// Records the run of a workspace's flow or agent.
    pub(super) fn for_run(
        mut self,
        kind: Kind,
        workspace: Workspace,
        mut options: flow::Options,
    ) -> Result<Job, Error> {
        if self.thread.is_some() {
            let why =
                "--thread is for a project's agent; each run of a flow or a workspace's agent starts afresh";
            return Err(Error::Unsuited(why.to_owned()));
        }
        let task = self.task(kind)?;
        if !self.inputs.is_empty() || self.image_option().is_some() {
            let agent = (kind == Kind::Agent).then(|| workspace.agent(&self.name)).transpose()?;
            let agent = agent.filter(|agent| agent.definition.manifest.is_some()).ok_or_else(|| {
                Error::Unsuited("-i, --upload and --into are for an agent that names a manifest".to_owned())
            })?;
            let image = &mut options.agent.image;
            image.inputs =
                workspace.snapshot()?.compose_agent(&agent.resource)?.parse_inputs(&self.inputs)?;
            (image.uploads, image.folder) = (self.uploads, self.into);
        }
        let target = if kind == Kind::Flow { flow::Target::Flow } else { flow::Target::Agent };
        Ok(Runner::new(workspace, options).start(target(self.name), &task)?)
    }

    /// An option that was given, of those for an agent with an image.
    fn image_option(&self) -> Option<&'static str> {
        self.uploads.first().map(|_| "--upload").or(self.into.as_ref().map(|_| "--into"))
    }

    /// The words as one text. One that looks like an option is more likely a misspelt one than part of a task.
    fn task(&mut self, kind: Kind) -> Result<String, Error> {
        let is_option = |word: &&String| word.starts_with("--") && !word.contains(char::is_whitespace);
        if let Some(word) = self.words.iter().find(is_option) {
            return Err(Error::Unsuited(format!("`{word}` is not an option; put the whole task in quotes")));
        }
        let stdin = self.stdin.take().filter(|_| self.words == ["-"]);
        let task = stdin.map_or_else(|| Ok(self.words.join(" ")), read_task).map_err(Error::Task)?;
        if kind == Kind::Agent && task.trim().is_empty() { Err(Error::NoTask) } else { Ok(task) }
    }
}

fn read_task(stdin: OwnedFd) -> io::Result<String> {
    let mut source = File::from(stdin).take(LONGEST_TASK + 1);
    let task = io::read_to_string(&mut source);
    if source.limit() == 0 { Err(io::Error::other("the task is over 16 MiB")) } else { task }
}
