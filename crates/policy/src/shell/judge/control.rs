//! Lines, lists, conditions and loops: where each command may run, and what has surely run before it.

use std::mem;

use super::Judge;
use super::folders::{Flow, Places};
use crate::shell::parse;
use crate::shell::syntax::{Link, Node, Script, Simple};

impl Judge<'_> {
    /// Judges text that this shell reads, line by line.
    pub(super) fn text(&mut self, text: &str, at: Places) -> Flow {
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

    pub(super) fn node(&mut self, node: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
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
}
