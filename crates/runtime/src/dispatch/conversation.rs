//! Talking to a project's agent, a line at a time.

use super::{Errand, Error};
use crate::project::{Arguments, Project, Request};

/// Turns what a person types into errands, all on one stored thread.
#[derive(Debug)]
pub struct Conversation {
    project: Box<Project>,
    thread: String,
}

impl Conversation {
    /// Without a `thread` to go on with, it begins one that is named by the time.
    pub fn new(project: Project, thread: Option<String>) -> Self {
        let fresh = || jiff::Timestamp::now().strftime("chat-%Y%m%d-%H%M%S-%3f").to_string();
        Self { project: Box::new(project), thread: thread.unwrap_or_else(fresh) }
    }

    /// The project, for [`Errand::perform`].
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The thread's name.
    pub fn thread(&self) -> &str {
        &self.thread
    }

    /// What a line asks for: `!name words` runs a script, with quotes as in a shell, and any other text is a task.
    /// Edits to the project's files are taken in first.
    pub fn hear(&self, line: &str) -> Result<Option<Errand>, Error> {
        self.project.refresh()?;
        let line = line.trim();
        let Some(command) = line.strip_prefix('!') else {
            let request = Request { thread: Some(self.thread.clone()), ..Request::new(line) };
            return Ok((!line.is_empty()).then(|| Errand::Request(Box::new(request))));
        };
        let mut words =
            shell_words::split(command).map_err(|error| Error::Unsuited(error.to_string()))?.into_iter();
        Ok(words.next().map(|name| Errand::Script(name, Arguments::from_words(words.collect()))))
    }
}
