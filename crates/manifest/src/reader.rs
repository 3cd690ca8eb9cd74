//! Collects the faults of one file while its parts are turned into typed values.

use serde::de::DeserializeOwned;

use crate::diagnostic::{Diagnostic, Problem, Report, Severity, nearest};
use crate::origin::{Located, Origin};
use crate::yaml::{self, Fault, Node};

/// The most bytes that an authored file may hold.
pub const MAX_FILE_SIZE: usize = 4 << 20;

/// Past this many, further diagnostics of a file help nobody.
pub(crate) const MAX_DIAGNOSTICS: usize = 200;

pub(crate) struct Reader {
    pub(crate) start: Origin,
    pub(crate) diagnostics: Vec<Diagnostic>,
    has_errors: bool,
    /// Sorted offsets at which a value's faults are not reported.
    excused: Vec<usize>,
}

impl Reader {
    pub(crate) fn new(start: Origin) -> Self {
        Self { start, diagnostics: Vec::new(), has_errors: false, excused: Vec::new() }
    }

    /// Runs `read` over a whole file, unless it is too large.
    pub(crate) fn run<T>(file: &str, text: &str, read: impl FnOnce(&mut Self) -> Option<T>) -> Report<T> {
        if text.len() > MAX_FILE_SIZE {
            let fault = Origin::start(file, "").error("too-large", "the file is over 4 MiB", "split it up");
            return Report::new(None, vec![fault]);
        }
        let mut reader = Self::new(Origin::start(file, text));
        let value = read(&mut reader);
        Report::new(value, reader.diagnostics)
    }

    pub(crate) fn error(&mut self, at: usize, problem: Problem) {
        if self.is_excused(at, &problem) {
            return;
        }
        if !self.is_full() || !self.has_errors {
            self.diagnostics.push(self.start.at(at).diagnose(Severity::Error, problem));
        }
        self.has_errors = true;
    }

    pub(crate) fn warning(&mut self, at: usize, problem: Problem) {
        if !self.is_full() && !self.is_excused(at, &problem) {
            self.diagnostics.push(self.start.at(at).diagnose(Severity::Warning, problem));
        }
    }

    /// Runs `read` without reporting what is wrong with the values at `offsets`.
    pub(crate) fn excusing<T>(&mut self, mut offsets: Vec<usize>, read: impl FnOnce(&mut Self) -> T) -> T {
        offsets.sort_unstable();
        self.excused = offsets;
        let value = read(self);
        self.excused.clear();
        value
    }

    fn is_excused(&self, at: usize, problem: &Problem) -> bool {
        problem.code != "unknown-key" && self.excused.binary_search(&at).is_ok()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.diagnostics.len() >= MAX_DIAGNOSTICS
    }

    /// Records the problem of a failed check.
    pub(crate) fn accept<T>(&mut self, at: usize, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.error(at, problem)).ok()
    }

    pub(crate) fn faults(&mut self, faults: impl IntoIterator<Item = Fault>) {
        faults.into_iter().for_each(|Fault { at, problem }| self.error(at, problem));
    }

    /// The whole file as YAML.
    pub(crate) fn yaml(&mut self) -> Option<Node> {
        let (root, faults) = yaml::parse(self.start.text());
        self.faults(faults);
        root
    }

    pub(crate) fn decode<T: DeserializeOwned>(&mut self, node: &Node) -> Option<T> {
        let (value, faults) = yaml::decode(node);
        self.faults(faults);
        value
    }

    pub(crate) fn located<T: DeserializeOwned>(&mut self, node: &Node) -> Option<Located<T>> {
        self.decode(node).map(|value| self.start.at(node.at).holding(value))
    }

    /// The entries of a map. An empty value has none.
    pub(crate) fn entries<'n>(&mut self, node: &'n Node) -> &'n [yaml::Entry] {
        if node.as_map().is_none() && !node.is_null() {
            self.error(node.at, node.mismatch("a map of keys and values"));
        }
        node.as_map().unwrap_or_default()
    }

    /// The items of a list. An empty value has none.
    pub(crate) fn items<'n>(&mut self, node: &'n Node) -> &'n [Node] {
        if node.as_list().is_none() && !node.is_null() {
            self.error(node.at, node.mismatch("a list"));
        }
        node.as_list().unwrap_or_default()
    }

    pub(crate) fn refuse_unknown_keys(&mut self, node: &Node, known: &[&str]) {
        for entry in self.entries(node).iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            self.error(entry.at, Problem::unknown_key(&entry.key, known));
        }
    }

    /// The value of a key that must be there. A misspelling of it has been reported already.
    pub(crate) fn required<'n>(&mut self, map: &'n Node, key: &str) -> Option<&'n Node> {
        let misspelt = |entry: &yaml::Entry| entry.key != key && nearest(&entry.key, [key]).is_some();
        let value = map.get(key);
        if value.is_none() && !map.as_map().unwrap_or_default().iter().any(misspelt) {
            self.error(map.at, Problem::missing_key(key));
        }
        value
    }
}

/// Reads a YAML or JSON file of any shape, such as a schema that a step names.
pub fn read_value(file: &str, text: &str) -> Report<serde_json::Value> {
    Reader::run(file, text, |reader| reader.yaml().map(|root| root.to_json()))
}
