//! Walks a parsed line and keeps the strictest verdict on anything that it could do.
//!
//! Commands are judged as they are met. Paths and variables are noted, and judged at the end, when it is known
//! whether a loop or a function changed folder and what each variable could hold.

mod builtins;
mod expand;
mod files;
mod folders;
mod functions;
mod invoke;
mod variables;

use std::mem;

pub(crate) use self::builtins::is_harmless_option;
use self::files::PathUse;
use self::folders::{Flow, Folders, Places};
use self::functions::Functions;
use self::invoke::Lookup;
use self::variables::Variables;
use super::syntax::{Effect, Link, Node, Origin, Script, Simple, Value};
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
        self.doubt_about(Subject::Whole, why, |layer| layer.commands.terms.is_closed());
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

    /// Judges text that this shell reads, line by line.
    fn text(&mut self, text: &str, at: Places) -> Flow {
        let script = parse::script(text, self.dialect, self.depth);
        let (outer, defined) = (mem::take(&mut self.abandoned), self.functions.mark());
        let before_risk = self.functions.before_risk.take();
        let (mut flow, mut ever_abandoned) = (Flow::stay(at), outer);
        let mut rest = script.lines.as_slice();
        while let [line, after @ ..] = rest {
            self.functions.define_leading(rest);
            flow = self.node(line, &script, flow.either());
            self.functions.end_line();
            flow.fail = flow.fail.or(self.abandoned);
            ever_abandoned = ever_abandoned.or(mem::take(&mut self.abandoned));
            rest = after;
        }
        script.fault.into_iter().for_each(|why| self.doubt(why));
        self.functions.forget_since(defined);
        (self.abandoned, self.functions.before_risk) = (ever_abandoned, before_risk);
        flow
    }

    fn node(&mut self, node: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
        if self.is_denied() {
            return Flow::stay(at);
        }
        if at == Places::NOWHERE {
            // What follows an `exit` is judged all the same.
            self.node(node, script, self.folders.latest);
            return Flow::stay(at);
        }
        self.folders.latest = at;
        match node {
            Node::Simple(command) => self.simple(command, script, at),
            Node::Sequence(nodes) => self.sequence(nodes, script, at),
            Node::Chain(links) => self.chain(links, script, at),
            Node::Pipeline(stages) => self.pipeline(stages, script, at),
            Node::Not(inner) => {
                let Flow { ok, fail } = self.scoped(inner, script, at);
                Flow { ok: fail, fail: ok }
            }
            Node::Subshell(inner) => {
                self.apart(|judge| judge.node(inner, script, at));
                Flow::stay(at)
            }
            Node::If(branches, otherwise) => self.branches(branches, otherwise.as_deref(), script, at),
            Node::Loop(body) => self.repeat(body, script, at),
            Node::Arms(arms) => {
                Flow::stay(arms.iter().fold(at, |at, arm| at.or(self.scoped(arm, script, at).either())))
            }
            Node::Function(name, body) => self.function(name, body, script, at),
            Node::Compound(head, body) => self.compound(head, body, script, at),
        }
    }

    /// Walks what may not run, so that the functions it defines cannot be relied on afterwards.
    fn scoped(&mut self, node: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
        let defined = self.functions.mark();
        let flow = self.node(node, script, at);
        self.functions.forget_since(defined);
        flow
    }

    fn sequence(&mut self, mut nodes: &[Node<'_>], script: &Script<'_>, at: Places) -> Flow {
        let mut flow = Flow::stay(at);
        while let [node, rest @ ..] = nodes {
            self.functions.define_leading(nodes);
            flow = self.node(node, script, flow.either());
            nodes = rest;
        }
        flow
    }

    fn chain(&mut self, links: &[(Link, Node<'_>)], script: &Script<'_>, at: Places) -> Flow {
        // A definition succeeds, so what `&&` joins straight after it can rely on it.
        let defined = self.functions.mark();
        let (mut flow, mut is_unbroken) = (Flow { ok: at, fail: Places::NOWHERE }, true);
        for (link, node) in links {
            is_unbroken &= *link == Link::And;
            if !is_unbroken {
                self.functions.forget_since(defined);
            }
            let next = self.node(node, script, if *link == Link::And { flow.ok } else { flow.fail });
            flow = match link {
                Link::And => Flow { ok: next.ok, fail: flow.fail.or(next.fail) },
                Link::Or => Flow { ok: flow.ok.or(next.ok), fail: next.fail },
            };
        }
        self.functions.forget_since(defined);
        flow
    }

    fn pipeline(&mut self, stages: &[Node<'_>], script: &Script<'_>, at: Places) -> Flow {
        let Some((last, earlier)) = stages.split_last() else { return Flow::stay(at) };
        earlier.iter().for_each(|stage| self.apart(|judge| judge.node(stage, script, at)));
        // zsh runs the last stage in the shell itself.
        Flow::stay(at.or(self.scoped(last, script, at).either()))
    }

    fn branches(
        &mut self,
        branches: &[(Node<'_>, Node<'_>)],
        otherwise: Option<&Node<'_>>,
        script: &Script<'_>,
        mut at: Places,
    ) -> Flow {
        let mut after = Places::NOWHERE;
        for (condition, branch) in branches {
            let tested = self.scoped(condition, script, at);
            after = after.or(self.scoped(branch, script, tested.ok).either());
            at = tested.fail;
        }
        Flow::stay(after.or(otherwise.map_or(at, |branch| self.scoped(branch, script, at).either())))
    }

    fn repeat(&mut self, body: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
        let (moves, paths) = (self.folders.moves, self.paths.len());
        let after = at.or(self.scoped(body, script, at).either());
        if self.folders.moves == moves {
            return Flow::stay(after);
        }
        // Each turn starts where the last one ended.
        self.paths.iter_mut().skip(paths).for_each(|path| path.at = path.at.or(Places::UNKNOWN));
        self.abandoned = self.abandoned.or(Places::UNKNOWN);
        Flow::stay(after.or(Places::UNKNOWN))
    }

    fn compound(&mut self, head: &Simple<'_>, body: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
        if !head.words.is_empty() {
            self.keyword("time");
        }
        self.prepare(head, script, at);
        self.depth += 1;
        let flow = self.scoped(body, script, at);
        self.depth -= 1;
        // A redirect that fails skips the body.
        if head.redirects.is_empty() { flow } else { Flow { fail: flow.fail.or(at), ..flow } }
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
