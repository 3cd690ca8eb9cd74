//! One command: finding what its name means, judging it, and following it to what it starts.

use std::mem;

use super::folders::{Flow, Places};
use super::{Judge, builtins};
use crate::commands::{Argument, Command, Inner, Launch};
use crate::shell::Dialect;
use crate::verdict::Subject;

/// What a command's name is looked up among.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    /// Functions, builtins and programs.
    Shell,
    /// Builtins and programs, as after `command`.
    Builtin,
    Program,
    /// Programs, started by one whose own grant covers them.
    Trusted,
}

/// What judging it counts for, in the line's budget.
fn cost(inner: &Inner<'_>) -> usize {
    match inner {
        Inner::Program { words, .. } => 64 + 8 * words.len(),
        Inner::Script { text, .. } => 64 + text.len(),
        Inner::Unknown(_) => 0,
    }
}

impl Judge<'_> {
    pub(super) fn invoke(&mut self, words: &[Argument<'_>], lookup: Lookup, at: Places) -> Flow {
        let Some(command) = Command::new(words) else {
            if let Some(program) = words.first().filter(|_| lookup != Lookup::Trusted) {
                let subject = Subject::Command(program.spell());
                self.doubt_command(subject, "its program is known only at run time");
            }
            return Flow::stay(at);
        };
        if lookup == Lookup::Shell && self.functions.call(command.program) {
            self.record(command.judge(self.policy, false));
            self.may_abandon(at);
        } else if matches!(lookup, Lookup::Shell | Lookup::Builtin) && builtins::is_builtin(command.program) {
            return self.builtin(&command, at);
        } else {
            self.program(&command, self.grants_apply && lookup != Lookup::Trusted, at);
        }
        Flow::stay(at)
    }

    /// Applies the deny and escalate rules to a word of the shell's own.
    pub(super) fn keyword(&mut self, keyword: &str) {
        self.record(Command::named(keyword).judge(self.policy, false));
    }

    fn program(&mut self, command: &Command<'_>, needs_grant: bool, at: Places) {
        let launch = Launch::of(command);
        self.record(command.judge(self.policy, needs_grant && launch.needs_grant));
        if launch.needs_grant {
            self.arguments_as_paths(command, at);
        }
        if needs_grant && command.program.contains('/') {
            self.note_program(command.program, at);
        }
        // Several readings of one command can each have several more.
        if launch.inner.len() > 1 && !self.spend(launch.inner.iter().map(cost).sum()) {
            return self.doubt("it has too many readings to judge");
        }
        for inner in &launch.inner {
            self.nested(at, |judge| {
                judge.inner(inner, command, needs_grant, at);
                Flow::stay(at)
            });
        }
    }

    fn inner(&mut self, inner: &Inner<'_>, outer: &Command<'_>, outer_needs_grant: bool, at: Places) {
        match inner {
            Inner::Unknown(why) => self.doubt_command(outer.subject(), why),
            Inner::Script { text, is_bash, needs_grant } => {
                let grants_apply = mem::replace(&mut self.grants_apply, *needs_grant && outer_needs_grant);
                let dialect =
                    mem::replace(&mut self.dialect, if *is_bash { Dialect::Bash } else { Dialect::Other });
                self.in_new_shell(|judge| judge.text(text, at));
                (self.dialect, self.grants_apply) = (dialect, grants_apply);
            }
            Inner::Program { words, assignments, folder, needs_grant } => {
                assignments
                    .iter()
                    .filter_map(builtins::split_assignment)
                    .for_each(|(name, value)| self.assign(name, &value));
                let at = folder.as_ref().map_or(at, |folder| self.enter(Some(folder), at));
                self.invoke(
                    words,
                    if *needs_grant && outer_needs_grant { Lookup::Program } else { Lookup::Trusted },
                    at,
                );
            }
        }
    }
}
