//! Walks a parsed line and keeps the strictest verdict on anything that it could do.
//!
//! Commands are judged as they are met. Paths and variables are noted, and judged at the end, when it is known
//! whether a loop or a function changed folder and what each variable could hold.

mod builtins;
mod control;
mod expand;
mod files;
mod folders;
mod functions;
mod invoke;
mod variables;

pub(crate) use self::builtins::is_harmless_option;
use self::files::PathUse;
use self::folders::{Flow, Folders, Places};
use self::functions::Functions;
use self::invoke::Lookup;
use self::variables::Variables;
use super::syntax::{Effect, Origin, Script, Simple, Value};
use super::{Dialect, MAX_DEPTH, TOO_DEEP, parse};
use crate::commands::Argument;
use crate::layer::Compiled;
use crate::request::MAX_REQUEST;
use crate::verdict::Subject;
use crate::{Decision, OnDisk, Policy, Verdict};

/// How many bytes of brace expansions and paths one line may cause to be handled.
const BUDGET: usize = 16 * MAX_REQUEST;

pub(crate) struct Judge<'p> {
    policy: &'p Policy,
    disk: Option<&'p OnDisk>,
    verdict: Option<Verdict<'p>>,
    dialect: Dialect,
    /// False within text that a granted program runs.
    grants_apply: bool,
    depth: usize,
    budget: usize,
    folders: Folders,
    functions: Functions,
    variables: Variables,
    paths: Vec<PathUse>,
    /// Where an error could have made the shell give up on this line and go on to the next.
    abandoned: Places,
}

impl<'p> Judge<'p> {
    pub(crate) fn new(policy: &'p Policy, disk: Option<&'p OnDisk>) -> Self {
        Self {
            policy,
            disk,
            verdict: None,
            dialect: Dialect::Bash,
            grants_apply: true,
            depth: 0,
            budget: BUDGET,
            folders: Folders::default(),
            functions: Functions::default(),
            variables: Variables::default(),
            paths: Vec::new(),
            abandoned: Places::NOWHERE,
        }
    }

