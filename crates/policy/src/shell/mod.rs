//! Shell lines. Until they are parsed, none is allowed.

use crate::commands::{Argument, Command, Launch};
use crate::{Decision, OnDisk, Policy, Verdict};

pub(crate) fn is_harmless_option(name: &str) -> bool {
    name == "pipefail"
}

pub(crate) struct Judge<'p>(&'p Policy);

impl<'p> Judge<'p> {
    pub(crate) fn new(policy: &'p Policy, _: Option<&'p OnDisk>) -> Self {
        Self(policy)
    }

    pub(crate) fn line(self, _: &[u8], _: &str) -> Verdict<'p> {
        Verdict::unruled(&self.0.base, Decision::Escalate, "shell lines are not read")
    }

    pub(crate) fn argv(self, cwd: &[u8], words: &[impl AsRef<str>]) -> Verdict<'p> {
        let arguments: Vec<_> = words.iter().map(|word| Argument::literal(word.as_ref())).collect();
        match Command::new(&arguments).filter(|command| Launch::of(command).inner.is_empty()) {
            Some(command) => command.judge(self.0, true),
            None => self.line(cwd, ""),
        }
    }
}
