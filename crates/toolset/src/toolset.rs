//! The one model of the tools, from which their schemas, declarations and bindings all come.

use std::collections::{BTreeMap, HashSet};
use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use oxc_allocator::Allocator;
use serde_json::Value as Json;

use crate::reader::Reader;
use crate::syntax::{Sources, Store};
use crate::{Code, Diagnostic, Dialect, declare};

/// The parser recurses with the source. Only the part of a stack that is used takes memory.
const STACK: usize = 1 << 30;

/// Says whether a JSON file may be imported. It is copied into the code, so the answer is a grant to read it.
pub type MayImport<'a> = &'a (dyn Fn(&Utf8Path) -> bool + Sync);

/// Which globals a file's tools get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Globals {
    /// Each export under its own name, and all of them under the file's: for an agent's own tools.
    Exports,
    /// Only the name that the tools' names start with: for a module's.
    Namespace,
    /// None: they are only under `axon.tools`.
    None,
}

/// A file to read tools from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolFile {
    /// Its absolute path.
    pub path: Utf8PathBuf,
    /// What its tools' names start with, such as `time` or `workspace.kanban`.
    pub name: String,
    /// Which globals they get.
    pub globals: Globals,
}

impl ToolFile {
    /// One of an agent's own files.
    pub fn new(path: impl Into<Utf8PathBuf>, name: impl Into<String>) -> Self {
        Self { path: path.into(), name: name.into(), globals: Globals::Exports }
    }
}

/// A function that can be called.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tool {
    /// Its dotted name.
    pub name: String,
    /// The prose of its JSDoc, and what that says it returns.
    pub description: String,
    /// A JSON Schema (2020-12) of an object with one property for each parameter.
    pub input_schema: Json,
    /// Where it is in the [`Code`]; `None` for one that was only [declared](Toolset::declare).
    pub implementation: Option<Implementation>,
    pub(crate) comment: String,
    /// Its type parameters and parameters, as TypeScript.
    pub(crate) head: String,
    pub(crate) result: String,
}

/// How to call a [`Tool`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Implementation {
    /// The file name of its module.
    pub module: String,
    /// The export, then each property on the way to the function. For a `.cjs` module it starts at `module.exports`.
    pub export: Vec<String>,
    /// The names of its parameters, in order.
    pub parameters: Vec<String>,
    /// Whether the last is a rest parameter.
    pub variadic: bool,
}

/// The tools of some files.
#[derive(Debug, Clone, Default)]
pub struct Toolset {
    pub(crate) tools: Vec<Tool>,
    pub(crate) globals: BTreeMap<String, String>,
    pub(crate) types: BTreeMap<String, String>,
    pub(crate) code: Code,
    pub(crate) sources: Vec<Utf8PathBuf>,
    pub(crate) consulted: Vec<Utf8PathBuf>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Toolset {
    /// Where in a project the [declarations](Self::declarations) belong.
    pub const DECLARATIONS: &str = ".agent/tool-globals.d.ts";

    /// Reads the files of the project at `root`, and all that they import. A fault in one is a
    /// [diagnostic](Self::diagnostics) and leaves the others alone; this fails only if no thread can be started.
    pub fn read(root: &Utf8Path, files: &[ToolFile], may_import: MayImport<'_>) -> io::Result<Self> {
        let (mut toolset, sources, diagnostics) = with_sources(&Dialect::default(), |sources| {
            let folder = root.join(Self::DECLARATIONS).parent().unwrap_or(root).to_owned();
            let mut reader = Reader::new(sources, folder, may_import);
            files.iter().for_each(|file| reader.add_file(file));
            reader.finish()
        })?;
        (toolset.sources, toolset.diagnostics) = (sources, diagnostics);
        Ok(toolset)
    }

    /// Compiles a file that holds no tools, such as a configuration. Gives the file name of its module too, unless
    /// it has errors.
    pub fn compile(file: &Utf8Path, may_import: MayImport<'_>) -> io::Result<(Self, Option<String>)> {
        let compiled = Self::compile_all(&[file.to_owned()], &Dialect::default(), may_import)?;
        let module = compiled.code.module_of(file).map(str::to_owned);
        Ok((compiled, module))
    }

    /// Adds a tool that is implemented elsewhere, so that the declarations have it under `axon.tools`.
    pub fn declare(&mut self, name: &str, description: &str, input_schema: Json) {
        let comment = if description.is_empty() {
            String::new()
        } else {
            format!("/** {} */", description.replace("*/", "* /"))
        };
        let (head, result) = ("(input?: Record<string, unknown>)".to_owned(), "unknown".to_owned());
        let (name, description) = (name.to_owned(), description.to_owned());
        self.tools.push(Tool {
            name,
            description,
            input_schema,
            implementation: None,
            comment,
            head,
            result,
        });
    }

    /// Keeps only some tools, such as those that a policy offers.
    pub fn retain(&mut self, keep: impl FnMut(&Tool) -> bool) {
        self.tools.retain(keep);
        let kept: HashSet<_> = self.tools.iter().flat_map(|tool| with_groups(&tool.name)).collect();
        self.globals.retain(|_, name| kept.contains(name.as_str()));
    }

    /// The tools.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Each global, and the dotted name of the tool or the group of tools that it stands for.
    pub fn globals(&self) -> &BTreeMap<String, String> {
        &self.globals
    }

    /// The text of [`DECLARATIONS`](Self::DECLARATIONS).
    pub fn declarations(&self) -> String {
        declare::file(&self.tools, &self.globals, &self.types)
    }

    /// The code that runs the tools.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// Every file that was read, imported helpers included.
    pub fn sources(&self) -> &[Utf8PathBuf] {
        &self.sources
    }

    /// What is wrong with them, by file and line.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

pub(crate) fn with_sources<T: Send>(
    dialect: &Dialect,
    work: impl FnOnce(&Sources<'_>) -> T + Send,
) -> io::Result<(T, Vec<Utf8PathBuf>, Vec<Diagnostic>)> {
    let job = || {
        let (arena, store) = (Allocator::default(), Store::new());
        let sources = Sources::new(&arena, &store, dialect.clone());
        let result = work(&sources);
        let (files, diagnostics) = sources.finish();
        (result, files, diagnostics)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("toolset".to_owned())
            .stack_size(STACK)
            .spawn_scoped(scope, job)?;
        thread.join().map_err(|_| io::Error::other("the TypeScript parser failed"))
    })
}

/// A dotted name, and each group that it is in.
fn with_groups(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0))
}
