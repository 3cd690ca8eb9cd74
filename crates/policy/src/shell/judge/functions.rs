//! The line's own functions. A call needs no grant only where the definition has surely run: otherwise
//! `false && curl() { :; }; curl x` would start the real program.

use foldhash::{HashMap, HashSet};

use super::folders::{Flow, Places};
use super::{Judge, builtins};
use crate::shell::parse::COUNTERS;
use crate::shell::syntax::{Node, Script};

#[derive(Debug, Default)]
pub(super) struct Functions {
    /// The sure definitions, oldest first.
    defined: Vec<String>,
    /// How often each name is in `defined`.
    counts: HashMap<String, usize>,
    /// How many definitions will stand even if this line is abandoned.
    pub(super) before_risk: Option<usize>,
    called: HashSet<String>,
    unset: HashSet<String>,
    /// Whether a new shell may inherit a function, without the others that it calls.
    pub(super) are_exported: bool,
}

impl Functions {
    pub(super) fn mark(&self) -> usize {
        self.defined.len()
    }

    fn define(&mut self, name: &str) {
        self.defined.push(name.to_owned());
        *self.counts.entry(name.to_owned()).or_default() += 1;
    }

    pub(super) fn forget_since(&mut self, mark: usize) {
        for name in self.defined.drain(mark.min(self.defined.len())..) {
            self.counts.entry(name).and_modify(|count| *count = count.saturating_sub(1));
        }
    }

    fn is_defined(&self, name: &str) -> bool {
        self.counts.get(name).is_some_and(|&count| count > 0)
    }

    /// Nothing runs between definitions in a row, so each may rely on the later ones.
    pub(super) fn define_leading(&mut self, nodes: &[Node<'_>]) {
        let name = |mut node: &Node<'_>| {
            if let Node::Sequence(line) = node
                && let [only] = line.as_slice()
            {
                node = only;
            }
            if let Node::Function(name, _) = node { Some(name.clone()) } else { None }
        };
        // Stopping at a name that is already there keeps a long row linear.
        for name in nodes.iter().map_while(name) {
            if self.is_defined(&name) {
                break;
            }
            self.define(&name);
        }
    }

    pub(super) fn may_abandon(&mut self) {
        self.before_risk = Some(self.before_risk.unwrap_or(usize::MAX).min(self.mark()));
    }

    pub(super) fn end_line(&mut self) {
        if let Some(mark) = self.before_risk.take() {
            self.forget_since(mark);
        }
    }

    /// Whether `name` is surely a function here.
    pub(super) fn call(&mut self, name: &str) -> bool {
        let is_defined = self.is_defined(name);
        if is_defined {
            self.called.insert(name.to_owned());
        }
        is_defined
    }

    pub(super) fn unset(&mut self, name: &str) {
        self.unset.insert(name.to_owned());
    }

    pub(super) fn doubt(&self) -> Option<&'static str> {
        let is_unsure =
            !self.called.is_disjoint(&self.unset) || (self.are_exported && !self.called.is_empty());
        is_unsure.then_some("it calls a function that may have been unset or exported")
    }
}

impl Judge<'_> {
    pub(super) fn function(&mut self, name: &str, body: &Node<'_>, script: &Script<'_>, at: Places) -> Flow {
        if builtins::is_builtin(name) || COUNTERS.contains(&name) {
            self.doubt("it redefines a command that the verdict relies on");
        }
        self.functions.define(name);
        self.deferred(|judge| judge.node(body, script, at));
        Flow::stay(at)
    }

    /// Walks what runs later, and from wherever the shell is by then.
    pub(super) fn deferred(&mut self, walk: impl FnOnce(&mut Self) -> Flow) {
        let (moves, paths) = (self.folders.moves, self.paths.len());
        let (abandoned, before_risk, defined) =
            (self.abandoned, self.functions.before_risk, self.functions.mark());
        walk(self);
        self.paths.iter_mut().skip(paths).for_each(|path| path.is_deferred = true);
        self.folders.adrift |= self.folders.moves != moves;
        (self.abandoned, self.functions.before_risk) = (abandoned, before_risk);
        self.functions.forget_since(defined);
    }

    /// Walks what a new shell runs, which knows none of this one's functions.
    pub(super) fn in_new_shell(&mut self, walk: impl FnOnce(&mut Self) -> Flow) {
        let outer = (std::mem::take(&mut self.functions.defined), std::mem::take(&mut self.functions.counts));
        self.apart(walk);
        (self.functions.defined, self.functions.counts) = outer;
    }
}