    pub(crate) fn line(self, cwd: &[u8], line: &str) -> Verdict<'p> {
        self.request(cwd, line.len(), |judge, at| {
            // A host may cut the line at a NUL, and a shell that reads it from a pipe drops the NUL.
            if line.contains('\0') {
                judge.doubt("it holds a NUL");
            }
            judge.text(line, at);
        })
    }

    pub(crate) fn argv(self, cwd: &[u8], words: &[impl AsRef<str>]) -> Verdict<'p> {
        if words.is_empty() {
            return self.policy.malformed("there is no command");
        }
        let size = words.iter().take(MAX_REQUEST + 1).map(|word| word.as_ref().len() + 1).sum();
        self.request(cwd, size, |judge, at| {
            let words: Vec<_> = words.iter().map(|word| Argument::literal(word.as_ref())).collect();
            if words.iter().any(|word| word.text.contains('\0')) {
                judge.doubt("it holds a NUL");
            }
            judge.invoke(&words, Lookup::Program, at);
        })
    }

    fn request(mut self, cwd: &[u8], size: usize, walk: impl FnOnce(&mut Self, Places)) -> Verdict<'p> {
        if size > MAX_REQUEST || cwd.len() > MAX_REQUEST {
            self.doubt("it is over 256 KiB");
        } else {
            let at = self.folders.start(self.policy, cwd);
            walk(&mut self, at);
            [self.variables.doubt(), self.functions.doubt()]
                .into_iter()
                .flatten()
                .for_each(|why| self.doubt(why));
            self.judge_paths();
        }
        self.verdict
            .unwrap_or_else(|| Verdict::unruled(&self.policy.base, Decision::Allow, "it runs no command"))
    }

    /// Keeps the strictest verdict; of allows, the first that a rule is behind.
    fn record(&mut self, verdict: Verdict<'p>) {
        self.verdict = Some(match self.verdict.take() {
            Some(kept) if !kept.is_allowed() || kept.rule().is_some() => kept.strictest(verdict),
            _ => verdict,
        });
    }

    fn is_denied(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.decision() == Decision::Deny)
    }

    /// Notes that some command could run unjudged.
    fn doubt(&mut self, why: &'static str) {
        self.doubt_command(Subject::Whole, why);
    }

    /// The same, naming the part of the line that is in doubt.
    fn doubt_command(&mut self, subject: Subject<'p>, why: &'static str) {
        self.doubt_about(subject, why, |layer| layer.commands.terms.is_closed());
    }

    /// What cannot be proved escalates, unless nothing of its kind could pass some layer.
    fn doubt_about(
        &mut self,
        subject: Subject<'p>,
        why: &'static str,
        is_closed: impl Fn(&Compiled) -> bool,
    ) {
        let closed = self.policy.compiled().find(|layer| is_closed(layer));
        let (layer, decision) =
            closed.map_or((&*self.policy.base, Decision::Escalate), |layer| (layer, Decision::Deny));
        self.record(Verdict::unruled(layer, decision, why).about(subject));
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.budget = self.budget.saturating_sub(bytes);
        self.budget > 0
    }

    fn nested(&mut self, at: Places, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        if self.depth >= MAX_DEPTH {
            self.doubt(TOO_DEEP);
            return Flow::stay(at);
        }
        self.depth += 1;
        let flow = walk(self);
        self.depth -= 1;
        flow
    }

    /// Walks what runs in a copy of the shell, and so changes nothing in this one.
    fn apart(&mut self, walk: impl FnOnce(&mut Self) -> Flow) {
        let (moves, abandoned, defined) = (self.folders.moves, self.abandoned, self.functions.mark());
        let before_risk = self.functions.before_risk;
        walk(self);
        (self.folders.moves, self.abandoned, self.functions.before_risk) = (moves, abandoned, before_risk);
        self.functions.forget_since(defined);
    }

    fn simple(&mut self, command: &Simple<'_>, script: &Script<'_>, at: Places) -> Flow {
        self.prepare(command, script, at);
        let mut words = Vec::with_capacity(command.words.len());
        command.words.iter().for_each(|word| self.expand(word, &mut words));
        if words.iter().any(|word| word.unknown.is_some()) {
            self.may_abandon(at);
        }
        let flow = match words.as_slice() {
            [] => Flow::stay(at),
            [only] if only.written() == Some("exec") && !command.redirects.is_empty() => {
                self.keyword("exec");
                Flow::stay(at)
            }
            words => self.invoke(words, Lookup::Shell, at),
        };
        if command.redirects.is_empty() { flow } else { Flow { fail: flow.fail.or(at), ..flow } }
    }

    /// Judges what happens before a command runs: its expansions, assignments and redirects.
    fn prepare(&mut self, command: &Simple<'_>, script: &Script<'_>, at: Places) {
        self.effects(&command.effects, script, at);
        command.redirects.iter().for_each(|(kind, target)| self.redirect(*kind, target, at));
    }

    /// Notes that an error here, such as `$((1/0))`, would skip the rest of the line, but not the next one.
    fn may_abandon(&mut self, at: Places) {
        self.abandoned = self.abandoned.or(at);
        self.functions.may_abandon();
    }

    fn effects(&mut self, effects: &[Effect<'_>], script: &Script<'_>, at: Places) {
        if !effects.is_empty() {
            self.may_abandon(at);
        }
        for effect in effects {
            match effect {
                Effect::Run(node) => {
                    self.apart(|judge| judge.nested(at, |judge| judge.node(node, script, at)))
                }
                Effect::RunText(text) => self.apart(|judge| judge.nested(at, |judge| judge.text(text, at))),
                Effect::Document(document) => {
                    self.document(script.documents.get(*document).map_or("", |text| text), at)
                }
                Effect::Assign(name, value) => self.assignment(name, value),
                Effect::Evaluate(Origin::Number) => {}
                Effect::Evaluate(Origin::Variable(name)) => self.variables.evaluate(name),
                Effect::Evaluate(Origin::Anything) => self.doubt(variables::EVALUATES_TEXT),
                Effect::Doubt(why) => self.doubt(why),
            }
        }
    }

    fn document(&mut self, text: &str, at: Places) {
        let (effects, script) = parse::document(text, self.dialect, self.depth);
        self.effects(&effects, &script, at);
        script.fault.into_iter().for_each(|why| self.doubt(why));
    }

    fn assignment(&mut self, name: &str, value: &Value<'_>) {
        let mut values = Vec::new();
        match value {
            Value::Scalar(word) => values.push(expand::unsplit(word)),
            Value::Each(words) | Value::Array(words) => {
                words.iter().for_each(|word| self.expand(word, &mut values))
            }
        }
        if let Value::Array(_) = value {
            self.variables.declare_array(name);
        }
        if values.is_empty() {
            values.push(Argument::default());
        }
        values.iter().for_each(|value| self.assign(name, value));
    }
}
